/* For a method that steps a block of outputs, and certifies them one at a time. */
#ifndef PHI_SOLVERS_DRIVER_BLOCK_PROOF_H
#define PHI_SOLVERS_DRIVER_BLOCK_PROOF_H

#include "solvers/driver/method.h"

/* Room for the last proof of each. */
typedef struct phi_block_proof {
    phi_bound *bounds;
    phi_array coefficients; /* on the host */
    phi_array duals;
} phi_block_proof;

/* Certify output k of a block, whose task is `one`. If it leaves `proof` alone, the last stands. */
typedef phi_status phi_certify_output(void *state, phi_task *one, int64_t k, phi_proof *proof);

phi_status phi_block_proof_create(const phi_task *task, phi_block_proof *room);

/* The outputs share their passes, as those of any block do. */
phi_status phi_certify_each(phi_certify_output *certify, void *state, const phi_task *task,
                            const phi_block_proof *room, phi_proof *proof);

#endif

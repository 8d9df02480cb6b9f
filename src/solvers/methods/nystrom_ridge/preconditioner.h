/* The preconditioner of ridge on landmarks: a factor of B = A' diag(s) A + lambda I, with the sum
 * taken over a sample of the rows. If there is room, the set-up keeps that sum for a path. */
#ifndef PHI_SOLVERS_METHODS_NYSTROM_RIDGE_PRECONDITIONER_H
#define PHI_SOLVERS_METHODS_NYSTROM_RIDGE_PRECONDITIONER_H

#include "solvers/operators/nystrom/nystrom.h"

typedef struct phi_sampled_factor {
    const phi_nystrom *fit;
    double lambda;
    phi_cholesky inverse;
    phi_array room;              /* for the factor: the last thing in the scratch arena, */
    const phi_arena_block *mark; /* which is rewound to here to change its type */
    bool factored;
    double affordable_steps; /* beyond which a larger sample is the quicker way */
} phi_sampled_factor;

phi_status phi_sampled_factor_allocate(const phi_nystrom *fit, int64_t columns,
                                       phi_sampled_factor *factor);

/* Factorise a sample in at least this type: the set-up's, unless a larger one is wanted. */
phi_status phi_sampled_factor_update(phi_sampled_factor *factor, phi_type type, bool larger);

#endif

/* The lists of checks. Each ends with {0}. */
#ifndef PHI_CHECK_CHECKS_H
#define PHI_CHECK_CHECKS_H

#include "check/trial.h"

typedef struct phi_check {
    const char *name;
    void (*run)(phi_trial *trial);
    size_t slot; /* of an operation: its offset in phi_backend_ops */
} phi_check;

/* The entry for a backend operation, whose check is the function check_<operation>. */
#define PHI_CHECK_OF(operation)                                                                    \
    {                                                                                              \
#operation, check_##operation, offsetof(phi_backend_ops, operation)                        \
    }

extern const phi_check phi_array_checks[], phi_row_checks[], phi_score_checks[],
    phi_kernel_checks[], phi_dual_checks[], phi_algebra_checks[], phi_fit_checks[];

/* Check `number` of all the lists, or NULL. */
const phi_check *phi_check_at(int64_t number, bool *is_fit);

/* Loop over the two floating types, and make each the trial's input. */
#define FOR_BOTH_TYPES(trial, type)                                                                \
    for (phi_type type = PHI_F64;                                                                  \
         (type) <= PHI_F32 && ((trial)->input = (type) == PHI_F32 ? "float32" : "float64");        \
         (type)++)

#endif

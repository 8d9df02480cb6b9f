/* Dividing a problem's rows into folds. */
#ifndef PHI_SOLVERS_FOLDS_H
#define PHI_SOLVERS_FOLDS_H

#include "solvers/driver/problem.h"

/* All on the host, for this rank's rows. */
typedef struct phi_folds {
    int64_t count; /* that are held out in turn, from fold 0 */
    int32_t *of_row;
    double *targets, *weights;
    int64_t unscored_class_count, *unscored_classes; /* as in phi_model_info */
} phi_folds;

/* The caller's folds, or seeded ones that share out each class evenly. A class whose rows are all
 * in one fold is never held out, and a fold that had only such rows is dropped. */
phi_status phi_make_folds(const phi_problem *problem, phi_folds *folds);

/* The problem without one fold, and the weights, in the backend, that pick out that fold. */
phi_status phi_hold_out(const phi_problem *problem, const phi_folds *folds, int64_t fold,
                        phi_problem *training, const double **held_out);

#endif

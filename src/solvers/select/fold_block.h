/* The folds of a classifier with one output, as the outputs of one fit, so that each read of the
 * rows serves them all. Output k has the weights that leave out fold k. They share S mu. */
#ifndef PHI_SOLVERS_SELECT_FOLD_BLOCK_H
#define PHI_SOLVERS_SELECT_FOLD_BLOCK_H

#include "solvers/select/folds.h"

typedef struct phi_fold_block {
    phi_problem problem;
    const phi_fit_options *given; /* with the caller's progress callback */
    double *mu;
    phi_model *model; /* of the last fit; the caller frees it */
} phi_fold_block;

/* Whether the folds' fits differ in nothing but their weights. */
bool phi_may_share_reads(const phi_problem *problem, const phi_folds *folds);

/* In the scratch arena. *opened is false unless a method serves, fits beside `held_bytes`, and is
 * priced below as many fits like `one_fold`. `whole` has nothing to choose, and outlasts it. */
phi_status phi_open_fold_block(const phi_problem *whole, const phi_folds *folds,
                               const phi_problem *one_fold, double held_bytes,
                               phi_fold_block *block, bool *opened);

/* Fit from the last model. *proved tells whether every fold met the tolerance. */
phi_status phi_fit_fold_block(phi_fold_block *block, double mu, bool *proved);

#endif

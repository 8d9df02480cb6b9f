/* A candidate's figures, summed over the folds. */
#ifndef PHI_SOLVERS_SELECT_TALLY_H
#define PHI_SOLVERS_SELECT_TALLY_H

#include "solvers/driver/problem.h"

enum {
    PHI_FIGURE_RISK,
    PHI_FIGURE_ERROR,
    PHI_FIGURE_AUC,
    PHI_FIGURE_LOG_LOSS,
    PHI_FIGURE_BALANCED_ERROR,
    PHI_FIGURE_R2,
    PHI_FIGURE_NONZERO,
    PHI_FIGURES
};

/* One output of one candidate. Its sums are over the folds that define each figure. */
typedef struct phi_tally {
    double mu;
    double sums[PHI_FIGURES], weights[PHI_FIGURES];
    double scored, score, score_squared; /* of the criterion's figure, with no weights */
    bool unproved;                       /* rounding stopped a fit short of the tolerance */
} phi_tally;

typedef struct phi_candidate {
    double gamma, l1;
    int64_t folds; /* that have scored it: a cancelled search leaves some with fewer */
    phi_tally *tallies;
    double *link; /* with `probabilities`: as phi_fit_link gives it */
} phi_candidate;

/* What a model does on the rows of one fold. */
typedef struct phi_fold_figures {
    phi_evaluation all;
    double *risks, *r2s; /* one for each output */
} phi_fold_figures;

/* With `probabilities` the log loss is that of the link, and is tallied once that is fitted. */
phi_status phi_tally_fold(const phi_problem *problem, const phi_model *model,
                          const phi_fold_figures *figures, double weight, phi_candidate *candidate);
void phi_tally_log_loss(const phi_problem *problem, double log_loss, double weight,
                        phi_candidate *candidate);

phi_curve_point phi_point_of(const phi_problem *problem, const phi_candidate *candidate,
                             int64_t output);

/* Whether rounding stopped that output. A classifier's outputs stand or fall together. */
bool phi_is_unproved(const phi_model *model, int64_t output);

#endif

/* Scoring candidates on held-out rows. */
#ifndef PHI_SOLVERS_SELECT_HELD_OUT_H
#define PHI_SOLVERS_SELECT_HELD_OUT_H

#include "solvers/select/folds.h"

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

typedef struct phi_validation {
    const phi_problem *whole, *problem; /* the second is as the folds fit it */
    phi_folds folds;
    double *mu;           /* room for one for each output */
    double kept_gamma;    /* of the set-up that the watch keeps */
    double bytes_to_come; /* the most that later candidates and the curve take of the limit */
    phi_model *latest;    /* the last fold's model; the caller frees it */
} phi_validation;

/* Fit the candidates, which share one gamma, in their order on each fold, and fill their tallies.
 */
phi_status phi_score_candidates(phi_validation *validation, phi_candidate *candidates,
                                int64_t count);

phi_curve_point phi_point_of(const phi_problem *problem, const phi_candidate *candidate,
                             int64_t output);

/* Leave the problem nothing to choose: it gets that gamma and l1, and validation->mu. */
void phi_fix_choices(const phi_validation *validation, const phi_candidate *candidate,
                     phi_problem *problem);

/* Before fits under other weights or at another gamma: drop the set-up that they cannot use. */
void phi_turn_to(phi_validation *validation, double gamma);

/* Whether rounding stopped that output. A classifier's outputs stand or fall together. */
bool phi_is_unproved(const phi_model *model, int64_t output);

#endif

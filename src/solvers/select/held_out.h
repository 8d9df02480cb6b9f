/* Scoring candidates on held-out rows. */
#ifndef PHI_SOLVERS_SELECT_HELD_OUT_H
#define PHI_SOLVERS_SELECT_HELD_OUT_H

#include "solvers/select/folds.h"
#include "solvers/select/tally.h"

typedef struct phi_validation {
    const phi_problem *whole, *problem; /* the second is as the folds fit it */
    phi_folds folds;
    double *mu;           /* room for one for each output */
    double kept_gamma;    /* of the set-up that the watch keeps */
    bool kept_condensed;  /* that set-up is for a fold's condensed rows */
    double bytes_to_come; /* the most that later candidates and the curve take of the limit */
    phi_model *latest;    /* the last fold's model */
    /* For each fold, where its first fit at the next gamma starts. The array has room for all. */
    phi_model **neighbours;
    bool keeps_neighbours;
} phi_validation;

/* Free its models. */
void phi_release_validation(phi_validation *validation);

/* Fit the candidates, which share one gamma, in their order on each fold, and fill their tallies.
 */
phi_status phi_score_candidates(phi_validation *validation, phi_candidate *candidates,
                                int64_t count);

/* Leave the problem nothing to choose: it gets that gamma and l1, and validation->mu. */
void phi_fix_choices(const phi_validation *validation, const phi_candidate *candidate,
                     phi_problem *problem);

/* Before fits under other weights or at another gamma: drop the set-up that they cannot use. */
void phi_turn_to(phi_validation *validation, double gamma);

#endif

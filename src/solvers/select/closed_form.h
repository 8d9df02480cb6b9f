/* Choosing mu by a score that one factorisation gives for every candidate. */
#ifndef PHI_SOLVERS_SELECT_CLOSED_FORM_H
#define PHI_SOLVERS_SELECT_CLOSED_FORM_H

#include "solvers/driver/method.h"

typedef struct phi_scorer {
    /* The library's own candidates: so many, evenly spaced in their logarithm. */
    double strongest, weakest;
    int64_t count;
    /* Fill in the figures that it knows of `count` blank points for each of the task's outputs,
     * one output after another. A figure that rounding hides is INFINITY. */
    phi_status (*score)(void *state, const double *mu, int64_t count, phi_curve_point *points);
    void *state;
} phi_scorer;

/* The weakest of the caller's candidates or fixed penalties; 0 if the library is to find them. */
phi_status phi_least_candidate(const phi_task *task, double *mu);

/* Score the candidates, or the task's fixed penalties. Put each output's best in task->mu and in
 * its report, and give the model the curve if there is a criterion. */
phi_status phi_choose_penalties(phi_task *task, const phi_scorer *scorer);

#endif

/* Where a method on features stands, for one output. Objectives are S times those of P. */
#ifndef PHI_SOLVERS_NEWTON_ITERATE_H
#define PHI_SOLVERS_NEWTON_ITERATE_H

#include "solvers/driver/method.h"
#include "solvers/objective/duality_gap.h"

#include <math.h>

typedef struct phi_iterate {
    phi_primal primal;
    double *point;
    phi_array scores, duals;
    bool fresh;             /* the scores came from the rows, not from a running sum */
    bool warm;              /* the start was better than a constant */
    double loss, objective; /* when they were last known on all rows */
    double *lowest_point, lowest_objective;
    double residual_scale; /* of the residuals at w = 0, for a loss of bounded slope; else 1 */

    double tolerance; /* the task's allowance, relative to the objective that it was set by */
    double reported;  /* that objective */
    double proved;    /* the excess, by the last certificate */
    bool exact;       /* that was within the rounding of the objective that it proved */
} phi_iterate;

phi_status phi_iterate_create(phi_operator *features, phi_iterate *at);

/* Turn to the task's output: at its start if that is better than a constant, and else at that. */
phi_status phi_iterate_start(phi_iterate *at, phi_task *task);

/* at->duals = the start's, made feasible; *loaded is false if the start is cold or has none. */
phi_status phi_iterate_load_duals(phi_iterate *at, const phi_task *task, bool *loaded);

/* Call this as each step begins. False, with the step's outcome set, if the last certificate is as
 * tight as float64 allows. */
bool phi_iterate_may_step(phi_iterate *at, const phi_task *task, phi_step *step);

/* Take note of the point's true summed loss. */
void phi_iterate_note(phi_iterate *at, double loss);

/* Give the step at->loss and at->objective, with an estimate of the excess. */
phi_status phi_iterate_report(phi_iterate *at, double excess, phi_step *step);

/* Make the scores fresh, and take note of their loss. */
phi_status phi_iterate_refresh(phi_iterate *at);

/* Prove the point, which must be fresh, or an earlier one that was clearly lower. The duals and the
 * gradient are optional, as in phi_evidence. */
phi_status phi_iterate_certify(phi_iterate *at, const phi_task *task, phi_array duals,
                               const double *gradient, phi_proof *proof);

static inline double phi_iterate_scale(const phi_iterate *at)
{
    return phi_primal_scale(&at->primal, at->objective);
}

static inline double phi_iterate_allowance(const phi_iterate *at)
{
    return at->tolerance * phi_iterate_scale(at);
}

static inline double phi_iterate_penalty(const phi_iterate *at)
{
    return phi_penalty_value(&at->primal.penalty, at->point);
}

/* Whether the loss has a kink, or may bend so sharply that it acts like one. */
static inline bool phi_loss_may_kink(const phi_loss_shape *loss)
{
    return (loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC) &&
           loss->high < (double)INFINITY;
}

/* ---- methods.c: what the plans of these methods share */

/* Why none of them can serve, or NULL. */
const char *phi_features_obstacle(const phi_problem *problem);

/* The price of a method that needs no factor. */
double phi_factorless_seconds(const phi_operator *features);

/* A guess at the factors that Newton's method makes for each output. */
double phi_usual_factors(const phi_problem *problem);

/* Whether so many square matrices of this order are small enough to be made unasked. */
bool phi_squares_are_modest(const phi_operator *features, int count, int64_t order);

static inline bool phi_factor_is_modest(const phi_operator *features)
{
    return phi_squares_are_modest(features, 2, features->width + 1);
}

#endif

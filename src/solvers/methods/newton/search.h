/* What the linear methods share while they minimise one output after another.
 *
 * They work on S times the objective, sum s loss + lambda |w|^2 with lambda = S mu. Vectors as long
 * as the coefficients are on the host, where every rank holds the same bits; those as long as the
 * rows are in the backend's memory. */
#ifndef PHI_SOLVERS_LINEAR_SEARCH_H
#define PHI_SOLVERS_LINEAR_SEARCH_H

#include "solvers/operators/operator.h"

/* The best proved so far: a point, and a bound on how far its objective is from the least. */
typedef struct phi_linear_proof {
    double *point;
    double *duals; /* host; NULL if the caller does not want them */
    double loss, objective, excess;
    double noise; /* how far rounding may have moved the objective */
} phi_linear_proof;

typedef struct phi_search {
    phi_context *context;
    phi_problem *problem;
    phi_operator *features;
    int64_t rows;  /* on this rank */
    int64_t width; /* a point has one more, the intercept, which stays 0 if there is none */

    int64_t output;
    phi_report *report;
    phi_row_function function;
    double origin; /* what has been taken off the targets, and so off every intercept here */
    phi_array moved_targets; /* no array unless some output has an origin */
    double lambda;
    double tolerance; /* that the method is now aiming at: the caller's, or a stage on the way */
    double objective_at_zero, passes_before;
    double
        residual_scale; /* of the residuals at w = 0, where the loss has a bounded slope; else 1 */
    bool warm;          /* the start is the caller's */

    double *point;
    phi_array scores; /* of the point */
    double objective; /* of the point when it was last announced */
    phi_array duals;
    double *lowest_point, lowest_objective; /* among those announced */
    phi_linear_proof proof;
    double hidden; /* from the slack, by rounding, at the last certificate */

    /* Scratch space, which no function expects to outlast its call. */
    phi_array factors, other_scores;
    phi_array coefficients, sums;
    double *host_sums, *other_point;
} phi_search;

phi_status phi_search_create(phi_operator *features, phi_search *search);

/* Whether every rank has room for so many more bytes, beside the backend's scratch space. */
phi_status phi_search_has_room(const phi_search *search, double bytes, bool *has_room);

/* Turn to an output. It starts from `iterate` if that is better than a constant, and the best
 * point and its duals are left in `iterate` and `duals`. */
phi_status phi_search_start(phi_search *search, int64_t output, double *iterate, double *duals,
                            phi_report *report);

/* Start again, warm, from the best point that has been proved. */
phi_status phi_search_resume(phi_search *search);

/* The coefficients of the raw columns, for an operator of the problem's own. They may overlap. */
void phi_search_to_raw(const phi_search *search, const double *point, double *raw);

phi_status phi_minimise_intercept(phi_search *search, double accuracy, double *point,
                                  phi_array scores);

/* Make search->duals feasible. */
phi_status phi_search_clip_duals(phi_search *search);

/* out = the scores of a point; and out = A' factors, on the host. */
phi_status phi_search_scores(phi_search *search, const double *point, phi_array out);
phi_status phi_search_adjoint(phi_search *search, phi_array factors, double *out);

/* The backend's dual_sums over all ranks, leaving the duals as they are. */
phi_status phi_search_dual_sums(phi_search *search, const phi_row_function *function,
                                phi_array scores, phi_dual_sums *sums);
/* a.b over all ranks. */
phi_status phi_search_dot(phi_search *search, phi_array a, phi_array b, double *dot);

/* Report the point, with its summed loss and an estimate of its excess objective. */
phi_status phi_search_announce(phi_search *search, double loss, double excess);
/* The same, where the loss too is an estimate. */
phi_status phi_search_estimate(phi_search *search, double loss, double excess);
/* Let the caller cancel in the middle of a long step. */
phi_status phi_search_pulse(phi_search *search);

/* Whether the caller has cancelled or the passes are spent. */
bool phi_search_interrupted(const phi_search *search);
/* Whether that is so, or the stage is proved. */
bool phi_search_finished(const phi_search *search);

/* After a certificate: whether there is more to do, be it at the next stage. */
bool phi_search_goes_on(phi_search *search);

/* Of what has been proved. */
double phi_search_gap(const phi_search *search);

/* What a gap is relative to, and the excess that the tolerance allows, at some objective. */
double phi_search_scale(const phi_search *search, double objective);
double phi_search_allowance(const phi_search *search, double objective);

/* out += factor a. */
static inline void phi_add_multiple(double *out, double factor, const double *a, int64_t count)
{
    for (int64_t i = 0; i < count; i++) out[i] += factor * a[i];
}

static inline void phi_copy_point(const phi_search *search, double *to, const double *from)
{
    memcpy(to, from, (size_t)(search->width + 1) * sizeof *to);
}

static inline double phi_penalty(const phi_search *search, const double *point)
{
    return search->lambda * phi_dot(point, point, search->width);
}

/* The share of the duality gap that is due to 2 lambda w - A' s duals, which for the duals of a
 * smooth loss is the gradient. */
static inline double phi_mismatch(const phi_search *search, const double *gradient)
{
    return phi_dot(gradient, gradient, search->width) / (4 * search->lambda);
}

#endif

/* The sweeps see the columns scaled but not shifted, which only moves the intercept. A free
 * intercept asks that the duals sum to 0; it is the multiplier of that constraint, and is updated
 * after every sweep. */
#include "solvers/linear/coordinate_descent.h"

#include "solvers/linear/certificate.h"

#include <math.h>

/* The squared length of the intercept's column, as a share of the mean squared length of a row. */
static const double INTERCEPT_SHARE = 0.1;

/* Sleeping rows wake once the others have narrowed their gap by this factor. */
static const double WAKING_FALL = 1e-2;
static const double CERTIFY_SHARE = 0.5; /* of the tolerance, at which a certificate is tried */

enum { PATIENCE = 200, FORCED_PATIENCE = 20000, ORDER_STREAM = 0xc0de };

const char *phi_coordinate_descent_obstacle(const phi_search *search)
{
    const phi_data *data = search->problem->data;
    if (search->context->group.ranks > 1) return "runs in one process only";
    if (!search->context->backend.ops->dual_sweep) return "runs on the CPU only";
    if (!search->features->own_columns) return "does not fit landmarks";
    if (!data->resident) return "needs all the rows in memory";
    if (data->whole.x.layout == PHI_COLUMN_MAJOR) return "needs row-major or CSR rows";
    if (search->problem->loss.form == PHI_FORM_EXPONENTIAL)
        return "does not fit the exponential loss";
    return NULL;
}

static double mean_squared_length(const phi_problem *problem)
{
    double sum = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double scale = problem->host_scale ? problem->host_scale[j] : 1;
        const double mean = scale * problem->moments.means[j];
        const double deviation = scale * problem->moments.deviations[j];
        sum += mean * mean + deviation * deviation;
    }
    return sum;
}

phi_status phi_coordinate_descent_create(phi_search *search, phi_coordinate_descent *descent)
{
    phi_context *context = search->context;
    const phi_fit_options *options = &search->problem->options;
    *descent = (phi_coordinate_descent){.search = search};
    descent->patience = options->solver == PHI_SOLVER_AUTO ? PATIENCE : FORCED_PATIENCE;
    phi_dual_sweep *sweep = &descent->sweep;
    if (options->intercept)
        sweep->intercept_weight = INTERCEPT_SHARE * mean_squared_length(search->problem);
    sweep->duals = search->duals.values;
    PHI_TRY(PHI_NEW_HOST(context, search->width + 1, &sweep->coefficients));
    PHI_TRY(PHI_NEW_HOST(context, search->rows, &sweep->squared_lengths));
    return PHI_NEW_HOST(context, search->rows, &sweep->order);
}

static void wake_all(phi_coordinate_descent *descent)
{
    descent->sweep.awake = descent->search->rows;
    descent->sweep.sleep_depth = INFINITY;
}

/* What the shifts add to the intercept of the unshifted columns, given their coefficients. */
static double shift_score(const phi_search *search, const double *coefficients)
{
    const double *shift = search->problem->host_shift;
    return shift ? phi_dot(shift, coefficients, search->width) : 0;
}

static void read_point(const phi_coordinate_descent *descent)
{
    phi_search *search = descent->search;
    const double *coefficients = descent->sweep.coefficients, *scale = search->problem->host_scale;
    phi_copy_point(search, search->point, coefficients);
    for (int64_t j = 0; scale && j < search->width; j++) search->point[j] /= scale[j];
    search->point[search->width] += shift_score(search, coefficients);
}

/* Set the coefficients to those that the duals imply, keeping the point's intercept. */
static phi_status start_from_duals(phi_coordinate_descent *descent, double dual_scale)
{
    phi_search *search = descent->search;
    const phi_problem *problem = search->problem;
    phi_dual_sweep *sweep = &descent->sweep;
    phi_dual_sums sums;
    PHI_RUN(search->context, dual_sums, &search->function, search->rows, search->scores.values,
            sweep->duals, dual_scale, dual_scale, search->factors.values, &sums);
    PHI_TRY(phi_search_adjoint(search, search->factors, sweep->coefficients));
    sweep->imbalance = sweep->coefficients[search->width] * sweep->rate;
    for (int64_t j = 0; j < search->width; j++) {
        const double scale = problem->host_scale ? problem->host_scale[j] : 1;
        const double shift = problem->host_shift ? problem->host_shift[j] : 0;
        sweep->coefficients[j] =
            scale * (sweep->rate * sweep->coefficients[j] + scale * shift * sweep->imbalance);
    }
    return PHI_OK;
}

static phi_status start(phi_coordinate_descent *descent, double dual_scale)
{
    phi_search *search = descent->search;
    phi_dual_sweep *sweep = &descent->sweep;
    descent->random = phi_random_of(search->problem->options.seed, ORDER_STREAM);
    for (int64_t i = 0; i < search->rows; i++) sweep->order[i] = i;
    wake_all(descent);
    sweep->rate = 1 / (2 * search->lambda);
    sweep->imbalance = 0;
    memset(sweep->coefficients, 0, (size_t)search->width * sizeof(double));
    if (dual_scale > 0)
        PHI_TRY(start_from_duals(descent, dual_scale));
    else
        PHI_RUN(search->context, fill, search->duals, 0);
    sweep->coefficients[search->width] =
        search->point[search->width] - shift_score(search, sweep->coefficients);
    return PHI_OK;
}

/* One sweep over the rows that are awake, and an estimate of their share of the gap. */
static phi_status sweep_once(phi_coordinate_descent *descent, double *excess)
{
    phi_search *search = descent->search;
    phi_dual_sweep *sweep = &descent->sweep;
    phi_rows rows = phi_all_rows(&search->problem->data->whole.x);
    rows.scale = search->problem->scale;
    search->features->passes += (double)sweep->awake / (double)search->rows;
    search->report->iterations++;
    phi_shuffle(&descent->random, sweep->order, sweep->awake);
    PHI_RUN(search->context, dual_sweep, &rows, &search->function, sweep);
    sweep->sleep_depth = sweep->violation;
    *excess = sweep->slack;
    if (!search->problem->options.intercept) return PHI_OK;
    sweep->coefficients[search->width] += sweep->intercept_weight * sweep->imbalance;
    /* Balancing the duals changes the scores by about as much as this update does. */
    *excess += fabs(sweep->imbalance) / sweep->rate;
    return PHI_OK;
}

/* The certificate rebalances the duals, which the sweeps must keep as they are. */
static phi_status certify(phi_coordinate_descent *descent)
{
    phi_search *search = descent->search;
    const phi_array duals = search->duals;
    read_point(descent);
    PHI_RUN(search->context, copy, search->scores, duals);
    PHI_TRY(phi_certify(search, (phi_evidence){.duals = true}));
    PHI_RUN(search->context, copy, duals, search->scores);
    phi_copy_point(search, search->point, search->proof.point);
    return phi_search_announce(search, search->proof.loss, search->proof.excess);
}

phi_status phi_solve_by_coordinates(phi_coordinate_descent *descent, double dual_scale)
{
    phi_search *search = descent->search;
    phi_dual_sweep *sweep = &descent->sweep;
    search->report->solver = PHI_SOLVER_COORDINATE_DESCENT;
    PHI_TRY(start(descent, dual_scale));
    double objective = search->objective, waking = 0, milestone = INFINITY, share = CERTIFY_SHARE;
    for (int64_t idle = 0; idle < descent->patience && !phi_search_interrupted(search); idle++) {
        const bool whole = sweep->awake == search->rows;
        double excess;
        PHI_TRY(sweep_once(descent, &excess));
        if (!isfinite(excess)) break;
        if (whole) {
            read_point(descent);
            objective = sweep->loss + phi_penalty(search, search->point);
            waking = WAKING_FALL * excess;
            PHI_TRY(phi_search_estimate(search, sweep->loss, excess));
        }
        if (excess < milestone) {
            milestone = excess / 10;
            idle = 0;
        }
        if (excess <= share * phi_search_allowance(search, objective)) {
            PHI_TRY(certify(descent));
            if (phi_search_finished(search)) return PHI_OK;
            objective = search->proof.objective;
            share /= 2;
            wake_all(descent);
        } else if (excess < waking) {
            wake_all(descent);
        }
    }
    return certify(descent);
}

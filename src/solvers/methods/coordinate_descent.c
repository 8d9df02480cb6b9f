/* The sweeps see the columns scaled but not shifted, which only moves the intercept. A free
 * intercept asks that the duals sum to 0; it is the multiplier of that constraint, and is updated
 * after every sweep. */
#include "solvers/methods/coordinate_descent.h"

#include "solvers/methods/newton/lagrangian.h"
#include "solvers/objective/duality_gap.h"

#include <math.h>

/* The squared length of the intercept's column, as a share of the mean squared length of a row. */
static const double INTERCEPT_SHARE = 0.1;

/* A visit multiplies its row's preference by about 1 + ADAPTATION (gain / mean gain - 1). */
static const double ADAPTATION = 0.15, LEAST_PREFERENCE = 0.05, MOST_PREFERENCE = 100;
/* Margins aim past the kink by this share of the tolerance, so that small misses cost no loss. */
static const double AIM_SHARE = 0.1;
/* Of the tolerance, at which a certificate is tried. The estimate of the gap runs high. */
static const double CERTIFY_SHARE = 2;

/* The first sweep goes in so many stages, each of which multiplies the rows met by this. */
enum { STAGES = 16 };
static const double STAGE_GROWTH = 1.15;

static const double NEAR_ROUNDING =
    1e-13; /* a gap from which even a forced descent soon gives up */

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
    PHI_TRY(PHI_NEW_HOST(context, search->rows, &sweep->records));
    PHI_TRY(PHI_NEW_HOST(context, search->rows, &descent->schedules));
    /* A sweep has as many visits as there are rows, and at most one that is owed to each. */
    return PHI_NEW_HOST(context, 2 * search->rows + 1, &sweep->order);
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
    for (int64_t j = 0; scale && j < search->width; j++)
        if (scale[j] > 0) search->point[j] /= scale[j];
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
    for (int64_t i = 0; i < search->rows; i++)
        descent->schedules[i] = (phi_visit_schedule){1, phi_random_uniform(&descent->random), 0};
    descent->total_preference = (double)search->rows;
    descent->function = search->function;
    if (phi_loss_may_kink(&search->function.loss))
        descent->function.loss.kink += AIM_SHARE * fmin(search->problem->options.tolerance, 1);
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

static void plan_sweep(phi_coordinate_descent *descent)
{
    phi_dual_sweep *sweep = &descent->sweep;
    const double unit = (double)descent->search->rows / descent->total_preference;
    int64_t count = 0;
    for (int64_t i = 0; i < descent->search->rows; i++) {
        phi_visit_schedule *schedule = &descent->schedules[i];
        const double due = schedule->credit + unit * schedule->preference;
        const int64_t visits = (int64_t)due;
        schedule->visits = (double)visits;
        schedule->credit = due - schedule->visits;
        sweep->order[count] = i; /* kept or not, with no branch */
        for (int64_t k = 1; k < visits; k++) sweep->order[count + k] = i;
        count += visits;
    }
    sweep->visits = count;
    phi_shuffle(&descent->random, sweep->order, count);
}

typedef struct estimate {
    double loss, excess;
} estimate;

/* Adapt the preferences, and estimate the sums over all rows from those visited. */
static estimate review_sweep(phi_coordinate_descent *descent)
{
    const int64_t rows = descent->search->rows;
    phi_dual_row *records = descent->sweep.records;
    double gain = 0, total = 0;
    for (int64_t i = 0; i < rows; i++) gain += records[i].gain;
    const double unit = isnormal(gain) ? (double)descent->sweep.visits / gain : 0;
    const double mean_preference = descent->total_preference / (double)rows;
    estimate sums = {0, 0};
    for (int64_t i = 0; i < rows; i++) {
        phi_visit_schedule *schedule = &descent->schedules[i];
        const double stands_for = mean_preference / schedule->preference;
        sums.loss += stands_for * records[i].loss;
        sums.excess += stands_for * records[i].slack;
        const double change = ADAPTATION * (unit * records[i].gain - schedule->visits);
        const double growth = 1 + fabs(change) + change * change / 2;
        const double wanted = schedule->preference * (change > 0 ? growth : 1 / growth);
        const double capped = wanted < MOST_PREFERENCE ? wanted : MOST_PREFERENCE;
        total += schedule->preference = capped > LEAST_PREFERENCE ? capped : LEAST_PREFERENCE;
        records[i].loss = records[i].slack = records[i].gain = 0;
    }
    descent->total_preference = total;
    return sums;
}

/* The coefficients follow the duals in proportion to the rate. */
static void change_rate(phi_dual_sweep *sweep, int64_t width, double rate)
{
    const double factor = rate / sweep->rate;
    for (int64_t j = 0; j < width; j++) sweep->coefficients[j] *= factor;
    sweep->coefficients[width] += sweep->intercept_weight * (factor - 1) * sweep->imbalance;
    sweep->imbalance *= factor;
    sweep->rate = rate;
}

/* From duals of 0, the rows met so far stand for all, as in Shalev-Shwartz and Zhang (2013).
 * Otherwise the first would see a model that is far too weak, and take duals far too large. */
static phi_status sweep_in_stages(phi_coordinate_descent *descent, const phi_rows *rows)
{
    phi_search *search = descent->search;
    phi_dual_sweep *sweep = &descent->sweep, stage = *sweep;
    int64_t done = 0;
    for (int left = STAGES - 1; left >= 0; left--) {
        const double share = pow(STAGE_GROWTH, -left);
        const int64_t end = (int64_t)(share * (double)sweep->visits);
        change_rate(&stage, search->width, sweep->rate / share);
        stage.order = sweep->order + done;
        stage.visits = end - done;
        PHI_RUN(search->context, dual_sweep, rows, &descent->function, &stage);
        done = end;
    }
    sweep->imbalance = stage.imbalance;
    return PHI_OK;
}

static phi_status sweep_once(phi_coordinate_descent *descent, bool from_zero, estimate *sums)
{
    phi_search *search = descent->search;
    phi_dual_sweep *sweep = &descent->sweep;
    phi_rows rows = phi_all_rows(&search->problem->data->whole.x);
    rows.scale = search->problem->scale;
    plan_sweep(descent);
    search->features->passes += (double)sweep->visits / (double)search->rows;
    search->report->iterations++;
    if (from_zero)
        PHI_TRY(sweep_in_stages(descent, &rows));
    else
        PHI_RUN(search->context, dual_sweep, &rows, &descent->function, sweep);
    *sums = review_sweep(descent);
    if (!search->problem->options.intercept) return PHI_OK;
    sweep->coefficients[search->width] += sweep->intercept_weight * sweep->imbalance;
    /* Balancing the duals changes the scores by about as much as this update does. */
    sums->excess += fabs(sweep->imbalance) / sweep->rate;
    return PHI_OK;
}

/* The certificate rebalances the duals, which the sweeps must keep as they are. */
static phi_status certify(phi_coordinate_descent *descent)
{
    phi_search *search = descent->search;
    const phi_array duals = search->duals;
    read_point(descent);
    PHI_RUN(search->context, copy, search->scores, duals);
    PHI_TRY(phi_certify_point(search, (phi_evidence){.duals = true}));
    PHI_RUN(search->context, copy, duals, search->scores);
    phi_copy_point(search, search->point, search->proof.point);
    return phi_search_announce(search, search->proof.loss, search->proof.excess);
}

phi_status phi_solve_by_coordinates(phi_coordinate_descent *descent, double dual_scale)
{
    phi_search *search = descent->search;
    search->report->solver = PHI_SOLVER_COORDINATE_DESCENT;
    PHI_TRY(start(descent, dual_scale));
    const bool cold = dual_scale == 0;
    double milestone = INFINITY, share = CERTIFY_SHARE, earlier = 0;
    for (int64_t idle = 0; idle < descent->patience && !phi_search_interrupted(search); idle++) {
        estimate sums;
        PHI_TRY(sweep_once(descent, cold && search->report->iterations == 0, &sums));
        if (!isfinite(sums.excess)) break;
        read_point(descent);
        PHI_TRY(phi_search_estimate(search, sums.loss, sums.excess));
        if (idle > PATIENCE && milestone < NEAR_ROUNDING * search->objective) break;
        if (sums.excess < milestone) {
            milestone = sums.excess / 10;
            idle = 0;
        }
        /* The rows were met, on average, half a sweep ago. */
        const double fall = sums.excess < earlier ? sqrt(sums.excess / earlier) : 1;
        earlier = sums.excess;
        if (fall * sums.excess > share * phi_search_allowance(search, search->objective)) continue;
        PHI_TRY(certify(descent));
        share = phi_search_finished(search) ? CERTIFY_SHARE : share / 2;
        if (!phi_search_goes_on(search)) return PHI_OK;
    }
    return certify(descent);
}

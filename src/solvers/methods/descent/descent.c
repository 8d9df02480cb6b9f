#include "solvers/methods/descent/descent.h"

/* The squared length of the intercept's column, as a share of the mean squared length of a row. A
 * longer one balances the duals sooner, and shortens every step. */
static const double INTERCEPT_SHARE = 0.1;
/* Under a strong penalty it is longer, so that a sweep cuts the intercept's error by this factor.
 */
static const double INTERCEPT_FALL = 20;

/* A visit multiplies its row's preference by about 1 + ADAPTATION (gain / mean gain - 1). Faster
 * adaptation and wider bounds follow the gains more closely, and their noise too. */
static const double ADAPTATION = 0.15, LEAST_PREFERENCE = 0.05, MOST_PREFERENCE = 100;
/* The rows' slacks, as they are met, overstate the gap about this many times. */
static const double OVERSTATEMENT = 2;

/* The first sweep goes in so many stages, each of which multiplies the rows met by this. Each
 * stage costs a pass over the coefficients. */
enum { STAGES = 16 };
static const double STAGE_GROWTH = 1.15;

enum { ORDER_STREAM = 0xc0de };

typedef struct phi_visit_schedule {
    double preference; /* the row's visits are in proportion to it */
    double credit;     /* the part of a visit that it is owed */
    double visits;     /* in this sweep */
} visit_schedule;

double phi_mean_squared_length(const phi_problem *problem)
{
    double sum = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double scale = phi_problem_scale(problem, j);
        const double mean = scale * problem->moments.means[j];
        const double deviation = scale * problem->moments.deviations[j];
        sum += mean * mean + deviation * deviation;
    }
    return sum;
}

/* A sweep leaves 1 / (1 + weight rate h) of the intercept's error, where h is the summed curvature
 * of a smooth loss. The objective at the best constant gives the size of h. */
static double intercept_weight(const phi_descent *descent)
{
    const phi_iterate *at = &descent->at;
    const phi_problem *problem = &at->primal.problem;
    const phi_moments *moments = &problem->moments;
    const double usual = INTERCEPT_SHARE * phi_mean_squared_length(problem);
    if (problem->loss.form == PHI_FORM_KINKED) return usual;
    const double one_row = moments->total_weight / (double)moments->weighted_rows;
    const double curvature = problem->loss.margin || isfinite(problem->loss.high)
                                 ? at->primal.at_zero / at->residual_scale / at->residual_scale
                                 : moments->total_weight;
    return fmax(usual, INTERCEPT_FALL / descent->sweep.rate / fmax(curvature, one_row));
}

phi_status phi_descent_create(phi_operator *features, phi_descent *descent)
{
    phi_context *context = features->problem->context;
    phi_dual_sweep *sweep = &descent->sweep;
    const int64_t rows = features->problem->data->rows;
    PHI_TRY(phi_iterate_create(features, &descent->at));
    sweep->duals = descent->at.duals.values;
    PHI_TRY(PHI_NEW_HOST(context, features->width + 1, &sweep->coefficients));
    PHI_TRY(PHI_ARENA_RECORDS(&context->scratch, rows, &sweep->records));
    PHI_TRY(PHI_ARENA_RECORDS(&context->scratch, rows, &descent->schedules));
    /* A sweep has as many visits as there are rows, and at most one that is owed to each. */
    return PHI_NEW_HOST(context, 2 * rows + 1, &sweep->order);
}

/* What the shifts add to the intercept of the unshifted columns, given their coefficients. */
static double shift_score(const phi_primal *primal, const double *coefficients)
{
    const double *shift = primal->problem.host_shift;
    return shift ? phi_dot(shift, coefficients, primal->width) : 0;
}

static void read_point(phi_descent *descent)
{
    const phi_primal *primal = &descent->at.primal;
    const double *coefficients = descent->sweep.coefficients, *scale = primal->problem.host_scale;
    double *point = descent->at.point;
    phi_copy_vector(point, coefficients, primal->width + 1);
    for (int64_t j = 0; scale && j < primal->width; j++)
        if (scale[j] > 0) point[j] /= scale[j];
    point[primal->width] += shift_score(primal, coefficients);
    descent->at.fresh = false;
}

/* Scale the duals, and set the coefficients to those that they imply. */
static phi_status start_from_duals(phi_descent *descent, double dual_scale)
{
    phi_primal *primal = &descent->at.primal;
    const phi_array factors = primal->rows.spare;
    phi_dual_sweep *sweep = &descent->sweep;
    phi_dual_sums sums;
    PHI_RUN(primal->context, dual_sums, &primal->rows.function, factors.rows,
            descent->at.scores.values, sweep->duals, dual_scale, dual_scale, factors.values, &sums);
    PHI_TRY(phi_primal_adjoint(primal, factors, sweep->coefficients));
    sweep->imbalance = sweep->coefficients[primal->width] * sweep->rate;
    for (int64_t j = 0; j < primal->width; j++) {
        const double scale = phi_problem_scale(&primal->problem, j);
        const double shift = primal->problem.host_shift ? primal->problem.host_shift[j] : 0;
        sweep->coefficients[j] =
            scale * (sweep->rate * sweep->coefficients[j] + scale * shift * sweep->imbalance);
    }
    return PHI_OK;
}

phi_status phi_descent_start(phi_descent *descent, phi_task *task)
{
    phi_iterate *at = &descent->at;
    phi_dual_sweep *sweep = &descent->sweep;
    const int64_t width = at->primal.width;
    bool has_duals;
    PHI_TRY(phi_iterate_start(at, task));
    PHI_TRY(phi_iterate_load_duals(at, task, &has_duals));
    descent->random = phi_random_of(task->problem->options.seed, ORDER_STREAM);
    for (int64_t i = 0; i < at->duals.rows; i++)
        descent->schedules[i] = (visit_schedule){1, phi_random_uniform(&descent->random), 0};
    descent->total_preference = (double)at->duals.rows;
    descent->from_zero = !has_duals;
    sweep->rate = 1 / phi_penalty_curvature(&at->primal.penalty);
    if (task->problem->options.intercept) sweep->intercept_weight = intercept_weight(descent);
    sweep->imbalance = 0;
    memset(sweep->coefficients, 0, (size_t)width * sizeof(double));
    if (has_duals)
        PHI_TRY(
            start_from_duals(descent, fmin(task->mu[0] / task->start->reports[task->first].mu, 1)));
    else
        PHI_RUN(task->context, fill, at->duals, 0);
    sweep->coefficients[width] = at->point[width] - shift_score(&at->primal, sweep->coefficients);
    return PHI_OK;
}

static void plan_sweep(phi_descent *descent)
{
    phi_dual_sweep *sweep = &descent->sweep;
    const double unit = (double)descent->at.duals.rows / descent->total_preference;
    int64_t count = 0;
    for (int64_t i = 0; i < descent->at.duals.rows; i++) {
        visit_schedule *schedule = &descent->schedules[i];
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
static estimate review_sweep(phi_descent *descent)
{
    const int64_t rows = descent->at.duals.rows;
    phi_dual_row *records = descent->sweep.records;
    double gain = 0, total = 0;
    for (int64_t i = 0; i < rows; i++) gain += records[i].gain;
    const double unit = isnormal(gain) ? (double)descent->sweep.visits / gain : 0;
    const double mean_preference = descent->total_preference / (double)rows;
    estimate sums = {0, 0};
    for (int64_t i = 0; i < rows; i++) {
        visit_schedule *schedule = &descent->schedules[i];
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
static phi_status sweep_in_stages(phi_descent *const *descents, int count, int stages)
{
    const phi_primal *primal = &descents[0]->at.primal;
    phi_rows rows = phi_all_rows(&primal->problem.data->whole.x);
    phi_row_function functions[PHI_MOST_DESCENTS];
    phi_dual_sweep sweeps[PHI_MOST_DESCENTS];
    rows.scale = primal->problem.scale;
    for (int k = 0; k < count; k++) {
        functions[k] = descents[k]->at.primal.rows.function;
        sweeps[k] = descents[k]->sweep;
        sweeps[k].visits = 0;
    }
    for (int left = stages - 1; left >= 0; left--) {
        const double share = pow(STAGE_GROWTH, -left);
        for (int k = 0; k < count; k++) {
            const phi_dual_sweep *whole = &descents[k]->sweep;
            phi_dual_sweep *stage = &sweeps[k];
            if (descents[k]->from_zero) change_rate(stage, primal->width, whole->rate / share);
            stage->order += stage->visits;
            stage->visits =
                (int64_t)(share * (double)whole->visits) - (stage->order - whole->order);
        }
        PHI_RUN(primal->context, dual_sweeps, &rows, functions, sweeps, count);
    }
    for (int k = 0; k < count; k++) descents[k]->sweep.imbalance = sweeps[k].imbalance;
    return PHI_OK;
}

static void end_sweep(phi_descent *descent)
{
    phi_iterate *at = &descent->at;
    phi_dual_sweep *sweep = &descent->sweep;
    estimate sums = review_sweep(descent);
    if (at->primal.problem.options.intercept) {
        sweep->coefficients[at->primal.width] += sweep->intercept_weight * sweep->imbalance;
        /* Balancing the duals changes the scores by about as much as this update does. */
        sums.excess += fabs(sweep->imbalance) / sweep->rate;
    }
    read_point(descent);
    descent->from_zero = false;
    descent->excess = sums.excess / OVERSTATEMENT;
    at->loss = sums.loss;
    at->objective = sums.loss + phi_iterate_penalty(at);
}

phi_status phi_descents_sweep(phi_descent *const *descents, int count)
{
    const phi_problem *problem = descents[0]->at.primal.features->problem;
    int64_t visits = 0;
    bool from_zero = false;
    for (int k = 0; k < count; k++) {
        plan_sweep(descents[k]);
        visits = phi_max(visits, descents[k]->sweep.visits);
        from_zero |= descents[k]->from_zero;
    }
    PHI_TRY(phi_spend_passes(problem, (double)visits / (double)problem->data->rows));
    PHI_TRY(sweep_in_stages(descents, count, from_zero ? STAGES : 1));
    for (int k = 0; k < count; k++) end_sweep(descents[k]);
    return PHI_OK;
}

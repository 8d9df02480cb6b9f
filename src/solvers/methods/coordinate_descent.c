/* Coordinate descent in the dual (Hsieh et al. 2008). Each visit maximises
 *
 *     D(a) = -sum s loss*(-a) - |A' s a|^2 / (4 l2)
 *
 * in one row's a, and w = A' s a / (2 l2) follows. Rows are visited as often as they gain
 * (Glasmachers and Dogan 2013).
 *
 * The sweeps see the columns scaled but not shifted, which only moves the intercept. A free
 * intercept asks that the duals sum to 0; it is the multiplier of that constraint, and is updated
 * after every sweep. */
#include "core/random.h"
#include "solvers/methods/newton/iterate.h"
#include "solvers/select/eigenvalues.h"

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

/* The sweeps in which the gap must fall tenfold, or a Newton method takes over. A forced descent
 * gets more, except at a gap so small that rounding may be the cause. */
enum { PATIENCE = 200, FORCED_PATIENCE = 20000 };
static const double NEAR_ROUNDING = 1e-13;

/* Guesses for tall rows: the sweeps of a kinked loss; the coupling under which other methods are
 * quicker on a smooth one; and the coupling times rows for each column that makes it hopeless. */
static const double LEAST_SWEEPS = 10, SWEEPS_A_COUPLING = 20;
static const double WEAK_COUPLING = 0.9, MOST_STIFFNESS = 1e4;

/* Newton's method makes at least about so many factors, even where it is priced at one. */
static const double RIVAL_FACTORS = 4;

enum { ORDER_STREAM = 0xc0de };

typedef struct visit_schedule {
    double preference; /* the row's visits are in proportion to it */
    double credit;     /* the part of a visit that it is owed */
    double visits;     /* in this sweep */
} visit_schedule;

typedef struct descent_state {
    phi_iterate at;
    phi_dual_sweep sweep;
    visit_schedule *schedules;
    double total_preference;
    phi_random random;
    bool from_zero;      /* every dual is 0 */
    double milestone;    /* the estimate that would count as progress */
    int64_t idle_sweeps; /* since the last that did */
} descent_state;

static const char *obstacle_of(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    if (problem->context->group.ranks > 1) return "runs in one process only";
    if (!problem->context->backend.ops->dual_sweep) return "runs on the CPU only";
    if (!problem->data->resident) return "needs all the rows in memory";
    if (problem->data->whole.x.layout == PHI_COLUMN_MAJOR) return "needs row-major or CSR rows";
    if (problem->loss.form == PHI_FORM_EXPONENTIAL) return "does not fit the exponential loss";
    return phi_features_obstacle(problem);
}

static double mean_squared_length(const phi_problem *problem)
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

/* How far a row's score moves with its own dual variable: C times its squared length. */
static double coupling_of(const phi_problem *problem)
{
    return mean_squared_length(problem) / (2 * problem->mu[0]) /
           (double)problem->moments.weighted_rows;
}

/* With more rows than columns the dual has directions that no score sees, and sweeps cross those
 * the more slowly the stronger the coupling is. With a weak one, a smooth loss takes few passes by
 * any method, and the others have every thread. */
static bool suits_tall_rows(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const double coupling = coupling_of(problem);
    if (coupling * (double)problem->data->rows > MOST_STIFFNESS * (double)features->width)
        return false;
    return problem->loss.form == PHI_FORM_KINKED ||
           (coupling > WEAK_COUPLING && (problem->data->sparse || !phi_factor_is_modest(features)));
}

/* It needs even columns. Without its duals, a warm start is of use only to the other methods. */
static bool suits(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const int64_t rows = problem->data->rows;
    return (rows < features->width || suits_tall_rows(features)) &&
           (!problem->warm_start || problem->warm_start->dual_count == rows) &&
           !phi_few_columns_dominate(problem);
}

static bool is_forced(const phi_problem *problem)
{
    return problem->options.solver == PHI_SOLVER_COORDINATE_DESCENT;
}

static double sweep_seconds(const phi_problem *problem)
{
    const phi_work sweep = {.operation = PHI_OP_DUAL_SWEEP,
                            .arithmetic = PHI_F64,
                            .x = phi_data_shape(problem->data, problem->data->rows),
                            .loss = problem->loss.form};
    return phi_price_of(problem->context, sweep).seconds;
}

static void plan(const phi_operator *features, phi_plan *plan)
{
    plan->obstacle = obstacle_of(features);
    if (!plan->obstacle && !is_forced(features->problem) && !suits(features))
        plan->obstacle = "does not suit this problem";
    if (plan->obstacle) return;
    const phi_problem *problem = features->problem;
    plan->seconds = phi_factorless_seconds(features);
    if (problem->loss.form == PHI_FORM_KINKED && problem->data->rows >= features->width) {
        const double sweeps = LEAST_SWEEPS + SWEEPS_A_COUPLING * coupling_of(problem);
        plan->seconds =
            fmin(sweeps * sweep_seconds(problem), phi_usual_factors(problem) * plan->seconds);
    }
    plan->speculative = !is_forced(problem);
    plan->always_hands_on = plan->hands_on_duals = true;
}

/* A sweep leaves 1 / (1 + weight rate h) of the intercept's error, where h is the summed curvature
 * of a smooth loss. The objective at the best constant gives the size of h. */
static double intercept_weight(const descent_state *descent)
{
    const phi_iterate *at = &descent->at;
    const phi_problem *problem = &at->primal.problem;
    const phi_moments *moments = &problem->moments;
    const double usual = INTERCEPT_SHARE * mean_squared_length(problem);
    if (problem->loss.form == PHI_FORM_KINKED) return usual;
    const double one_row = moments->total_weight / (double)moments->weighted_rows;
    const double curvature = problem->loss.margin || isfinite(problem->loss.high)
                                 ? at->primal.at_zero / at->residual_scale / at->residual_scale
                                 : moments->total_weight;
    return fmax(usual, INTERCEPT_FALL / descent->sweep.rate / fmax(curvature, one_row));
}

static phi_status allocate(void *state, phi_task *task)
{
    descent_state *descent = state;
    phi_dual_sweep *sweep = &descent->sweep;
    const int64_t rows = task->problem->data->rows;
    PHI_TRY(phi_iterate_create(task->features, &descent->at));
    sweep->duals = descent->at.duals.values;
    PHI_TRY(PHI_NEW_HOST(task->context, task->features->width + 1, &sweep->coefficients));
    PHI_TRY(PHI_ARENA_RECORDS(&task->context->scratch, rows, &sweep->records));
    PHI_TRY(PHI_ARENA_RECORDS(&task->context->scratch, rows, &descent->schedules));
    /* A sweep has as many visits as there are rows, and at most one that is owed to each. */
    return PHI_NEW_HOST(task->context, 2 * rows + 1, &sweep->order);
}

/* What the shifts add to the intercept of the unshifted columns, given their coefficients. */
static double shift_score(const phi_primal *primal, const double *coefficients)
{
    const double *shift = primal->problem.host_shift;
    return shift ? phi_dot(shift, coefficients, primal->width) : 0;
}

static void read_point(descent_state *descent)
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
static phi_status start_from_duals(descent_state *descent, double dual_scale)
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

static phi_status start(void *state, phi_task *task)
{
    descent_state *descent = state;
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
    descent->milestone = INFINITY;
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

static void plan_sweep(descent_state *descent)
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
static estimate review_sweep(descent_state *descent)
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
static phi_status sweep_in_stages(descent_state *descent, const phi_rows *rows)
{
    const phi_primal *primal = &descent->at.primal;
    phi_dual_sweep *sweep = &descent->sweep, stage = *sweep;
    int64_t done = 0;
    for (int left = STAGES - 1; left >= 0; left--) {
        const double share = pow(STAGE_GROWTH, -left);
        const int64_t end = (int64_t)(share * (double)sweep->visits);
        change_rate(&stage, primal->width, sweep->rate / share);
        stage.order = sweep->order + done;
        stage.visits = end - done;
        PHI_RUN(primal->context, dual_sweep, rows, &primal->rows.function, &stage);
        done = end;
    }
    sweep->imbalance = stage.imbalance;
    return PHI_OK;
}

static phi_status sweep_once(descent_state *descent, estimate *sums)
{
    const phi_primal *primal = &descent->at.primal;
    phi_dual_sweep *sweep = &descent->sweep;
    phi_rows rows = phi_all_rows(&primal->problem.data->whole.x);
    rows.scale = primal->problem.scale;
    plan_sweep(descent);
    PHI_TRY(
        phi_spend_passes(primal->features->problem, (double)sweep->visits / (double)rows.count));
    if (descent->from_zero)
        PHI_TRY(sweep_in_stages(descent, &rows));
    else
        PHI_RUN(primal->context, dual_sweep, &rows, &primal->rows.function, sweep);
    descent->from_zero = false;
    *sums = review_sweep(descent);
    if (!primal->problem.options.intercept) return PHI_OK;
    sweep->coefficients[primal->width] += sweep->intercept_weight * sweep->imbalance;
    /* Balancing the duals changes the scores by about as much as this update does. */
    sums->excess += fabs(sweep->imbalance) / sweep->rate;
    return PHI_OK;
}

static bool has_stalled(const descent_state *descent)
{
    const bool patient = is_forced(&descent->at.primal.problem) &&
                         descent->milestone >= NEAR_ROUNDING * descent->at.objective;
    return descent->idle_sweeps >= (patient ? FORCED_PATIENCE : PATIENCE);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    descent_state *descent = state;
    phi_iterate *at = &descent->at;
    estimate sums;
    if (!phi_iterate_may_step(at, task, step)) return PHI_OK;
    PHI_TRY(sweep_once(descent, &sums));
    read_point(descent);
    step->seconds = sweep_seconds(task->problem);
    if (task->problem->data->rows >= task->features->width)
        step->seconds /= fmax(RIVAL_FACTORS / phi_usual_factors(task->problem), 1);
    at->loss = sums.loss;
    at->objective = sums.loss + phi_iterate_penalty(at);
    descent->idle_sweeps++;
    if (sums.excess < descent->milestone) {
        descent->milestone = sums.excess / 10;
        descent->idle_sweeps = 0;
    }
    if (has_stalled(descent) || !isfinite(sums.excess)) step->outcome = PHI_STEP_SETTLED;
    return phi_iterate_report(at, sums.excess / OVERSTATEMENT, step);
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    phi_iterate *at = &((descent_state *)state)->at;
    PHI_TRY(phi_iterate_refresh(at));
    return phi_iterate_certify(at, task, at->duals, NULL, proof);
}

const phi_method phi_coordinate_descent_method = {.solver = PHI_SOLVER_COORDINATE_DESCENT,
                                                  .operators = PHI_OPERATOR_ROWS,
                                                  .memory = "coordinate descent",
                                                  .state_bytes = sizeof(descent_state),
                                                  .plan = plan,
                                                  .allocate = allocate,
                                                  .start = start,
                                                  .step = step,
                                                  .certify = certify};

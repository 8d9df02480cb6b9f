/* Averaged subgradient descent and Nesterov's accelerated gradient, built on phi_risk alone. Like
 * the library's solvers they work on centred and, if asked, standardised columns. */
#include "theory/race.h"

#include "core/random.h"

enum { BATCH_STREAM = 0xba7c4, SCORED_POINTS = 6, COARSE_STEPS = 6, MAX_TRIALS = 40 };

typedef struct descent {
    const phi_surrogate *surrogate;
    double step;
    int64_t columns, size; /* each vector below has a row for each output, the intercept last */
    double *query;         /* where the gradient is taken */
    double *iterate;       /* the point that the method would return */
    double *gradient;      /* of P */
    double *raw;           /* `query` or `iterate`, as coefficients of the raw columns */
    int64_t *order, drawn;
    phi_random random;
} descent;

static bool is_smooth(phi_loss loss)
{
    return phi_loss_properties(loss) & PHI_LOSS_IS_SMOOTH;
}

const char *phi_first_order_name(phi_loss loss)
{
    return is_smooth(loss) ? "accelerated-gradient" : "averaged-subgradient";
}

/* Returns false once the iterate has overflowed. */
static bool make_raw(const descent *run, const double *point)
{
    const double *means = run->surrogate->experiment->training->moments.means;
    for (int64_t row = 0; row < run->size; row += run->columns + 1) {
        double intercept = point[row + run->columns];
        for (int64_t j = 0; j < run->columns; j++) {
            run->raw[row + j] = point[row + j] * run->surrogate->scale[j];
            intercept -= run->raw[row + j] * means[j];
        }
        run->raw[row + run->columns] = intercept;
        if (!isfinite(intercept)) return false;
    }
    return true;
}

/* Each pass visits every row once, in a new order. */
static void draw_batch(descent *run, phi_risk_options *options)
{
    const phi_experiment *experiment = run->surrogate->experiment;
    const int64_t rows = experiment->training->rows;
    if (run->drawn == rows) run->drawn = 0;
    options->row_list = run->order + run->drawn;
    options->row_count = phi_min(experiment->options.batch, rows - run->drawn);
    for (const int64_t end = run->drawn + options->row_count; run->drawn < end; run->drawn++) {
        const int64_t other = run->drawn + phi_random_below(&run->random, rows - run->drawn);
        const int64_t row = run->order[other];
        run->order[other] = run->order[run->drawn];
        run->order[run->drawn] = row;
    }
}

/* phi_risk gives the mean over a batch. Scaled by the batch's weight, the gradients of one pass add
 * up to that of P, and a short last batch takes a short step. */
static double batch_weight(const phi_experiment *experiment, const phi_risk_options *batch)
{
    const phi_data *training = experiment->training;
    if (!experiment->weights) return (double)batch->row_count;
    double sum = 0;
    for (int64_t i = 0; i < batch->row_count; i++) sum += experiment->weights[batch->row_list[i]];
    return sum / training->moments.total_weight * (double)training->rows;
}

/* The gradient of P at the query, which make_raw must have put in `raw`. */
static phi_status take_gradient(descent *run, int64_t *rows_read)
{
    const phi_surrogate *surrogate = run->surrogate;
    phi_data *training = surrogate->experiment->training;
    const int64_t d = run->columns;
    phi_risk_options options = phi_risk_options_of(surrogate);
    double of_loss = 1, of_penalty = 1;
    if (run->order) {
        const double full = (double)surrogate->experiment->options.batch;
        draw_batch(run, &options);
        of_loss = batch_weight(surrogate->experiment, &options) / full;
        of_penalty = (double)options.row_count / full;
    }
    *rows_read += run->order ? options.row_count : training->rows;
    const phi_matrix at = phi_dense_f64(run->raw, surrogate->outputs, d + 1);
    const phi_buffer gradient = phi_buffer_f64(run->gradient, surrogate->outputs, d + 1);
    PHI_TRY(phi_risk(training, &options, &at, NULL, &gradient));
    for (int64_t j = 0; j < run->size; j++) run->gradient[j] *= of_loss;
    for (int64_t row = 0; row < run->size; row += d + 1) {
        double *slopes = run->gradient + row;
        for (int64_t j = 0; j < d; j++)
            slopes[j] = (slopes[j] - training->moments.means[j] * slopes[d]) * surrogate->scale[j] +
                        2 * of_penalty * surrogate->fit.penalty * run->query[row + j];
    }
    return PHI_OK;
}

/* Averaged subgradient descent:
 *
 *     q <- q - step / sqrt(t) g(q),    x <- x + 2 / (t + 1) (q - x)
 *
 * x is the average of the q, with weight t on the t-th, so early iterates count little. */
static void subgradient_step(const descent *run, double t)
{
    const double step = run->step / sqrt(t), share = 2 / (t + 1);
    for (int64_t j = 0; j < run->size; j++) {
        run->query[j] -= step * run->gradient[j];
        run->iterate[j] += share * (run->query[j] - run->iterate[j]);
    }
}

/* Nesterov's method:
 *
 *     x' = q - step g(q),    q = x' + (t - 1) / (t + 2) (x' - x)
 *
 * where x is the iterate and q the query. */
static void accelerated_step(const descent *run, double t)
{
    const double momentum = (t - 1) / (t + 2);
    for (int64_t j = 0; j < run->size; j++) {
        const double next = run->query[j] - run->step * run->gradient[j];
        run->query[j] = next + momentum * (next - run->iterate[j]);
        run->iterate[j] = next;
    }
}

static phi_status prepare(const phi_surrogate *surrogate, double step, phi_arena *arena,
                          descent *run)
{
    const phi_experiment *experiment = surrogate->experiment;
    const int64_t rows = experiment->training->rows, d = experiment->training->columns;
    *run = (descent){.surrogate = surrogate,
                     .step = step,
                     .columns = d,
                     .size = surrogate->outputs * (d + 1),
                     .random = phi_random_of(experiment->options.seed, BATCH_STREAM)};
    PHI_TRY(PHI_ARENA_NEW(arena, 4 * run->size, &run->query));
    run->iterate = run->query + run->size;
    run->gradient = run->iterate + run->size;
    run->raw = run->gradient + run->size;
    if (experiment->options.batch == rows) return PHI_OK;
    PHI_TRY(PHI_ARENA_NEW(arena, rows, &run->order));
    for (int64_t i = 0; i < rows; i++) run->order[i] = i;
    return PHI_OK;
}

/* A run that overflows ends there, with *finished false. */
static phi_status descend(const phi_surrogate *surrogate, double step, phi_recording *recording,
                          bool *finished)
{
    const phi_experiment *experiment = surrogate->experiment;
    const double rows = (double)experiment->training->rows;
    descent run;
    PHI_TRY(prepare(surrogate, step, recording->arena, &run));
    *finished = false;
    for (int64_t t = 1, rows_read = 0; !*finished && make_raw(&run, run.query); t++) {
        PHI_TRY(take_gradient(&run, &rows_read));
        (is_smooth(surrogate->fit.loss) ? accelerated_step : subgradient_step)(&run, (double)t);
        const double passes = (double)rows_read / rows;
        const bool last = passes >= (double)experiment->options.passes;
        if (!last && !phi_recording_due(recording, passes)) continue;
        if (!make_raw(&run, run.iterate)) break;
        PHI_TRY(phi_record(recording, passes, run.raw));
        *finished = last;
    }
    return PHI_OK;
}

phi_status phi_run_first_order(const phi_surrogate *surrogate, phi_recording *recording)
{
    bool finished;
    return descend(surrogate, surrogate->step, recording, &finished);
}

/* Score a step size on the training rows; lower is better:
 *
 *     score = sum over k < 6 of log(P(x at passes / 2^k) - min P) / (k + 1)
 *
 * so that a step must be good early in the run as well as at its end. */
static phi_status score_step(const phi_surrogate *surrogate, double step, phi_arena *arena,
                             double *score)
{
    phi_recording recording;
    bool finished;
    *score = INFINITY;
    PHI_TRY(phi_race_stage(surrogate->experiment, "choosing the step", &surrogate->fit.loss));
    PHI_TRY(phi_start_recording(surrogate, arena, &recording));
    PHI_TRY(descend(surrogate, step, &recording, &finished));
    if (!finished) return PHI_OK;
    double sum = 0, passes = (double)surrogate->experiment->options.passes;
    int64_t index = recording.count - 1;
    for (int point = 0; point < SCORED_POINTS; point++) {
        while (index > 1 && phi_recorded(&recording, index)[PHI_ENTRY_PASSES] > passes) index--;
        double excess;
        PHI_TRY(phi_suboptimality(surrogate, phi_recorded(&recording, index) + PHI_ENTRY_ITERATE,
                                  &excess));
        sum += log(excess + 1e-12) / (point + 1);
        passes /= 2;
    }
    if (!isnan(sum)) *score = sum;
    return PHI_OK;
}

typedef struct step_search {
    phi_surrogate *surrogate; /* holds the best step so far */
    double score;
    int trials;
} step_search;

static phi_status try_step(step_search *search, double step, bool *better)
{
    *better = false;
    if (search->trials++ >= MAX_TRIALS) return PHI_OK;
    phi_arena arena = {0};
    double score;
    const phi_status status = score_step(search->surrogate, step, &arena, &score);
    phi_arena_rewind(&arena, NULL);
    /* Between two steps that both overflow, the shorter is nearer to one that does not. */
    *better =
        score < search->score || (search->score == INFINITY && step < search->surrogate->step);
    if (*better) {
        search->surrogate->step = step;
        search->score = score;
    }
    return status;
}

/* Multiply the best step by `factor` for as long as its score improves. */
static phi_status keep_scaling(step_search *search, double factor)
{
    for (bool better = true; better;)
        PHI_TRY(try_step(search, search->surrogate->step * factor, &better));
    return PHI_OK;
}

/* The whole coarse grid is tried, since the score can have a local minimum at steps so short that
 * only the intercept is learnt. */
phi_status phi_choose_step(phi_surrogate *surrogate)
{
    static const double coarse = 4, finer[] = {2, M_SQRT2};
    const phi_data *training = surrogate->experiment->training;
    double curvature = 1 + 2 * surrogate->fit.penalty; /* a rough upper bound */
    for (int64_t j = 0; j < training->columns; j++)
        curvature += pow(training->moments.deviations[j] * surrogate->scale[j], 2);
    const double shortest = 1 / curvature, longest = shortest * pow(coarse, COARSE_STEPS - 1);
    step_search search = {surrogate, INFINITY, 0};
    bool better;
    surrogate->step = shortest;
    for (int i = 0; i < COARSE_STEPS; i++)
        PHI_TRY(try_step(&search, shortest * pow(coarse, i), &better));
    if (surrogate->step == shortest) PHI_TRY(keep_scaling(&search, 1 / coarse));
    if (surrogate->step == longest) PHI_TRY(keep_scaling(&search, coarse));
    for (size_t i = 0; i < sizeof finer / sizeof *finer; i++) {
        PHI_TRY(try_step(&search, surrogate->step * finer[i], &better));
        if (!better) PHI_TRY(try_step(&search, surrogate->step / finer[i], &better));
    }
    return PHI_OK;
}

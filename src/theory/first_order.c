/* The textbook's methods, on phi_risk alone. Like the library's solvers they work on centred and,
 * if asked, standardised columns, which changes the path and not the problem. */
#include "theory/race.h"

#include "core/random.h"

enum { BATCH_STREAM = 0xba7c4, JUDGED_POINTS = 6, COARSE_STEPS = 6, MOST_TRIALS = 40 };

typedef struct descent {
    const phi_entrant *entrant;
    double step;
    int64_t columns;
    double *query;    /* where the gradient is taken */
    double *answer;   /* what the method would return now */
    double *gradient; /* of P */
    double *raw;      /* one of the first two, for the raw columns */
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
    const double *means = run->entrant->course->training->moments.means;
    double intercept = point[run->columns];
    for (int64_t j = 0; j < run->columns; j++) {
        run->raw[j] = point[j] * run->entrant->scale[j];
        intercept -= run->raw[j] * means[j];
    }
    run->raw[run->columns] = intercept;
    return isfinite(intercept);
}

/* Each pass visits every row once, in a new order. */
static void draw_batch(descent *run, phi_risk_options *options)
{
    const phi_course *course = run->entrant->course;
    const int64_t rows = course->training->rows;
    if (run->drawn == rows) run->drawn = 0;
    options->row_list = run->order + run->drawn;
    options->row_count = phi_min(course->options.batch, rows - run->drawn);
    for (const int64_t end = run->drawn + options->row_count; run->drawn < end; run->drawn++) {
        const int64_t other = run->drawn + phi_random_below(&run->random, rows - run->drawn);
        const int64_t row = run->order[other];
        run->order[other] = run->order[run->drawn];
        run->order[run->drawn] = row;
    }
}

/* phi_risk gives a batch's own mean. Weighing that by the batch's rows makes the gradients of a
 * pass add up to those of P, and keeps a last batch of a few rows from taking a whole step. */
static double batch_weight(const phi_course *course, const phi_risk_options *batch)
{
    const phi_data *training = course->training;
    if (!course->weights) return (double)batch->row_count;
    double sum = 0;
    for (int64_t i = 0; i < batch->row_count; i++) sum += course->weights[batch->row_list[i]];
    return sum / training->moments.total_weight * (double)training->rows;
}

/* At `raw`, which is the query. */
static phi_status take_gradient(descent *run, int64_t *rows_read)
{
    const phi_entrant *entrant = run->entrant;
    phi_data *training = entrant->course->training;
    const int64_t d = run->columns;
    phi_risk_options options = phi_risk_options_of(entrant);
    double of_loss = 1, of_penalty = 1;
    if (run->order) {
        const double full = (double)entrant->course->options.batch;
        draw_batch(run, &options);
        of_loss = batch_weight(entrant->course, &options) / full;
        of_penalty = (double)options.row_count / full;
    }
    *rows_read += run->order ? options.row_count : training->rows;
    const phi_matrix at = phi_dense_f64(run->raw, 1, d + 1);
    const phi_buffer gradient = phi_buffer_f64(run->gradient, 1, d + 1);
    PHI_TRY(phi_risk(training, &options, &at, NULL, &gradient));
    for (int64_t j = 0; j <= d; j++) run->gradient[j] *= of_loss;
    for (int64_t j = 0; j < d; j++)
        run->gradient[j] =
            (run->gradient[j] - training->moments.means[j] * run->gradient[d]) * entrant->scale[j] +
            2 * of_penalty * entrant->fit.penalty * run->query[j];
    return PHI_OK;
}

/* Steps of step / sqrt(t). The average weighs iterate t by t, so it forgets the poor start. */
static void subgradient_step(const descent *run, double t)
{
    const double step = run->step / sqrt(t), share = 2 / (t + 1);
    for (int64_t j = 0; j <= run->columns; j++) {
        run->query[j] -= step * run->gradient[j];
        run->answer[j] += share * (run->query[j] - run->answer[j]);
    }
}

/* Nesterov's method. */
static void accelerated_step(const descent *run, double t)
{
    const double momentum = (t - 1) / (t + 2);
    for (int64_t j = 0; j <= run->columns; j++) {
        const double next = run->query[j] - run->step * run->gradient[j];
        run->query[j] = next + momentum * (next - run->answer[j]);
        run->answer[j] = next;
    }
}

static phi_status prepare(const phi_entrant *entrant, double step, phi_arena *arena, descent *run)
{
    const phi_course *course = entrant->course;
    const int64_t rows = course->training->rows, d = course->training->columns;
    *run = (descent){.entrant = entrant,
                     .step = step,
                     .columns = d,
                     .random = phi_random_of(course->options.seed, BATCH_STREAM)};
    PHI_TRY(PHI_ARENA_NEW(arena, 4 * (d + 1), &run->query));
    run->answer = run->query + d + 1;
    run->gradient = run->answer + d + 1;
    run->raw = run->gradient + d + 1;
    if (course->options.batch == rows) return PHI_OK;
    PHI_TRY(PHI_ARENA_NEW(arena, rows, &run->order));
    for (int64_t i = 0; i < rows; i++) run->order[i] = i;
    return PHI_OK;
}

/* A run that overflows ends there, with *finished false. */
static phi_status descend(const phi_entrant *entrant, double step, phi_recording *recording,
                          bool *finished)
{
    const phi_course *course = entrant->course;
    const double rows = (double)course->training->rows;
    descent run;
    PHI_TRY(prepare(entrant, step, recording->arena, &run));
    *finished = false;
    for (int64_t t = 1, rows_read = 0; !*finished && make_raw(&run, run.query); t++) {
        PHI_TRY(take_gradient(&run, &rows_read));
        (is_smooth(entrant->fit.loss) ? accelerated_step : subgradient_step)(&run, (double)t);
        const double passes = (double)rows_read / rows;
        const bool last = passes >= (double)course->options.passes;
        if (!last && !phi_recording_due(recording, passes)) continue;
        if (!make_raw(&run, run.answer)) break;
        PHI_TRY(phi_record(recording, passes, run.raw));
        *finished = last;
    }
    return PHI_OK;
}

phi_status phi_run_first_order(const phi_entrant *entrant, phi_recording *recording)
{
    bool finished;
    return descend(entrant, entrant->step, recording, &finished);
}

/* A sum of the logarithms of the suboptimality at the end of a run and, with falling weights, after
 * a half, a quarter and so on of it: a step must be good early and late. It sees the training rows
 * only. */
static phi_status score_step(const phi_entrant *entrant, double step, phi_arena *arena,
                             double *score)
{
    phi_recording recording;
    bool finished;
    *score = INFINITY;
    PHI_TRY(phi_race_stage(entrant->course, "choosing the step", &entrant->fit.loss));
    PHI_TRY(phi_start_recording(entrant->course, arena, &recording));
    PHI_TRY(descend(entrant, step, &recording, &finished));
    if (!finished) return PHI_OK;
    double sum = 0, passes = (double)entrant->course->options.passes;
    int64_t index = recording.count - 1;
    for (int point = 0; point < JUDGED_POINTS; point++) {
        while (index > 1 && phi_recorded(&recording, index)[PHI_ENTRY_PASSES] > passes) index--;
        double excess;
        PHI_TRY(phi_suboptimality(entrant, phi_recorded(&recording, index) + PHI_ENTRY_ITERATE,
                                  &excess));
        sum += log(excess + 1e-12) / (point + 1);
        passes /= 2;
    }
    if (!isnan(sum)) *score = sum;
    return PHI_OK;
}

typedef struct step_search {
    phi_entrant *entrant; /* holds the best step so far */
    double score;
    int trials;
} step_search;

static phi_status try_step(step_search *search, double step, bool *better)
{
    *better = false;
    if (search->trials++ >= MOST_TRIALS) return PHI_OK;
    phi_arena arena = {0};
    double score;
    const phi_status status = score_step(search->entrant, step, &arena, &score);
    phi_arena_rewind(&arena, NULL);
    /* Between two steps that both overflow, the shorter is nearer to one that does not. */
    *better = score < search->score || (search->score == INFINITY && step < search->entrant->step);
    if (*better) {
        search->entrant->step = step;
        search->score = score;
    }
    return status;
}

/* Go on from the best step by `factor`, for as long as that pays. */
static phi_status walk(step_search *search, double factor)
{
    for (bool better = true; better;)
        PHI_TRY(try_step(search, search->entrant->step * factor, &better));
    return PHI_OK;
}

/* The coarse grid is tried whole, since the score can dip where only the intercept is learnt. */
phi_status phi_choose_step(phi_entrant *entrant)
{
    static const double coarse = 4, finer[] = {2, M_SQRT2};
    const phi_data *training = entrant->course->training;
    double curvature = 1 + 2 * entrant->fit.penalty; /* a rough bound on it, to start from */
    for (int64_t j = 0; j < training->columns; j++)
        curvature += pow(training->moments.deviations[j] * entrant->scale[j], 2);
    const double shortest = 1 / curvature, longest = shortest * pow(coarse, COARSE_STEPS - 1);
    step_search search = {entrant, INFINITY, 0};
    bool better;
    entrant->step = shortest;
    for (int i = 0; i < COARSE_STEPS; i++)
        PHI_TRY(try_step(&search, shortest * pow(coarse, i), &better));
    if (entrant->step == shortest) PHI_TRY(walk(&search, 1 / coarse));
    if (entrant->step == longest) PHI_TRY(walk(&search, coarse));
    for (size_t i = 0; i < sizeof finer / sizeof *finer; i++) {
        PHI_TRY(try_step(&search, entrant->step * finer[i], &better));
        if (!better) PHI_TRY(try_step(&search, entrant->step / finer[i], &better));
    }
    return PHI_OK;
}

/* A race from start to finish, and reading its results. */
#include "theory/race.h"

#include "theory/calibration.h"

#include <math.h>
#include <stdlib.h>

enum { REPEATS = 3, FULL_BATCH_PASSES = 200, MINI_BATCH_PASSES = 10 };

typedef struct race_state {
    phi_experiment experiment;
    phi_surrogate surrogates[PHI_MAX_RACED_LOSSES];
    double *seconds[PHI_MAX_RUNS]; /* for each point of a run's trace, its time in each repeat */
    bool separate_fits[PHI_MAX_RUNS];
    phi_race *race;
} race_state;

phi_status phi_race_stage(const phi_experiment *experiment, const char *stage, const phi_loss *loss)
{
    const phi_race_options *options = &experiment->options;
    if (options->progress &&
        options->progress(stage, loss ? phi_loss_name(*loss) : NULL, options->progress_state))
        return phi_fail(PHI_CANCELLED, "the race was cancelled while %s", stage);
    return PHI_OK;
}

static phi_status check_losses(phi_race_options *options)
{
    const unsigned needed = PHI_LOSS_IS_MARGIN | PHI_LOSS_IS_CONVEX;
    if (!options->losses) return PHI_OK;
    if (options->loss_count < 1) return phi_fail(PHI_ERROR_ARGUMENT, "the list of losses is empty");
    for (int64_t i = 0; i < options->loss_count; i++) {
        const phi_loss loss = options->losses[i];
        double parameter = options->loss_parameter;
        PHI_TRY(phi_loss_resolve(loss, &parameter));
        if ((phi_loss_properties(loss) & needed) != needed)
            return phi_fail(PHI_ERROR_ARGUMENT, "the %s loss is not a convex margin loss",
                            phi_loss_name(loss));
        for (int64_t earlier = 0; earlier < i; earlier++)
            if (options->losses[earlier] == loss)
                return phi_fail(PHI_ERROR_ARGUMENT, "the %s loss is listed twice",
                                phi_loss_name(loss));
    }
    if (options->loss_count <= PHI_MAX_RACED_LOSSES) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "a race takes %d losses at most", PHI_MAX_RACED_LOSSES);
}

static phi_status read_options(phi_experiment *experiment, const phi_race_options *given)
{
    phi_race_options *options = &experiment->options;
    *options = PHI_RACE_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(options, given, "options"));
    PHI_TRY(check_losses(options));
    if (options->mu != PHI_DEFAULT && !(isfinite(options->mu) && options->mu > 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "mu must be finite and above 0, not %g", options->mu);
    if (options->batch < 0 || options->passes < 0 || options->sweep_bytes < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "batch, passes and sweep_bytes cannot be negative");
    if (options->target_error != PHI_DEFAULT)
        PHI_TRY(phi_check_probability(options->target_error, "the target error"));
    PHI_TRY(phi_check_probability(options->target_excess, "the target excess"));
    const phi_criterion criterion = options->criterion;
    if (criterion != PHI_CRITERION_AUTO && criterion != PHI_CRITERION_ERROR &&
        criterion != PHI_CRITERION_BALANCED_ERROR && criterion != PHI_CRITERION_AUC)
        return phi_fail(PHI_ERROR_ARGUMENT, "a race is scored by error, balanced error or AUC");
    if (experiment->context->group.ranks == 1) return PHI_OK;
    return phi_fail(PHI_ERROR_UNSUPPORTED, "a race runs in one process");
}

static void describe_experiment(phi_experiment *experiment, phi_race_info *info)
{
    phi_race_options *options = &experiment->options;
    static const phi_loss for_two[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC};
    static const phi_loss for_more[] = {PHI_LOSS_HINGE, PHI_LOSS_SOFTMAX};
    if (!options->losses) {
        options->losses = experiment->class_count == 2 ? for_two : for_more;
        options->loss_count = 2;
    }
    info->classes = experiment->class_count;
    info->criterion = options->criterion;
    info->rows = experiment->training->rows;
    info->columns = experiment->training->columns;
    info->evaluation_rows = experiment->points.rows;
    info->runs = options->loss_count * PHI_RUNS_PER_LOSS;
    info->batch = options->batch =
        options->batch > 0 ? phi_min(options->batch, info->rows) : info->rows;
    if (options->passes == 0)
        options->passes = options->batch < info->rows ? MINI_BATCH_PASSES : FULL_BATCH_PASSES;
}

static phi_status prepare_loss(race_state *state, int64_t place)
{
    phi_surrogate *surrogate = &state->surrogates[place];
    const phi_loss loss = state->experiment.options.losses[place];
    surrogate->experiment = &state->experiment;
    PHI_TRY(phi_prepare_surrogate(surrogate, loss));
    PHI_TRY(phi_choose_step(surrogate));
    if (surrogate->outputs > 1) state->experiment.options.sweep_bytes = 0;
    phi_race_run *runs = &state->race->runs[place * PHI_RUNS_PER_LOSS];
    runs[1] = (phi_race_run){.size = sizeof *runs,
                             .loss = loss,
                             .mu = surrogate->fit.penalty,
                             .step = NAN,
                             .allowed_excess = NAN};
    PHI_TRY(phi_measure_optimum(surrogate, &runs[1], &state->race->info.bayes_error));
    PHI_TRY(phi_find_influences(surrogate));
    runs[0] = runs[1];
    runs[0].first_order = 1;
    runs[0].method = phi_first_order_name(loss);
    runs[0].step = surrogate->step;
    return PHI_OK;
}

static phi_status time_run(race_state *state, int64_t index, phi_arena *arena,
                           phi_recording *recording)
{
    const phi_surrogate *surrogate = &state->surrogates[index / PHI_RUNS_PER_LOSS];
    phi_race_run *run = &state->race->runs[index];
    double unused; /* a warm-up pass, so that all runs start with the same caches and threads */
    PHI_TRY(phi_race_stage(&state->experiment, "racing", &run->loss));
    PHI_TRY(phi_start_recording(surrogate, arena, recording));
    PHI_TRY(phi_suboptimality(surrogate, phi_recorded(recording, 0) + PHI_ENTRY_ITERATE, &unused));
    recording->started = phi_seconds();
    if (run->first_order) return phi_run_first_order(surrogate, recording);
    phi_solver solver;
    PHI_TRY(phi_run_solver(surrogate, recording, &solver));
    run->method = phi_solver_name(solver);
    return PHI_OK;
}

static phi_status measure_run(race_state *state, int64_t index, const phi_recording *recording)
{
    phi_race *race = state->race;
    phi_race_run *run = &race->runs[index];
    run->points = recording->count;
    state->separate_fits[index] = recording->separate_fits;
    PHI_TRY(PHI_ARENA_NEW(&race->arena, run->points, &race->traces[index]));
    PHI_TRY(PHI_ARENA_NEW(&state->experiment.arena, run->points * REPEATS, &state->seconds[index]));
    return phi_measure_trace(&state->surrogates[index / PHI_RUNS_PER_LOSS], recording, run,
                             race->traces[index]);
}

/* The first repeat gives the trace. The others take the same steps, and give only their times. */
static phi_status repeat_run(race_state *state, int64_t index, int repeat, phi_arena *arena)
{
    phi_recording recording;
    PHI_TRY(time_run(state, index, arena, &recording));
    if (repeat == 0) PHI_TRY(measure_run(state, index, &recording));
    const int64_t points = state->race->runs[index].points;
    for (int64_t i = 0; i < points; i++)
        state->seconds[index][i * REPEATS + repeat] =
            recording.count == points ? phi_recorded(&recording, i)[PHI_ENTRY_SECONDS]
                                      : state->race->traces[index][i].seconds;
    return PHI_OK;
}

/* Each interval between iterates takes its least time, which removes delays caused by other
 * processes. Separate fits have no intervals; none takes longer than one that went further. */
static void keep_least_times(race_state *state, int64_t index)
{
    phi_race_run *run = &state->race->runs[index];
    phi_race_point *trace = state->race->traces[index];
    const bool separate = state->separate_fits[index];
    for (int64_t i = 1; i < run->points; i++) {
        const double *now = state->seconds[index] + i * REPEATS, *before = now - REPEATS;
        double taken[REPEATS];
        for (int k = 0; k < REPEATS; k++) taken[k] = fmax(now[k] - (separate ? 0 : before[k]), 0);
        const double low = fmin(taken[0], taken[1]), high = fmax(taken[0], taken[1]);
        const double least = fmin(low, taken[2]), middle = fmax(low, fmin(high, taken[2]));
        trace[i].seconds = least + (separate ? 0 : trace[i - 1].seconds);
        trace[i].seconds_noise = middle - least + (separate ? 0 : trace[i - 1].seconds_noise);
    }
    for (int64_t i = run->points - 2; i > 0; i--)
        trace[i].seconds = fmin(trace[i].seconds, trace[i + 1].seconds);
    const phi_race_point *last = &trace[run->points - 1];
    run->rows_per_second = last->passes * (double)state->race->info.rows / last->seconds;
}

/* Repeats are interleaved, so that a change in the machine's load affects all runs. */
static phi_status time_runs(race_state *state)
{
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        for (int64_t i = 0; i < state->race->info.runs; i++) {
            phi_arena arena = {0};
            const phi_status status = repeat_run(state, i, repeat, &arena);
            phi_arena_rewind(&arena, NULL);
            PHI_TRY(status);
        }
    }
    for (int64_t i = 0; i < state->race->info.runs; i++) keep_least_times(state, i);
    return PHI_OK;
}

/* One standard error above the worst optimum: with less, a few held-out rows would decide the race.
 * An optimum that beats a constant keeps the target nearer to itself than to the constant. */
static double default_target(const phi_race *race)
{
    double useful = -INFINITY, any = 0;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        const double target = run->score_at_optimum + run->standard_error;
        const double halfway = (run->score_at_optimum + race->info.constant_score) / 2;
        if (run->beats_constant) useful = fmax(useful, fmin(target, halfway));
        any = fmax(any, target);
    }
    return useful >= 0 ? useful : fmin(fmax(any, race->info.constant_score), 1);
}

static void set_target(const phi_race_options *options, phi_race *race)
{
    phi_race_info *info = &race->info;
    if (options->target_error != PHI_DEFAULT) {
        info->target_error = options->target_error;
        info->target_excess = info->target_error - info->bayes_error;
    } else if (!isnan(info->bayes_error)) {
        info->target_excess = options->target_excess;
        info->target_error = fmin(info->bayes_error + info->target_excess, 1);
    } else {
        info->target_error = default_target(race);
        info->target_excess = NAN;
    }
}

static phi_status run_race(race_state *state, phi_data *data, phi_data *held_out,
                           const phi_race_options *options)
{
    phi_experiment *experiment = &state->experiment;
    phi_race *race = state->race;
    PHI_TRY(read_options(experiment, options));
    PHI_TRY(phi_race_stage(experiment, "preparing the rows", NULL));
    PHI_TRY(data ? phi_split_race_data(experiment, data, held_out)
                 : phi_generate_race_data(experiment));
    describe_experiment(experiment, &race->info);
    for (int64_t i = 0; i < experiment->options.loss_count; i++) PHI_TRY(prepare_loss(state, i));
    PHI_TRY(phi_compare_accuracy(state->surrogates, race));
    PHI_TRY(time_runs(state));
    set_target(&experiment->options, race);
    for (int64_t i = 0; race->info.target_excess >= 0 && i < race->info.runs; i++)
        PHI_TRY(phi_psi(state->surrogates[i / PHI_RUNS_PER_LOSS].calibration,
                        race->info.target_excess, &race->runs[i].allowed_excess));
    phi_rank_runs(race);
    return phi_sweep_throughput(experiment, race);
}

static phi_status create(phi_context *context, phi_data *data, phi_data *held_out,
                         const phi_race_options *options, phi_race **race)
{
    race_state state = {.experiment.context = context, .race = calloc(1, sizeof **race)};
    if (!state.race) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a race");
    state.race->info = PHI_RACE_INFO_INIT;
    const phi_status status = run_race(&state, data, held_out, options);
    for (int i = 0; i < PHI_MAX_RACED_LOSSES; i++) phi_surrogate_free(&state.surrogates[i]);
    phi_experiment_free(&state.experiment);
    if (status == PHI_OK)
        *race = state.race;
    else
        phi_race_free(state.race);
    return status;
}

phi_status phi_race_generated(phi_context *context, const phi_race_options *options,
                              phi_race **race)
{
    PHI_REQUIRE(race);
    *race = NULL;
    PHI_REQUIRE(context);
    return create(context, NULL, NULL, options, race);
}

phi_status phi_race_on(phi_data *data, phi_data *held_out, const phi_race_options *options,
                       phi_race **race)
{
    PHI_REQUIRE(race);
    *race = NULL;
    PHI_REQUIRE(data);
    return create(data->context, data, held_out, options, race);
}

void phi_race_free(phi_race *race)
{
    if (race) phi_arena_rewind(&race->arena, NULL);
    free(race);
}

static phi_status check_index(int64_t index, int64_t count, const char *noun)
{
    if (index >= 0 && index < count) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "there is no %s %lld (from 0) among %lld", noun,
                    (long long)index, (long long)count);
}

phi_status phi_race_describe(const phi_race *race, phi_race_info *info)
{
    PHI_REQUIRE(race);
    return phi_write_struct(info, &race->info, "info");
}

phi_status phi_race_run_at(const phi_race *race, int64_t index, phi_race_run *run)
{
    PHI_REQUIRE(race);
    PHI_TRY(check_index(index, race->info.runs, "run"));
    return phi_write_struct(run, &race->runs[index], "run");
}

phi_status phi_race_point_at(const phi_race *race, int64_t run, int64_t index,
                             phi_race_point *point)
{
    PHI_REQUIRE(race);
    PHI_TRY(check_index(run, race->info.runs, "run"));
    PHI_TRY(check_index(index, race->runs[run].points, "point"));
    return phi_write_struct(point, &race->traces[run][index], "point");
}

phi_status phi_race_timing_at(const phi_race *race, int64_t index, phi_race_timing *timing)
{
    PHI_REQUIRE(race);
    PHI_TRY(check_index(index, race->info.timings, "timing"));
    return phi_write_struct(timing, &race->timings[index], "timing");
}

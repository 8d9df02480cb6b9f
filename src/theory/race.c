/* A race from start to finish, and reading its results. */
#include "theory/race.h"

#include "theory/calibration.h"

#include <math.h>
#include <stdlib.h>

enum { REPEATS = 3, FULL_BATCH_PASSES = 200, MINI_BATCH_PASSES = 10 };

typedef struct meeting {
    phi_course course;
    phi_entrant entrants[PHI_MOST_RACED_LOSSES];
    phi_recording recordings[PHI_MOST_RUNS];
    phi_race *race;
} meeting;

phi_status phi_race_stage(const phi_course *course, const char *stage, const phi_loss *loss)
{
    const phi_race_options *options = &course->options;
    if (options->progress &&
        options->progress(stage, loss ? phi_loss_name(*loss) : NULL, options->progress_state))
        return phi_fail(PHI_CANCELLED, "the race was cancelled while %s", stage);
    return PHI_OK;
}

static phi_status check_losses(phi_race_options *options)
{
    static const phi_loss usual[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC};
    const unsigned needed = PHI_LOSS_IS_MARGIN | PHI_LOSS_IS_CONVEX;
    if (!options->losses) {
        options->losses = usual;
        options->loss_count = 2;
    }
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
    if (options->loss_count <= PHI_MOST_RACED_LOSSES) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "a race takes %d losses at most", PHI_MOST_RACED_LOSSES);
}

static phi_status read_options(phi_course *course, const phi_race_options *given)
{
    phi_race_options *options = &course->options;
    *options = PHI_RACE_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(options, given, "options"));
    PHI_TRY(check_losses(options));
    if (options->mu != PHI_DEFAULT && !(isfinite(options->mu) && options->mu > 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "mu must be finite and above 0, not %g", options->mu);
    if (options->batch < 0 || options->passes < 0 || options->sweep_bytes < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "batch, passes and sweep_bytes cannot be negative");
    if (options->target_error != PHI_DEFAULT)
        PHI_TRY(phi_check_share(options->target_error, "the target error"));
    PHI_TRY(phi_check_share(options->target_excess, "the target excess"));
    if (course->context->group.ranks == 1) return PHI_OK;
    return phi_fail(PHI_ERROR_UNSUPPORTED, "a race runs in one process");
}

static void describe_course(phi_course *course, phi_race_info *info)
{
    phi_race_options *options = &course->options;
    info->rows = course->training->rows;
    info->columns = course->training->columns;
    info->evaluation_rows = course->held_out ? course->held_out->rows : course->points.rows;
    info->runs = options->loss_count * PHI_RUNS_A_LOSS;
    info->batch = options->batch =
        options->batch > 0 ? phi_min(options->batch, info->rows) : info->rows;
    if (options->passes == 0)
        options->passes = options->batch < info->rows ? MINI_BATCH_PASSES : FULL_BATCH_PASSES;
}

static phi_status prepare_loss(meeting *event, int64_t place)
{
    phi_entrant *entrant = &event->entrants[place];
    const phi_loss loss = event->course.options.losses[place];
    entrant->course = &event->course;
    PHI_TRY(phi_enter_loss(entrant, loss));
    PHI_TRY(phi_choose_step(entrant));
    phi_race_run *runs = &event->race->runs[place * PHI_RUNS_A_LOSS];
    runs[1] =
        (phi_race_run){.size = sizeof *runs, .loss = loss, .mu = entrant->fit.penalty, .step = NAN};
    PHI_TRY(phi_measure_optimum(entrant, &runs[1], &event->race->info.bayes_error));
    runs[0] = runs[1];
    runs[0].first_order = 1;
    runs[0].method = phi_first_order_name(loss);
    runs[0].step = entrant->step;
    return PHI_OK;
}

/* Every repeat takes the same steps, so each stretch between two iterates keeps its least time. An
 * interruption then counts only if it hits that stretch every time. */
static void keep_least_times(const phi_recording *kept, const phi_recording *repeat)
{
    double kept_before = 0, total = 0;
    for (int64_t i = 1; repeat->count == kept->count && i < kept->count; i++) {
        double *seconds = &phi_recorded(kept, i)[PHI_ENTRY_SECONDS];
        total += fmin(*seconds - kept_before, phi_recorded(repeat, i)[PHI_ENTRY_SECONDS] -
                                                  phi_recorded(repeat, i - 1)[PHI_ENTRY_SECONDS]);
        kept_before = *seconds;
        *seconds = total;
    }
}

static phi_status time_run(meeting *event, int64_t index, phi_arena *arena,
                           phi_recording *recording)
{
    const phi_entrant *entrant = &event->entrants[index / PHI_RUNS_A_LOSS];
    phi_race_run *run = &event->race->runs[index];
    double unused; /* every run starts with the rows, and the threads, as a pass leaves them */
    PHI_TRY(phi_race_stage(&event->course, "racing", &run->loss));
    PHI_TRY(phi_start_recording(&event->course, arena, recording));
    PHI_TRY(phi_suboptimality(entrant, phi_recorded(recording, 0) + PHI_ENTRY_ITERATE, &unused));
    recording->started = phi_seconds();
    if (run->first_order) return phi_run_first_order(entrant, recording);
    phi_solver solver;
    PHI_TRY(phi_run_solver(entrant, recording, &solver));
    run->method = phi_solver_name(solver);
    return PHI_OK;
}

/* The runs take turns, so that a slow moment of the machine does not fall on one alone. */
static phi_status time_runs(meeting *event)
{
    phi_arena *arena = &event->course.arena;
    for (int64_t i = 0; i < event->race->info.runs; i++)
        PHI_TRY(time_run(event, i, arena, &event->recordings[i]));
    for (int repeat = 1; repeat < REPEATS; repeat++) {
        for (int64_t i = 0; i < event->race->info.runs; i++) {
            const phi_arena_block *mark = arena->newest;
            phi_recording again;
            PHI_TRY(time_run(event, i, arena, &again));
            keep_least_times(&event->recordings[i], &again);
            phi_arena_rewind(arena, mark);
        }
    }
    return PHI_OK;
}

static phi_status measure_run(meeting *event, int64_t index)
{
    phi_race *race = event->race;
    phi_race_run *run = &race->runs[index];
    run->points = event->recordings[index].count;
    PHI_TRY(PHI_ARENA_NEW(&race->arena, run->points, &race->traces[index]));
    PHI_TRY(phi_measure_trace(&event->entrants[index / PHI_RUNS_A_LOSS], &event->recordings[index],
                              run, race->traces[index]));
    const phi_race_point *last = &race->traces[index][run->points - 1];
    run->rows_per_second = last->passes * (double)race->info.rows / last->seconds;
    return PHI_OK;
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
        double worst = 0;
        for (int64_t i = 0; i < info->runs; i++)
            worst = fmax(worst, race->runs[i].error_at_optimum);
        /* Any closer, and a few held-out rows would decide the race. */
        info->target_error = worst + sqrt(worst * (1 - worst) / (double)info->evaluation_rows);
        info->target_excess = NAN;
    }
}

static phi_status hold(meeting *event, phi_data *data, phi_data *held_out,
                       const phi_race_options *options)
{
    phi_course *course = &event->course;
    phi_race *race = event->race;
    PHI_TRY(read_options(course, options));
    PHI_TRY(phi_race_stage(course, "preparing the rows", NULL));
    PHI_TRY(data ? phi_split_course(course, data, held_out) : phi_generate_course(course));
    describe_course(course, &race->info);
    for (int64_t i = 0; i < course->options.loss_count; i++) PHI_TRY(prepare_loss(event, i));
    PHI_TRY(time_runs(event));
    for (int64_t i = 0; i < race->info.runs; i++) PHI_TRY(measure_run(event, i));
    set_target(&course->options, race);
    for (int64_t i = 0; race->info.target_excess >= 0 && i < race->info.runs; i++)
        PHI_TRY(phi_psi(event->entrants[i / PHI_RUNS_A_LOSS].calibration, race->info.target_excess,
                        &race->allowances[i]));
    phi_judge_race(race);
    return phi_sweep_throughput(course, race);
}

static phi_status create(phi_context *context, phi_data *data, phi_data *held_out,
                         const phi_race_options *options, phi_race **race)
{
    meeting event = {.course.context = context, .race = calloc(1, sizeof **race)};
    if (!event.race) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a race");
    event.race->info = PHI_RACE_INFO_INIT;
    const phi_status status = hold(&event, data, held_out, options);
    for (int i = 0; i < PHI_MOST_RACED_LOSSES; i++) phi_entrant_free(&event.entrants[i]);
    phi_course_free(&event.course);
    if (status == PHI_OK)
        *race = event.race;
    else
        phi_race_free(event.race);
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

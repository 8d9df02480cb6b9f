/* Ranks the runs by their time to reach the target error, and by their time to a bound that
 * guarantees it, and writes the result as one sentence. */
#include "theory/race.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

/* Times within this factor tie, since timings are noisy and traces skip iterates. */
static const double tie_factor = 1.15;

typedef enum goal { REACH, GUARANTEE } goal;

static double seconds_to(const phi_race_run *run, goal wanted)
{
    return wanted == REACH ? run->seconds_to_target : run->seconds_to_guarantee;
}

static double passes_to(const phi_race_run *run, goal wanted)
{
    return wanted == REACH ? run->passes_to_target : run->passes_to_guarantee;
}

static bool meets(const phi_race_info *info, goal wanted, double error, double bound)
{
    return wanted == REACH ? error <= info->target_error : bound <= info->target_excess;
}

/* The time of the first iterate from which the goal holds to the end of the run. */
static void find_time_to_goal(const phi_race *race, int64_t index, goal wanted, double *seconds,
                              double *passes)
{
    *seconds = *passes = INFINITY;
    for (int64_t i = race->runs[index].points - 1; i >= 0; i--) {
        const phi_race_point *point = &race->traces[index][i];
        if (!meets(&race->info, wanted, point->error, point->bound)) break;
        *seconds = point->seconds;
        *passes = point->passes;
    }
}

/* The fastest run. With `first`, the fastest of another loss or, if there is one loss, its other
 * run. */
static const phi_race_run *fastest(const phi_race *race, goal wanted, const phi_race_run *first)
{
    const bool one_loss = race->info.runs == PHI_RUNS_PER_LOSS;
    const phi_race_run *best = NULL;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        if (first && (one_loss ? run == first : run->loss == first->loss)) continue;
        if (!best || seconds_to(run, wanted) < seconds_to(best, wanted)) best = run;
    }
    return best;
}

__attribute__((format(printf, 2, 3))) static void append(phi_race *race, const char *format, ...)
{
    const size_t used = strlen(race->verdict);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(race->verdict + used, sizeof race->verdict - used, format, arguments);
    va_end(arguments);
}

static void append_run(phi_race *race, const phi_race_run *run, goal wanted)
{
    const double seconds = seconds_to(run, wanted);
    append(race, "%s with %s (", phi_loss_name(run->loss), run->method);
    append(race, seconds < 0.9995 ? "%.3g ms)" : "%.4g s)",
           seconds < 0.9995 ? 1e3 * seconds : seconds);
}

static void explain_win(phi_race *race, const phi_race_run *winner, const phi_race_run *second,
                        goal wanted)
{
    const double passes = passes_to(winner, wanted), second_passes = passes_to(second, wanted);
    const double cheaper =
        (seconds_to(second, wanted) / second_passes) / (seconds_to(winner, wanted) / passes);
    const bool fewer = passes < second_passes;
    append(race, ", because ");
    if (fewer) append(race, "it needed fewer passes (%.4g against %.4g)", passes, second_passes);
    if (!fewer || cheaper > tie_factor)
        append(race, "%sits passes were %.3g times as fast", fewer ? " and " : "", cheaper);
    const double allowed = race->allowed_excess[winner - race->runs];
    const double second_allowed = race->allowed_excess[second - race->runs];
    if (wanted == GUARANTEE && allowed != second_allowed)
        append(race, ", %s an excess risk of %.2g against %.2g",
               allowed > second_allowed ? "with a bound that allows" : "although its bound needs",
               allowed, second_allowed);
}

static bool optimum_meets(const phi_race *race, const phi_race_run *run, goal wanted)
{
    return meets(&race->info, wanted, run->error_at_optimum, run->bound_at_optimum);
}

/* Say whether the runs that missed the goal would meet it at their optimum. The loss of `except` is
 * left out. */
static void explain_miss(phi_race *race, const phi_race_run *except, goal wanted)
{
    const bool one_loss = race->info.runs == PHI_RUNS_PER_LOSS;
    const phi_race_run *nearest = NULL;
    double least = INFINITY;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        if (except && !one_loss && run->loss == except->loss) continue;
        const double figure = wanted == REACH ? run->error_at_optimum : run->bound_at_optimum;
        if (!nearest || figure < least) {
            nearest = run;
            least = figure;
        }
    }
    if (!nearest) return;
    const char *loss = phi_loss_name(nearest->loss);
    if (optimum_meets(race, nearest, wanted)) {
        append(race, ", because %s stopped short of an optimum that meets it",
               one_loss && except ? "the other method" : loss);
    } else if (wanted == REACH) {
        append(race, ", because even at its optimum %s has an error of %.4g, above %.4g", loss,
               least, race->info.target_error);
    } else {
        append(race, ", because even at its optimum %s error leaves %s a bound of %.3g, above %.3g",
               nearest->approximation > nearest->estimation ? "approximation" : "estimation", loss,
               least, race->info.target_excess);
    }
}

/* Returns the winner. */
static int64_t rank_by(phi_race *race, goal wanted)
{
    const phi_race_run *first = fastest(race, wanted, NULL), *second = fastest(race, wanted, first);
    const double seconds = seconds_to(first, wanted), second_seconds = seconds_to(second, wanted);
    append(race, wanted == REACH ? "The target was " : "; it was ");
    const char *done = wanted == REACH ? "reached" : "guaranteed",
               *by = wanted == REACH ? "by" : "for";
    if (isinf(seconds)) {
        append(race, "%s %s no run", done, by);
        explain_miss(race, NULL, wanted);
    } else if (second_seconds == 0) {
        append(race, "%s before the first step, so nothing won", done);
    } else if (isinf(second_seconds)) {
        append(race, "%s %s one %s only, ", done, by,
               race->info.runs > PHI_RUNS_PER_LOSS ? "loss" : "run");
        append_run(race, first, wanted);
        explain_miss(race, first, wanted);
    } else {
        const bool tied = second_seconds < tie_factor * seconds;
        append(race, "%s %s %s ", done, tied ? "in a tie" : "first", by);
        append_run(race, first, wanted);
        append(race, tied ? " and " : ", ahead of ");
        append_run(race, second, wanted);
        if (!tied && seconds == 0) append(race, ", because it held before the first step");
        if (!tied && seconds > 0) explain_win(race, first, second, wanted);
    }
    const bool won =
        isfinite(seconds) && second_seconds > 0 && second_seconds >= tie_factor * seconds;
    return won ? first - race->runs : PHI_NO_WINNER;
}

void phi_rank_runs(phi_race *race)
{
    for (int64_t i = 0; i < race->info.runs; i++) {
        phi_race_run *run = &race->runs[i];
        find_time_to_goal(race, i, REACH, &run->seconds_to_target, &run->passes_to_target);
        find_time_to_goal(race, i, GUARANTEE, &run->seconds_to_guarantee,
                          &run->passes_to_guarantee);
    }
    race->verdict[0] = '\0';
    race->info.verdict = race->verdict;
    race->info.winner = race->info.guarantee_winner = PHI_NO_WINNER;
    if (race->info.target_excess < 0) {
        append(race,
               "The target was reached by no run, because it is below the Bayes error of %.4g.",
               race->info.bayes_error);
        return;
    }
    race->info.winner = rank_by(race, REACH);
    if (isnan(race->info.bayes_error))
        append(race, "; no bound is claimed, as the Bayes risk of these rows is unknown");
    else
        race->info.guarantee_winner = rank_by(race, GUARANTEE);
    append(race, ".");
}

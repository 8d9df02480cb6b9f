/* Who won: the time each run took to each goal, and one sentence that says only what they show. */
#include "theory/race.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

/* Figures within this factor of each other tie: clocks wander, and traces skip iterates. */
static const double tie = 1.15;

typedef enum goal { REACH, GUARANTEE } goal;

static double seconds_to(const phi_race_run *run, goal aim)
{
    return aim == REACH ? run->seconds_to_target : run->seconds_to_guarantee;
}

static double passes_to(const phi_race_run *run, goal aim)
{
    return aim == REACH ? run->passes_to_target : run->passes_to_guarantee;
}

static bool meets(const phi_race_info *info, goal aim, double error, double bound)
{
    return aim == REACH ? error <= info->target_error : bound <= info->target_excess;
}

/* A lucky iterate does not count: the goal must hold from there to the end of the run. */
static void find_arrival(const phi_race *race, int64_t index, goal aim, double *seconds,
                         double *passes)
{
    *seconds = *passes = INFINITY;
    for (int64_t i = race->runs[index].points - 1; i >= 0; i--) {
        const phi_race_point *point = &race->traces[index][i];
        if (!meets(&race->info, aim, point->error, point->bound)) break;
        *seconds = point->seconds;
        *passes = point->passes;
    }
}

/* The fastest run, among those that are a rival of `leader` if that is given. */
static const phi_race_run *fastest(const phi_race *race, goal aim, const phi_race_run *leader)
{
    const bool lone_loss = race->info.runs == PHI_RUNS_A_LOSS;
    const phi_race_run *best = NULL;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        if (leader && (lone_loss ? run == leader : run->loss == leader->loss)) continue;
        if (!best || seconds_to(run, aim) < seconds_to(best, aim)) best = run;
    }
    return best;
}

__attribute__((format(printf, 2, 3))) static void say(phi_race *race, const char *format, ...)
{
    const size_t used = strlen(race->verdict);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(race->verdict + used, sizeof race->verdict - used, format, arguments);
    va_end(arguments);
}

static void say_run(phi_race *race, const phi_race_run *run, goal aim)
{
    const double seconds = seconds_to(run, aim);
    say(race, "%s with %s (", phi_loss_name(run->loss), run->method);
    say(race, seconds < 0.9995 ? "%.3g ms)" : "%.4g s)",
        seconds < 0.9995 ? 1e3 * seconds : seconds);
}

static void say_why_faster(phi_race *race, const phi_race_run *winner, const phi_race_run *rival,
                           goal aim)
{
    const double passes = passes_to(winner, aim), rival_passes = passes_to(rival, aim);
    const double cheaper =
        (seconds_to(rival, aim) / rival_passes) / (seconds_to(winner, aim) / passes);
    const bool fewer = passes < rival_passes;
    say(race, ", because ");
    if (fewer) say(race, "it needed fewer passes (%.4g against %.4g)", passes, rival_passes);
    if (!fewer || cheaper > tie)
        say(race, "%sits passes were %.3g times as fast", fewer ? " and " : "", cheaper);
    const double allowed = race->allowances[winner - race->runs];
    const double rival_allowed = race->allowances[rival - race->runs];
    if (aim == GUARANTEE && allowed != rival_allowed)
        say(race, ", %s an excess risk of %.2g against %.2g",
            allowed > rival_allowed ? "with a bound that allows" : "although its bound needs",
            allowed, rival_allowed);
}

static bool optimum_meets(const phi_race *race, const phi_race_run *run, goal aim)
{
    return meets(&race->info, aim, run->error_at_optimum, run->bound_at_optimum);
}

/* Of the runs that never arrived, those of `except` aside: whether more passes would have done. */
static void say_why_missed(phi_race *race, const phi_race_run *except, goal aim)
{
    const bool lone_loss = race->info.runs == PHI_RUNS_A_LOSS;
    const phi_race_run *nearest = NULL;
    double least = INFINITY;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        if (except && !lone_loss && run->loss == except->loss) continue;
        const double figure = aim == REACH ? run->error_at_optimum : run->bound_at_optimum;
        if (!nearest || figure < least) {
            nearest = run;
            least = figure;
        }
    }
    if (!nearest) return;
    const char *loss = phi_loss_name(nearest->loss);
    if (optimum_meets(race, nearest, aim)) {
        say(race, ", because %s stopped short of an optimum that meets it",
            lone_loss && except ? "the other method" : loss);
    } else if (aim == REACH) {
        say(race, ", because even at its optimum %s has an error of %.4g, above %.4g", loss, least,
            race->info.target_error);
    } else {
        say(race, ", because even at its optimum %s error leaves %s a bound of %.3g, above %.3g",
            nearest->approximation > nearest->estimation ? "approximation" : "estimation", loss,
            least, race->info.target_excess);
    }
}

/* Returns the winner. */
static int64_t judge(phi_race *race, goal aim)
{
    const phi_race_run *leader = fastest(race, aim, NULL), *rival = fastest(race, aim, leader);
    const double seconds = seconds_to(leader, aim), rival_seconds = seconds_to(rival, aim);
    say(race, aim == REACH ? "The target was " : "; it was ");
    const char *done = aim == REACH ? "reached" : "guaranteed", *by = aim == REACH ? "by" : "for";
    if (isinf(seconds)) {
        say(race, "%s %s no run", done, by);
        say_why_missed(race, NULL, aim);
    } else if (rival_seconds == 0) {
        say(race, "%s before the first step, so nothing won", done);
    } else if (isinf(rival_seconds)) {
        say(race, "%s %s one %s only, ", done, by,
            race->info.runs > PHI_RUNS_A_LOSS ? "loss" : "run");
        say_run(race, leader, aim);
        say_why_missed(race, leader, aim);
    } else {
        const bool tied = rival_seconds < tie * seconds;
        say(race, "%s %s %s ", done, tied ? "in a tie" : "first", by);
        say_run(race, leader, aim);
        say(race, tied ? " and " : ", ahead of ");
        say_run(race, rival, aim);
        if (!tied && seconds == 0) say(race, ", because it held before the first step");
        if (!tied && seconds > 0) say_why_faster(race, leader, rival, aim);
    }
    const bool won = isfinite(seconds) && rival_seconds > 0 && rival_seconds >= tie * seconds;
    return won ? leader - race->runs : PHI_NO_WINNER;
}

void phi_judge_race(phi_race *race)
{
    for (int64_t i = 0; i < race->info.runs; i++) {
        phi_race_run *run = &race->runs[i];
        find_arrival(race, i, REACH, &run->seconds_to_target, &run->passes_to_target);
        find_arrival(race, i, GUARANTEE, &run->seconds_to_guarantee, &run->passes_to_guarantee);
    }
    race->verdict[0] = '\0';
    race->info.verdict = race->verdict;
    race->info.winner = race->info.guarantee_winner = PHI_NO_WINNER;
    if (race->info.target_excess < 0) {
        say(race, "The target was reached by no run, because it is below the Bayes error of %.4g.",
            race->info.bayes_error);
        return;
    }
    race->info.winner = judge(race, REACH);
    if (isnan(race->info.bayes_error))
        say(race, "; no bound is claimed, as the Bayes risk of these rows is unknown");
    else
        race->info.guarantee_winner = judge(race, GUARANTEE);
    say(race, ".");
}

/* Ranks the runs by their time to reach the target error, and by their time to a bound that
 * guarantees it. Writes the verdicts on speed and on accuracy. */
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

static bool meets(const phi_race_info *info, goal wanted, double score, double bound)
{
    return wanted == REACH ? score <= info->target_error : bound <= info->target_excess;
}

static bool optimum_meets(const phi_race *race, const phi_race_run *run, goal wanted)
{
    return meets(&race->info, wanted, run->score_at_optimum, run->bound_at_optimum);
}

/* The time of the first iterate from which the goal holds to the end of the run. On the caller's
 * rows it must hold at the optimum too, since that is the model that a fit would give them. */
static void find_time_to_goal(const phi_race *race, int64_t index, goal wanted, double *seconds,
                              double *passes)
{
    *seconds = *passes = INFINITY;
    if (isnan(race->info.bayes_error) && !optimum_meets(race, &race->runs[index], wanted)) return;
    for (int64_t i = race->runs[index].points - 1; i >= 0; i--) {
        const phi_race_point *point = &race->traces[index][i];
        if (!meets(&race->info, wanted, point->score, point->bound)) break;
        *seconds = point->seconds;
        *passes = point->passes;
    }
}

static double noise_at_goal(const phi_race *race, const phi_race_run *run, goal wanted)
{
    const phi_race_point *point = race->traces[run - race->runs];
    while (point->seconds < seconds_to(run, wanted)) point++;
    return point->seconds_noise;
}

/* Both must reach the goal. */
static bool times_tie(const phi_race *race, const phi_race_run *first, const phi_race_run *second,
                      goal wanted)
{
    const double seconds = seconds_to(first, wanted), second_seconds = seconds_to(second, wanted);
    const double noise =
        fmax(noise_at_goal(race, first, wanted), noise_at_goal(race, second, wanted));
    return second_seconds < tie_factor * seconds || second_seconds - seconds <= noise;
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

/* "12.3%", or for AUC a number with four decimals. */
static void append_amount(phi_race *race, double amount)
{
    const bool auc = race->info.criterion == PHI_CRITERION_AUC;
    append(race, auc ? "%.4f" : "%.2f%%", auc ? amount : 100 * amount);
}

static void append_score(phi_race *race, const char *before, double score, bool named)
{
    const phi_criterion criterion = race->info.criterion;
    const char *name = criterion == PHI_CRITERION_AUC              ? "an AUC of "
                       : criterion == PHI_CRITERION_BALANCED_ERROR ? "a balanced error of "
                                                                   : "an error of ";
    append(race, "%s%s", before, named ? name : "");
    append_amount(race, criterion == PHI_CRITERION_AUC ? 1 - score : score);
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
    const double allowed = winner->allowed_excess;
    const double second_allowed = second->allowed_excess;
    if (wanted == GUARANTEE && allowed != second_allowed)
        append(race, ", %s an excess risk of %.2g against %.2g",
               allowed > second_allowed ? "with a bound that allows" : "although its bound needs",
               allowed, second_allowed);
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
        const double figure = wanted == REACH ? run->score_at_optimum : run->bound_at_optimum;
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
        append(race, ", because even at its optimum %s", loss);
        append_score(race, " has ", least, true);
        append_score(race, ", short of ", race->info.target_error, false);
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
    bool won = false;
    if (isinf(seconds)) {
        append(race, "%s %s no run", done, by);
        explain_miss(race, NULL, wanted);
    } else if (second_seconds == 0) {
        append(race, "%s before the first step, so nothing won", done);
    } else if (wanted == REACH && race->info.constant_score <= race->info.target_error) {
        append(race, "one that a constant model meets, so nothing won");
    } else if (isinf(second_seconds)) {
        won = true;
        append(race, "%s %s one %s only, ", done, by,
               race->info.runs > PHI_RUNS_PER_LOSS ? "loss" : "run");
        append_run(race, first, wanted);
        explain_miss(race, first, wanted);
    } else {
        const bool tied = times_tie(race, first, second, wanted);
        won = !tied;
        append(race, "%s %s %s ", done, tied ? "in a tie" : "first", by);
        append_run(race, first, wanted);
        append(race, tied ? " and " : ", ahead of ");
        append_run(race, second, wanted);
        if (tied && second_seconds >= tie_factor * seconds)
            append(race, ", within the timer's noise");
        if (!tied && seconds == 0) append(race, ", because it held before the first step");
        if (!tied && seconds > 0) explain_win(race, first, second, wanted);
    }
    return won ? first - race->runs : PHI_NO_WINNER;
}

static void judge_speed(phi_race *race)
{
    race->info.winner = race->info.guarantee_winner = PHI_NO_WINNER;
    if (race->info.target_excess < 0) {
        append_score(race,
                     "The target was reached by no run, because it is below the Bayes error of ",
                     race->info.bayes_error, false);
    } else {
        race->info.winner = rank_by(race, REACH);
        if (isnan(race->info.bayes_error))
            append(race, "; no bound is claimed, as the Bayes risk of these rows is unknown");
        else
            race->info.guarantee_winner = rank_by(race, GUARANTEE);
    }
    append(race, ".");
}

int64_t phi_most_accurate(const phi_race *race, int64_t except)
{
    int64_t best = PHI_NO_WINNER;
    for (int64_t i = PHI_RUNS_PER_LOSS - 1; i < race->info.runs; i += PHI_RUNS_PER_LOSS)
        if (i != except && (best == PHI_NO_WINNER ||
                            race->runs[i].score_at_optimum < race->runs[best].score_at_optimum))
            best = i;
    return best;
}

static bool only_matches_constant(const phi_race_run *run)
{
    return !run->beats_constant;
}

static bool predicts_one_class(const phi_race_run *run)
{
    return run->predicts_one_class;
}

/* `before`, then "hinge and logistic"; nothing if no loss passes the test. Returns how many do. */
static int append_losses(phi_race *race, const char *before, bool (*test)(const phi_race_run *))
{
    int count = 0, listed = 0;
    for (int64_t i = 0; i < race->info.runs; i += PHI_RUNS_PER_LOSS) count += test(&race->runs[i]);
    for (int64_t i = 0; i < race->info.runs; i += PHI_RUNS_PER_LOSS) {
        if (!test(&race->runs[i])) continue;
        append(race, "%s%s",
               listed == 0          ? before
               : listed + 1 < count ? ", "
                                    : " and ",
               phi_loss_name(race->runs[i].loss));
        listed++;
    }
    return count;
}

static void compare_with_constant(phi_race *race)
{
    append_score(race, " A constant model has ", race->info.constant_score, true);
    int count = append_losses(race, ", and ", only_matches_constant);
    append(race, "%s.",
           count == 0   ? ""
           : count == 1 ? " does no better, within the standard error"
                        : " do no better, within the standard error");
    count = append_losses(race, " On the held-out rows ", predicts_one_class);
    if (count > 0)
        append(race,
               " predict%s one class only, and so at best match%s the constant's error of %.2f%%.",
               count == 1 ? "s" : "", count == 1 ? "es" : "", 100 * race->info.constant_error);
}

static void judge_accuracy(phi_race *race)
{
    const int64_t best = phi_most_accurate(race, PHI_NO_WINNER),
                  second = phi_most_accurate(race, best);
    const char *name = phi_loss_name(race->runs[best].loss);
    if (second == PHI_NO_WINNER) {
        append(race, "At its optimum %s", name);
        append_score(race, " has ", race->runs[best].score_at_optimum, true);
    } else {
        const bool tied = race->info.accuracy_winner == PHI_NO_WINNER;
        append(race,
               tied ? "At their optima %s and %s tie in accuracy"
                    : "At their optima %s is more accurate than %s",
               name, phi_loss_name(race->runs[second].loss));
        append_score(race, ", with ", race->runs[best].score_at_optimum, true);
        append_score(race, " against ", race->runs[second].score_at_optimum, false);
        append(race, "; the difference has a standard error of ");
        append_amount(race, race->info.accuracy_standard_error);
    }
    append(race, ".");
    compare_with_constant(race);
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
    judge_speed(race);
    race->info.speed_verdict = memcpy(race->speed_verdict, race->verdict, sizeof race->verdict);
    append(race, " ");
    race->info.accuracy_verdict = race->verdict + strlen(race->verdict);
    judge_accuracy(race);
    race->info.verdict = race->verdict;
}

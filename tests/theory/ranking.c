/* The verdicts, for races whose traces are made up. */
#include "support/fixtures.h"
#include "theory/race.h"

#include <math.h>

enum { POINTS = 5, NEVER = POINTS };

/* A run whose point i comes after 10 i passes, and meets each goal from a given point on. */
typedef struct script {
    double seconds_per_pass;
    int reaches, guarantees;
} script;

static phi_race *scripted_race(int runs, const script *scripts)
{
    phi_race *race = test_allocate(1, sizeof *race);
    race->info = (phi_race_info){.runs = runs,
                                 .bayes_error = 0.2,
                                 .target_error = 0.25,
                                 .target_excess = 0.05,
                                 .criterion = PHI_CRITERION_ERROR,
                                 .constant_score = 0.5,
                                 .constant_error = 0.5,
                                 .accuracy_winner = PHI_NO_WINNER};
    for (int k = 0; k < runs; k++) {
        const script *plan = &scripts[k];
        race->runs[k] = (phi_race_run){.loss = k < 2 ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC,
                                       .method = k % 2 ? "solver" : "textbook",
                                       .points = POINTS,
                                       .estimation = 0.01,
                                       .score_at_optimum = 0.3 + 0.01 * (k < 2),
                                       .beats_constant = 1,
                                       .allowed_excess = k < 2 ? 0.05 : 0.00125,
                                       .bound_at_optimum = 0.1 + 0.01 * (k < 2)};
        race->traces[k] = test_allocate(POINTS, sizeof(phi_race_point));
        for (int i = 0; i < POINTS; i++)
            race->traces[k][i] = (phi_race_point){.passes = 10 * i,
                                                  .seconds = 10 * i * plan->seconds_per_pass,
                                                  .score = i >= plan->reaches ? 0.25 : 0.4,
                                                  .bound = i >= plan->guarantees ? 0.05 : 0.5};
    }
    return race;
}

static void assert_verdict(phi_race *race, int64_t winner, int64_t guarantee_winner,
                           const char *sentence)
{
    phi_rank_runs(race);
    cr_assert_str_eq(race->info.speed_verdict, sentence, "it is: %s", race->info.speed_verdict);
    cr_assert(race->info.winner == winner && race->info.guarantee_winner == guarantee_winner);
}

Test(ranking, each_goal_has_its_own_winner_and_reason)
{
    const script runs[] = {{0.001, 4, NEVER}, {0.1, 1, 1}, {0.001, 1, NEVER}, {0.2, 2, 4}};
    assert_verdict(scripted_race(4, runs), 2, 1,
                   "The target was reached first by logistic with textbook (10 ms), ahead of hinge "
                   "with textbook (40 ms), because it needed fewer passes (10 against 40); it was "
                   "guaranteed first for hinge with solver (1 s), ahead of logistic with solver (8 "
                   "s), because it needed fewer passes (10 against 40) and its passes were 2 times "
                   "as fast, with a bound that allows an excess risk of 0.05 against 0.0013.");
}

Test(ranking, close_times_tie_and_faster_passes_win)
{
    const script runs[] = {{0.01, 1, 2}, {1, 1, 1}, {0.0035, 3, 4}, {1, 1, 1}};
    assert_verdict(
        scripted_race(4, runs), PHI_NO_WINNER, 2,
        "The target was reached in a tie by hinge with textbook (100 ms) and logistic "
        "with textbook (105 ms); it was guaranteed first for logistic with textbook (140 "
        "ms), ahead of hinge with textbook (200 ms), because its passes were 2.86 times "
        "as fast, although its bound needs an excess risk of 0.0013 against 0.05.");
}

Test(ranking, a_lucky_iterate_does_not_count)
{
    const script runs[] = {{1, NEVER, NEVER}, {1, 3, NEVER}, {1, NEVER, NEVER}, {1, NEVER, NEVER}};
    phi_race *race = scripted_race(4, runs);
    race->traces[1][1].score = race->traces[2][1].score = 0.2;
    race->runs[2].approximation = 0.02;
    assert_verdict(
        race, 1, PHI_NO_WINNER,
        "The target was reached by one loss only, hinge with solver (30 s), because even "
        "at its optimum logistic has an error of 30.00%, short of 25.00%; it was guaranteed for "
        "no run, because even at its optimum approximation error leaves logistic a bound "
        "of 0.1, above 0.05.");
    cr_assert(race->runs[1].passes_to_target == 30 && isinf(race->runs[2].seconds_to_target));
}

Test(ranking, a_target_that_holds_from_the_start_has_no_winner)
{
    const script runs[] = {{1, 0, 0}, {1, 0, 0}, {1, 0, 1}, {1, 0, 2}};
    assert_verdict(
        scripted_race(4, runs), PHI_NO_WINNER, 0,
        "The target was reached before the first step, so nothing won; it was guaranteed "
        "first for hinge with textbook (0 ms), ahead of logistic with textbook (10 s), "
        "because it held before the first step.");
}

Test(ranking, a_target_below_the_bayes_error_is_nobodys_fault)
{
    const script runs[] = {{1, NEVER, NEVER}, {1, NEVER, NEVER}};
    phi_race *race = scripted_race(2, runs);
    race->info.target_error = 0.1;
    race->info.target_excess = -0.1;
    assert_verdict(
        race, PHI_NO_WINNER, PHI_NO_WINNER,
        "The target was reached by no run, because it is below the Bayes error of 20.00%.");
}

Test(ranking, one_loss_races_its_two_methods)
{
    const script runs[] = {{1, NEVER, NEVER}, {1, 2, NEVER}};
    phi_race *race = scripted_race(2, runs);
    race->info.bayes_error = race->info.target_excess = NAN;
    race->runs[0].score_at_optimum = race->runs[1].score_at_optimum = 0.22;
    assert_verdict(
        race, 1, PHI_NO_WINNER,
        "The target was reached by one run only, hinge with solver (20 s), because the "
        "other method stopped short of an optimum that meets it; no bound is claimed, as "
        "the Bayes risk of these rows is unknown.");
}

Test(ranking, times_within_the_timers_noise_tie)
{
    const script runs[] = {{1, 1, NEVER}, {9, 1, NEVER}, {2, 1, NEVER}, {9, 1, NEVER}};
    phi_race *race = scripted_race(4, runs);
    race->traces[2][1].seconds_noise = 9.9;
    phi_rank_runs(race);
    cr_assert_eq(race->info.winner, 0);
    race->traces[2][1].seconds_noise = 10;
    phi_rank_runs(race);
    cr_assert_eq(race->info.winner, PHI_NO_WINNER);
}

Test(ranking, on_a_file_a_loss_whose_optimum_misses_the_target_does_not_win_on_the_way)
{
    const script runs[] = {{1, 1, NEVER}, {1, NEVER, NEVER}, {5, 1, NEVER}, {9, 1, NEVER}};
    phi_race *race = scripted_race(4, runs);
    race->info.bayes_error = race->info.target_excess = NAN;
    race->runs[2].score_at_optimum = race->runs[3].score_at_optimum = 0.22;
    phi_rank_runs(race);
    cr_assert(race->info.winner == 2 && isinf(race->runs[0].seconds_to_target));
}

Test(ranking, models_that_only_match_a_constant_win_nothing)
{
    const script runs[] = {{1, 1, NEVER}, {9, 1, NEVER}, {5, 1, NEVER}, {9, 1, NEVER}};
    phi_race *race = scripted_race(4, runs);
    race->info.bayes_error = race->info.target_excess = NAN;
    race->info.constant_score = race->info.constant_error = 0.25;
    for (int k = 0; k < 4; k++) {
        race->runs[k].score_at_optimum = 0.25;
        race->runs[k].beats_constant = 0;
        race->runs[k].predicts_one_class = k < 2;
    }
    assert_verdict(race, PHI_NO_WINNER, PHI_NO_WINNER,
                   "The target was one that a constant model meets, so nothing won; no bound is "
                   "claimed, as the Bayes risk of these rows is unknown.");
    cr_assert_str_eq(
        race->info.accuracy_verdict,
        "At their optima hinge and logistic tie in accuracy, with an error of 25.00% against "
        "25.00%; "
        "the difference has a standard error of 0.00%. A constant model has an error of 25.00%, "
        "and hinge and "
        "logistic do no better, within the standard error. On the held-out rows hinge predicts one "
        "class only, and so at best "
        "matches the constant's error of 25.00%.");
}

/* calibrate, ridge-risk and tradeoff, as a user runs them. */
#include "cli/command.h"

#include <math.h>

CommandSuite(calibrate);
CommandSuite(ridge_risk_command);
CommandSuite(tradeoff);

#define SMALL_RACE "phirisk tradeoff --rows 600 --columns 4 --passes 8 "

static void assert_figure(const char *path, const char *const *words)
{
    const char *figure = run("cat %s", path);
    for (; *words; words++) ASSERT_HAS(figure, *words);
}

Test(calibrate, one_loss_gives_its_figures_at_the_top)
{
    const json_t *got = run_json("phirisk calibrate --loss logistic --eta 0.9 --score 0 --theta 1 "
                                 "--excess 0.02 --massart 1");
    cr_assert(json_is_true(member(got, "calibrated")));
    ASSERT_NEAR(number_at(got, "H"), 0.3250829733914482, 1e-15);
    ASSERT_NEAR(number_at(got, "H_minus"), M_LN2, 1e-15);
    ASSERT_NEAR(number_at(got, "minimiser"), log(9), 1e-15);
    ASSERT_NEAR(number_at(got, "link"), 0.5, 0);
    ASSERT_NEAR(number_at(got, "conditional_risk"), M_LN2, 1e-15);
    ASSERT_NEAR(number_at(got, "psi"), M_LN2, 1e-15);
    ASSERT_NEAR(number_at(got, "bound"), 0.19933, 1e-5);
    ASSERT_NEAR(number_at(got, "textbook_bound"), 0.2, 1e-15);
    ASSERT_NEAR(number_at(got, "best_bound"), 0.02 / M_LN2, 1e-15);
    ASSERT_NEAR(number_at(got, "domination"), 1 / M_LN2, 1e-15);
    cr_assert(
        json_is_null(member(run_json("phirisk calibrate --loss logistic --eta 1"), "minimiser")));
}

Test(calibrate, several_losses_are_listed_and_compared)
{
    const json_t *got = run_json("phirisk calibrate --loss-param 0.5 --theta 0.5");
    cr_assert_eq(json_array_size(member(got, "losses")), 9);
    ASSERT_NEAR(number_at(got, "losses.2.psi"), 1.0 / 3, 1e-15);
    cr_assert_eq(json_array_size(member(got, "losses.0.flatter_than")), 5);
    ASSERT_HAS(run("phirisk calibrate --loss logistic,hinge"), "hinge  than logistic");
}

Test(calibrate, scores_are_read_by_heading_or_in_order)
{
    write_text("named.csv", "eta,x,score\n.1,-3,-1\n.4,-1,-.5\n.8,0,-.25\n.9,8,1.75\n");
    write_text("plain.csv", "-1,.1,2\n-.5,.4,2\n-.25,.8,2\n1.75,.9,2\n3,.2,0\n");
    for (int i = 0; i < 2; i++) {
        const json_t *got =
            run_json("phirisk calibrate --loss hinge --scores %s.csv", i ? "plain" : "named");
        ASSERT_NEAR(number_at(got, "bayes_risk"), 0.4, 1e-15);
        ASSERT_NEAR(number_at(got, "excess_error"), 0.15, 1e-15);
        ASSERT_NEAR(number_at(got, "bound"), 37.0 / 160, 1e-15);
    }
    write_text("bad.csv", "1,.5\n1,2\n");
    expect_exit(FAILED, "bad.csv: point 1 (from 0): eta", "phirisk calibrate --scores bad.csv");
    write_text("turned.csv", "eta,f\n.5,1\n");
    expect_exit(FAILED, "in that order", "phirisk calibrate --scores turned.csv");
}

Test(calibrate, a_column_that_is_not_taken_for_the_weights_is_remarked_on)
{
    write_text("s.csv", "score,eta,weights\n1,.9,1\n1,.2,3\n");
    ASSERT_HAS(run("phirisk calibrate --scores s.csv 2>&1"), "no column headed weight");
}

/* Both assumptions hold with equality at eta = 0.4. */
Test(calibrate, low_noise_is_held_to_the_table)
{
    write_text("s.csv", "-1,.1,2\n-.5,.4,2\n-.25,.8,2\n1.75,.9,2\n3,.51,0\n");
    const json_t *got = run_json(
        "phirisk calibrate --loss logistic --scores s.csv --massart 0.2 --tsybakov 1,1.25");
    cr_assert_geq(number_at(got, "best_bound"), number_at(got, "excess_error"));
    expect_exit(FAILED, "falls to 0.2", "phirisk calibrate --scores s.csv --massart 0.21");
    expect_exit(FAILED, "<= 0.2) is at least 0.25, above 0.24",
                "phirisk calibrate --scores s.csv --tsybakov 1,1.2");
}

Test(calibrate, bad_usage)
{
    expect_exit(USAGE, "--eta", "phirisk calibrate --loss hinge --eta 1.5");
    expect_exit(USAGE, "--excess", "phirisk calibrate --loss hinge --excess -1");
    expect_exit(USAGE, "square-margin", "phirisk calibrate --loss square");
    expect_exit(USAGE, "it is the logistic loss", "phirisk calibrate --loss softmax");
    expect_exit(USAGE, "for regression", "phirisk calibrate --loss quantile");
    expect_exit(USAGE, "no effect", "phirisk calibrate --loss hinge --loss-param 2");
    expect_exit(USAGE, "no effect", "phirisk calibrate --massart 0.2");
    expect_exit(USAGE, "exponent and a constant", "phirisk calibrate --excess 1 --tsybakov 1");
}

Test(calibrate, the_plot_names_every_loss)
{
    skip_unless_installed("gnuplot");
    run("phirisk calibrate --plot c.svg");
    assert_figure("c.svg", (const char *[]){"margin", "hinge, sigmoid", "zero-one, ramp",
                                            "logistic", "excess error", NULL});
}

Test(ridge_risk_command, the_seeded_design_shows_a_u_that_fits_confirm)
{
    const json_t *got = run_json("phirisk ridge-risk --simulate --draws 40");
    const json_t *curve = member(got, "curve");
    const double best = number_at(got, "excess_best");
    cr_assert(number_at(got, "least_squares") >= 2 * best && best == number_at(got, "excess"));
    cr_assert_geq(number_at(json_array_get(curve, json_array_size(curve) - 1), "excess"), 2 * best);
    cr_assert(best <= number_at(got, "excess_rule") &&
              number_at(got, "excess_rule") <= number_at(got, "bound"));
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        ASSERT_NEAR(number_at(point, "simulated"), number_at(point, "excess"),
                    4 * number_at(point, "standard_error"));
    }
}

Test(ridge_risk_command, a_design_comes_with_or_without_its_targets)
{
    static const char *const designs[] = {"bare.csv", "last.csv", "first.csv --target y", "x.svm"};
    write_text("bare.csv", "x\n.5\n-.5\n.5\n-.5\n");
    write_text("last.csv", ".5,7\n-.5,7\n.5,8\n-.5,9\n");
    write_text("first.csv", "y,x\n7,.5\n7,-.5\n8,.5\n9,-.5\n");
    write_text("x.svm", "7 1:.5\n7 1:-.5\n8 1:.5\n9 1:-.5\n");
    write_text("w.txt", "1\n");
    for (int i = 0; i < 4; i++) {
        const json_t *got =
            run_json("phirisk ridge-risk %s --truth w.txt --no-intercept --mu 0.75", designs[i]);
        ASSERT_NEAR(number_at(got, "bias"), 9.0 / 64, 1e-15);
        ASSERT_NEAR(number_at(got, "variance"), 1.0 / 64, 1e-15);
        ASSERT_NEAR(number_at(got, "mu_best"), 0.25, 1e-14);
        ASSERT_NEAR(number_at(got, "mu_rule"), 0.25, 1e-15);
        ASSERT_NEAR(number_at(got, "bound"), 0.125, 1e-15);
    }
    write_text("long.txt", "1\n2\n3\n");
    expect_exit(FAILED, "has 3 coefficients", "phirisk ridge-risk bare.csv --truth long.txt");
}

Test(ridge_risk_command, it_reads_what_generate_writes)
{
    const double want = number_at(run_json("phirisk ridge-risk --rows 30 --columns 4"), "bias");
    run("phirisk generate regression --rows 30 --columns 4 --out x.csv --truth w.csv && "
        "phirisk generate regression --rows 30 --columns 4 --out x.npy --truth w.npy");
    ASSERT_NEAR(number_at(run_json("phirisk ridge-risk x.csv --truth w.csv"), "bias"), want, 1e-14);
    ASSERT_NEAR(number_at(run_json("phirisk ridge-risk x.npy --truth w.npy"), "bias"), want, 1e-14);
}

Test(ridge_risk_command, bad_usage)
{
    expect_exit(USAGE, "--truth", "phirisk ridge-risk x.csv");
    expect_exit(USAGE, "without a data file", "phirisk ridge-risk --truth w.csv");
    expect_exit(USAGE, "without --simulate", "phirisk ridge-risk --draws 5");
    expect_exit(USAGE, "--noise", "phirisk ridge-risk --noise -1");
}

Test(ridge_risk_command, the_table_and_the_plot)
{
    skip_unless_installed("gnuplot");
    ASSERT_HAS(run("phirisk ridge-risk --simulate --draws 4 --plot r.svg"), "least squares");
    assert_figure("r.svg", (const char *[]){"squared bias", "variance", "standard errors", NULL});
}

Test(tradeoff, json_and_csv_hold_the_same_traces)
{
    const json_t *got = run_json(SMALL_RACE "--sweep 4K --csv race.csv");
    cr_assert_eq(json_array_size(member(got, "runs")), 4);
    cr_assert_str_eq(text_at(got, "runs.2.loss"), "logistic");
    cr_assert_str_eq(text_at(got, "runs.2.method"), "accelerated-gradient");
    cr_assert(number_at(got, "runs.2.rows_per_second") > 0 && number_at(got, "bandwidth") > 0 &&
              number_at(got, "throughput.0.bytes_per_second") > 0);
    ASSERT_HAS(run("head -n 1 race.csv"),
               "loss,method,passes,seconds,suboptimality,excess_surrogate,bound,excess_error,");
    const numbers lines = numbers_in(run("tail -n +2 race.csv | cut -d, -f3-8"));
    static const char *const keys[] = {"passes",           "seconds", "suboptimality",
                                       "excess_surrogate", "bound",   "excess_error"};
    int64_t cell = 0;
    for (int k = 0; k < 4; k++) {
        const json_t *trace = member(got, text_of("runs.%d.trace", k));
        for (size_t i = 0; i < 6 * json_array_size(trace); i++, cell++)
            cr_assert(cell < lines.count &&
                      lines.values[cell] == number_at(json_array_get(trace, i / 6), keys[i % 6]));
    }
    cr_assert_eq(cell, lines.count);
}

Test(tradeoff, the_tables_end_in_the_sentence)
{
    const char *out = run(SMALL_RACE "--no-sweep --data gaussian --evaluation-rows 200 "
                                     "--batch 100 --target-error 0.01");
    ASSERT_HAS(out, "100 rows in a first-order step");
    ASSERT_HAS(out, "estimation");
    ASSERT_HAS(out, "never");
    ASSERT_HAS(out, "a constant");
    ASSERT_HAS(out, "The target was reached by no run, because it is below the Bayes error");
}

Test(tradeoff, a_file_gets_held_out_error_and_no_bound)
{
    run("phirisk generate classes --rows 200 --columns 3 | sed 's/,-1$/,no/; s/,1$/,yes/' > a.csv"
        " && awk -F, -v OFS=, 'NR <= 81 {print $3, $1, $2, $4}' a.csv > b.csv");
    const json_t *split = run_json("phirisk tradeoff a.csv --no-sweep --passes 5");
    cr_assert_eq(number_at(split, "rows") + number_at(split, "evaluation_rows"), 200);
    cr_assert(json_is_null(member(split, "runs.0.trace.1.bound")));
    ASSERT_HAS(text_at(split, "verdict"), "no bound is claimed");
    const json_t *got = run_json("phirisk tradeoff a.csv --test b.csv --loss logistic --mu 0.01 "
                                 "--no-sweep --passes 5");
    const json_t *fit = run_json("phirisk fit a.csv --test b.csv --loss logistic --mu 0.01");
    cr_assert(number_at(got, "rows") == 200 && number_at(got, "evaluation_rows") == 80);
    ASSERT_NEAR(number_at(got, "runs.1.error_at_optimum"), number_at(fit, "test.error"), 1e-15);
    expect_exit(FAILED, "class", "grep -v yes a.csv | phirisk tradeoff -");
}

Test(tradeoff, several_word_labels_may_have_a_test_file)
{
    run("phirisk generate classes --rows 90 --columns 2 --classes 3 | sed "
        "'s/,\\([123]\\)$/,kind\\1/' > a.csv"
        " && grep -v kind1 a.csv > b.csv");
    const json_t *got = run_json("phirisk tradeoff a.csv --test b.csv --mu 0.01 --passes 5");
    const json_t *fit = run_json("phirisk fit a.csv --test b.csv --mu 0.01 --loss softmax");
    ASSERT_TEXT(text_at(got, "runs.3.loss"), "softmax");
    ASSERT_NEAR(number_at(got, "runs.3.error_at_optimum"), number_at(fit, "test.error"), 1e-15);
    ASSERT_NEAR(number_at(got, "baseline.error"), number_at(fit, "test.baseline.error"), 1e-15);
}

/* One row in ten is positive, and nowhere are they the majority. */
#define RARE_ROWS                                                                                  \
    "awk 'BEGIN { print \"a,b,y\"; for (i = 0; i < 400; i++) print sin(i) \",\" cos(3 * i) \",\" " \
    "(sin(i) > 0 && i %% 5 == 0) }' > rare.csv"

Test(tradeoff, rare_positives_are_raced_on_auc_beside_a_constant)
{
    run(RARE_ROWS);
    const char *race = "phirisk tradeoff rare.csv --no-sweep --passes 5";
    const json_t *got = run_json("%s", race);
    ASSERT_TEXT(text_at(got, "criterion"), "auc");
    ASSERT_NEAR(number_at(got, "runs.1.score_at_optimum"), 0.5, 0);
    ASSERT_NEAR(number_at(got, "accuracy_winner"), 3, 0);
    ASSERT_HAS(text_at(got, "verdict"), "hinge does no better");
    ASSERT_HAS(text_at(got, "verdict"), "one class only");
    expect_exit(DONE, "give --criterion balanced-error", "%s", race);
    got = run_json("%s --criterion error", race);
    cr_assert(json_is_null(member(got, "winner")) && json_is_null(member(got, "accuracy_winner")));
    ASSERT_HAS(text_at(got, "verdict"), "hinge and logistic do no better");
    ASSERT_TEXT(text_at(run_json("%s --target-error 0.2", race), "criterion"), "error");
    got = run_json("%s --criterion balanced-error", race);
    cr_assert(json_is_true(member(got, "runs.1.beats_constant")));
}

/* gnuplot draws no line outside its axes, so the marks must widen them. */
Test(tradeoff, a_target_beyond_every_point_is_still_drawn)
{
    skip_unless_installed("gnuplot");
    run(RARE_ROWS);
    run("phirisk tradeoff rare.csv --no-sweep --passes 5 --target-error 0.9 --plot t.svg");
    assert_figure("t.svg", (const char *[]){"target: 90.00%", "a constant: ", ">0.9<", NULL});
}

Test(tradeoff, bad_usage)
{
    expect_exit(USAGE, "not a convex", "phirisk tradeoff --loss hinge,ramp");
    expect_exit(USAGE, "twice", "phirisk tradeoff --loss hinge,hinge");
    expect_exit(USAGE, "with a data file", "phirisk tradeoff a.csv --noise 2");
    expect_exit(USAGE, "without a data file", "phirisk tradeoff --holdout 0.5");
    expect_exit(USAGE, "on cells", "phirisk tradeoff --evaluation-rows 10");
    expect_exit(USAGE, "standard output", "phirisk tradeoff --json --csv -");
    expect_exit(USAGE, ".svg or .png", "phirisk tradeoff --plot race.pdf");
}

Test(tradeoff, the_plot_has_its_axes_and_legends)
{
    skip_unless_installed("gnuplot");
    run(SMALL_RACE "--sweep 4K --plot t.svg");
    assert_figure("t.svg", (const char *[]){"GB/s", "passes over the rows", "seconds", "target",
                                            "hinge, averaged-subgradient", NULL});
}

/* Softmax, quantiles and the L1 penalty through the command. */
#include "cli/command.h"

#include <math.h>

CommandSuite(objectives);

/* The columns are orthogonal, so the lasso moves each of 2, 0.001 and 0.1 towards 0 by
 * l1 / (2 mean x^2). The second has the larger term, on a column 10,000 times as wide. */
static void write_orthogonal(void)
{
    write_text("data",
               "small,\"wide "
               "`x`_1\",faint,y\n1,1e4,1,12.1\n1,-1e4,-1,-8.1\n-1,1e4,-1,7.9\n-1,-1e4,1,-11.9\n");
}

Test(objectives, l1_alone_is_the_lasso_and_show_ranks_its_terms)
{
    write_orthogonal();
    const json_t *fit = run_json("phirisk fit data --l1 1 --tol 1e-10 --model model");
    cr_assert(number_at(fit, "mu") == 0 && number_at(fit, "l1") == 1 &&
              number_at(fit, "nonzero") == 2);
    ASSERT_NEAR(number_at(run_json("phirisk show model"), "coef.0.0"), 1.5, 2e-5);
    ASSERT_TEXT(run("phirisk show model | sed -n '/^intercept/,$p' | cut -c 1-5"),
                "inter\nwide \nsmall\n1 of \n");
    ASSERT_NEAR(number_at(run_json("phirisk fit data --l1 1 --mu 0.5"), "mu"), 0.5, 0);
    const json_t *own = run_json("phirisk certify model data --tol 1e-9");
    ASSERT_NEAR(number_at(own, "objective"), number_at(fit, "objective"), 1e-12);
    expect_exit(NOT_CONVERGED, "above --tol", "phirisk certify model data --l1 2 --tol 1e-3");
    run("phirisk fit data --mu 0.25 --model ridge");
    ASSERT_NEAR(number_at(run_json("phirisk certify ridge data --l1 1"), "mu"), 0.25, 0);
    write_text("row", "1.5,0.001,0,0\n");
    ASSERT_NEAR(number_at(run_json("phirisk certify row data --loss square --l1 1"), "objective"),
                0.25 + 0.01 + 1.501, 1e-12);
}

Test(objectives, bad_usage)
{
    expect_exit(USAGE, "not negative", "phirisk fit data --l1 -1");
    expect_exit(USAGE, "linear model", "phirisk fit data --l1 1 --kernel rbf");
    expect_exit(USAGE, "above 0", "phirisk fit data --loss logistic --l1 0,1");
    expect_exit(USAGE, "above 0", "phirisk fit data --loss logistic --l1 0 --mu 0");
    expect_exit(USAGE, "below 1", "phirisk fit data --loss quantile --loss-param 90");
    expect_exit(USAGE, "positive", "phirisk fit data --kernel rbf --gamma 1,0");
}

Test(objectives, a_search_over_l1_draws_the_paths_with_the_users_names)
{
    skip_unless_installed("gnuplot");
    write_orthogonal();
    run("tail -n 4 data > more && cat more more >> data");
    const json_t *fit =
        run_json("phirisk fit data --l1 0.01,1,3 --cv 3 --plot path.svg --model model");
    cr_assert_eq(json_array_size(member(fit, "curve")), 3);
    ASSERT_NEAR(number_at(fit, "l1"), 0.01, 0);
    ASSERT_NEAR(number_at(fit, "curve.0.nonzero"), 3, 0);
    ASSERT_HAS(read_file("path.svg").data, "wide `x`_1");
    run("phirisk show model --plot show.svg");
    ASSERT_HAS(read_file("show.svg").data, "nonzero coefficients");
    expect_exit(DONE, "the smallest l1 of the list won", "phirisk fit data --l1 0.01,1 --cv 3");
    ASSERT_HAS(run("phirisk fit data --l1 auto --cv 3"), "<- chosen");
}

Test(objectives, lists_of_c_and_gamma_are_drawn_as_a_line_for_each_gamma)
{
    skip_unless_installed("gnuplot");
    generate_classes();
    const json_t *fit = run_json("phirisk fit classes.svm --loss hinge --kernel rbf --C 1,10 "
                                 "--gamma 0.05,0.5,50 --cv 2 --plot grid.svg");
    cr_assert_eq(json_array_size(member(fit, "curve")), 6);
    cr_assert_lt(number_at(fit, "gamma"), 1);
    ASSERT_HAS(read_file("grid.svg").data, "γ = 50");
}

Test(objectives, a_softmax_has_one_objective_for_all_its_classes)
{
    run("phirisk generate classes --rows 90 --columns 3 --classes 3 --out data");
    const json_t *fit = run_json("phirisk fit data --loss softmax --model model");
    ASSERT_NEAR(number_at(fit, "risk"), number_at(fit, "train.log_loss"), 1e-12);
    ASSERT_NEAR(number_at(fit, "objective"), number_at(fit, "outputs.2.objective"), 0);
    ASSERT_NEAR(number_at(fit, "nonzero"), 9, 0);
    const json_t *own = run_json("phirisk certify model data --tol 1e-5");
    ASSERT_NEAR(number_at(own, "objective"), number_at(fit, "objective"), 1e-12);
    const numbers first =
        numbers_in(run("phirisk predict model data --output probabilities | head -n 1"));
    cr_assert_eq(first.count, 3);
    ASSERT_NEAR(first.values[0] + first.values[1] + first.values[2], 1, 1e-14);
    cr_assert_null(strstr(run("phirisk show model"), "against the rest"));
    ASSERT_HAS(run("phirisk fit data --loss logistic"), "--loss softmax");
}

Test(objectives, a_quantile_has_its_share_of_the_targets_below_it)
{
    run("awk 'BEGIN { print \"x,y\"; for (i = 0; i < 100; i++) print sin(i) \",\" 1e5 * (sin(i) + "
        "cos(7 * i)) }' > data");
    const char *fit = "phirisk fit data --loss quantile --loss-param 0.8";
    const outcome weak = expect_exit(DONE, "", "%s --mu 1e-12 --model model", fit);
    ASSERT_HAS(weak.out, "quantile loss (q 0.8)");
    ASSERT_HAS(weak.out, "\ntrain      risk ");
    const char *below = run("(echo; phirisk predict model data) | paste -d, data - | awk -F, 'NR > "
                            "1 && $2 < $3' | wc -l");
    assert_numbers(below, "80", 2);
    expect_exit(DONE, "the default penalty is strong", "%s", fit);
    ASSERT_TEXT(
        shell("awk -F, 'NR > 1 { print $1 \",\" $2 / 1e5 }' data | phirisk fit - --loss quantile")
            .err,
        "");
}

/* Choosing mu and gamma, cross-validation, and the curve. */
#include "cli/command.h"

CommandSuite(selection);

/* The fit must have taken the candidate with the least score. */
static void assert_best_won(const json_t *fit, const char *varied)
{
    size_t i, winners = 0;
    const json_t *point;
    cr_assert_gt(json_array_size(member(fit, "curve")), 2);
    json_array_foreach(member(fit, "curve"), i, point)
    {
        cr_assert_leq(number_at(fit, "score"), number_at(point, "score"));
        winners += number_at(point, varied) == number_at(fit, varied) &&
                   number_at(point, "score") == number_at(fit, "score");
    }
    cr_assert_eq(winners, 1);
}

Test(selection, ridge_is_scored_by_exact_leave_one_out)
{
    write_text("data", "x,y,fold\n0,0,a\n1,1,b\n2,1,c\n3,3,d\n");
    const json_t *fit = run_json("phirisk fit data --ignore fold --alpha 1,0");
    ASSERT_NEAR(number_at(fit, "loo"), 0.742630, 1e-6);
    ASSERT_NEAR(number_at(fit, "curve.1.loo"), 0.924644, 1e-6);
    ASSERT_NEAR(number_at(fit, "mu"), 0, 0);
    /* A fold for each row is leave-one-out too. */
    ASSERT_NEAR(number_at(run_json("phirisk fit data --folds fold"), "cv.risk"), 0.924644, 1e-6);
    ASSERT_NEAR(number_at(run_json("phirisk fit data --ignore fold --cv 4"), "cv.risk"), 0.924644,
                1e-6);
}

Test(selection, folds_may_come_from_a_file_and_spare_some_rows)
{
    write_text("data", "0 1:0\n1 1:1\n1 1:2\n3 1:3\n");
    const int8_t folds[] = {-1, -1, -1, 7};
    write_npy("folds.npy", "{'descr': '|i1', 'fortran_order': False, 'shape': (4,), }", folds, 4);
    /* The line through the first three rows gives 5/3 at the last. */
    ASSERT_NEAR(number_at(run_json("phirisk fit data --alpha 0 --folds folds.npy"), "cv.risk"),
                16.0 / 9, 1e-12);
    expect_exit(USAGE, "which is LIBSVM text; see --folds", "phirisk fit data --folds 1");
    expect_exit(FAILED, "each of the 3 rows", "head -3 data | phirisk fit - --folds folds.npy");
}

Test(selection, test_rows_may_have_the_column_of_folds_or_lack_it)
{
    /* Least squares gives y = 0.9 x - 0.1, which is 0.5 off at the test row. */
    static const struct {
        const char *train, *test, *flags;
    } cases[] = {{"0,0,1\n1,1,2\n2,1,1\n3,3,2\n", "4,3,1\n", "--folds 3"},
                 {"0,0,1\n1,1,2\n2,1,1\n3,3,2\n", "4,3\n", "--folds 3"},
                 {"0,0,1\n1,1,2\n2,1,1\n3,3,2\n", "3 1:4\n", "--folds 3"},
                 {"1,0,0\n2,1,1\n1,2,1\n2,3,3\n", "1,4,3\n", "--folds 1"},
                 {"f,x,y\na,0,0\nb,1,1\na,2,1\nb,3,3\n", "x,y\n4,3\n", "--folds 1"},
                 {"x,y,f\n0,0,a\n1,1,b\n2,1,a\n3,3,b\n", "x,y\n4,3\n", "--folds f"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text("train", cases[i].train);
        write_text("rows", cases[i].test);
        const json_t *fit = run_json("phirisk fit train --alpha 0 %s --test rows", cases[i].flags);
        ASSERT_NEAR(number_at(fit, "test.rmse"), 0.5, 1e-12);
    }
    write_text("train", cases[0].train);
    const json_t *piped = run_json("echo 4,3,1 | phirisk fit train --alpha 0 --folds 3 --test -");
    ASSERT_NEAR(number_at(piped, "test.rmse"), 0.5, 1e-12);
}

Test(selection, auto_takes_the_best_candidate_and_prints_the_curve)
{
    generate_classes();
    const json_t *ridge = run_json("phirisk fit classes.svm --mu auto");
    assert_best_won(ridge, "mu");
    ASSERT_NEAR(number_at(ridge, "loo"), number_at(ridge, "score"), 0);
    const json_t *classifier = run_json("phirisk fit classes.svm --loss logistic --C auto");
    assert_best_won(classifier, "mu");
    ASSERT_TEXT(text_at(classifier, "criterion"), "error");
    assert_best_won(run_json("phirisk fit classes.svm --kernel rbf --landmarks 20 --mu auto"),
                    "mu");
    ASSERT_HAS(run("phirisk fit classes.svm --loss hinge --C 0.1,1,10 --cv 3"), "<- chosen");
}

Test(selection, a_winner_at_the_end_of_a_list_is_pointed_out)
{
    write_text("data", "x,y\n0,0\n1,1\n2,1\n3,3\n");
    expect_exit(DONE, "the weakest penalty of the list won", "phirisk fit data --alpha 1,10");
    ASSERT_TEXT(shell("phirisk fit data --alpha 0,1").err, "");
    write_text("data", "x,y\n0,0\n1,2\n2,1\n3,3\n4,2\n");
    expect_exit(DONE, "the strongest penalty of the list won", "phirisk fit data --alpha 0.01,0.1");
    for (const char *const *list = NAMES("0.01,5,1000", "1 --cv 2", "auto", NULL); *list; list++)
        ASSERT_TEXT(shell("phirisk fit data --alpha %s", *list).err, "");
}

Test(selection, a_class_that_is_never_held_out_is_pointed_out)
{
    write_text("data", "x,y\n0,3\n1,3\n2,5\n3,5\n4,7\n");
    expect_exit(DONE, "the class '7' has all its rows in one fold",
                "phirisk fit data --loss logistic --cv 2");
    expect_exit(FAILED, "every row of the class 5",
                "head -4 data | phirisk fit - --loss logistic --cv 2");
}

Test(selection, gamma_is_chosen_by_each_criterion)
{
    generate_values();
    for (const char *const *name = NAMES("likelihood", "loo", "risk", NULL); *name; name++)
        assert_best_won(
            run_json("phirisk fit values.csv --kernel rbf --gamma auto --criterion %s", *name),
            "gamma");
}

Test(selection, each_target_gets_its_own_penalty)
{
    run("phirisk generate regression --rows 40 --columns 4 --targets 2 --out data");
    const json_t *both = run_json("phirisk fit data --target y1,y2 --alpha 0.01,0.3,10");
    const json_t *one = run_json("phirisk fit data --target y2 --ignore y1 --alpha 0.01,0.3,10");
    ASSERT_TEXT(text_at(both, "outputs.1.name"), "y2");
    ASSERT_NEAR(number_at(both, "outputs.1.mu"), number_at(one, "mu"), 0);
    ASSERT_NEAR(number_at(both, "outputs.1.loo"), number_at(one, "loo"), 1e-12);
}

Test(selection, the_curve_is_drawn_by_fit_and_by_show)
{
    skip_unless_installed("gnuplot");
    generate_values();
    run("phirisk fit values.csv --mu auto --plot fit.svg --model model");
    ASSERT_HAS(read_file("fit.svg").data, "leave-one-out mean squared error");
    ASSERT_HAS(read_file("fit.svg").data, "degrees of freedom");
    run("phirisk show model --plot show.png");
    cr_assert_arr_eq(read_file("show.png").data, "\x89PNG", 4);
    expect_exit(FAILED, "--plot needs gnuplot", "PATH=bin phirisk show model --plot none.svg");
}

Test(selection, columns_too_small_for_a_kernel_are_named)
{
    run("awk 'BEGIN { print \"area,rate,flat,y\"; for (i = 0; i < 30; i++) "
        "print 1e6 * cos(3 * i) \",\" sin(i) \",7,\" sin(i) }' > data");
    run("awk -F, 'NR > 1 { print $4, \"1:\" $1, \"3:\" $2 }' data > sparse");
    const char *err = expect_exit(DONE, "--standardize", "phirisk fit data --kernel rbf").err;
    ASSERT_HAS(err, "see 'rate', with under a thousandth of the range of 'area'");
    expect_exit(DONE, "see column 3,",
                "phirisk fit sparse --kernel laplacian --landmarks 12 --precision f32");
    static const char *const seeing[] = {"", "--kernel rbf --standardize", "--kernel rbf --gamma 1",
                                         "--kernel rbf --length-scales 1e6,1,1",
                                         "--kernel rbf --ignore area"};
    for (size_t i = 0; i < sizeof seeing / sizeof *seeing; i++)
        cr_assert_null(strstr(expect_exit(DONE, "", "phirisk fit data %s", seeing[i]).err, "see"));
}

Test(selection, each_target_keeps_its_small_column_beside_a_huge_one)
{
    run("awk 'BEGIN { print \"a,b,c,y,z\"; for (i = 0; i < 40; i++) "
        "print sin(i) \",\" 1e25 * cos(3 * i) \",\" cos(1.3 * i) \",\" "
        "sin(i) + 0.01 * cos(7 * i) \",\" cos(1.3 * i) + cos(11 * i) / 2 }' > data");
    const json_t *fit = run_json("phirisk fit data --target y,z --mu auto");
    cr_assert_neq(number_at(fit, "outputs.0.mu"), number_at(fit, "outputs.1.mu"));
    cr_assert_leq(number_at(fit, "outputs.0.risk"), 1e-4);
    cr_assert_leq(number_at(fit, "outputs.1.risk"), 0.15);
}

/* The scores beside the best constant's, class weights, and probabilities. */
#include "cli/command.h"

#include <math.h>

CommandSuite(scores);

/* One row in ten is positive, and nowhere are they the majority. */
static void generate_rare(void)
{
    run("awk 'BEGIN { print \"a,b,y\"; for (i = 0; i < 200; i++) print sin(i) \",\" cos(3 * i) "
        "\",\" "
        "(i %% 10 ? \"no\" : \"yes\") }' > rare.csv");
}

/* The model's scores rise with x and change sign between 2 and 3. */
Test(scores, a_classifier_gets_each_figure_and_the_constants)
{
    write_text("train", "x,y\n0,0\n1,0\n2,0\n3,1\n4,1\n5,1\n");
    write_text("rows", "x,y\n0,0\n1,0\n2,1\n2,0\n4,0\n5,1\n");
    const json_t *fit = run_json("phirisk fit train --loss logistic --test rows --model model");
    const json_t *both[] = {member(fit, "test"), run_json("phirisk risk model rows")};
    for (int i = 0; i < 2; i++) {
        ASSERT_NEAR(number_at(both[i], "error"), 2.0 / 6, 1e-15);
        ASSERT_NEAR(number_at(both[i], "balanced_error"), (1.0 / 4 + 1.0 / 2) / 2, 1e-15);
        ASSERT_NEAR(number_at(both[i], "auc"), 6.5 / 8, 1e-15);
        ASSERT_NEAR(number_at(both[i], "log_loss"), number_at(both[i], "risk"), 1e-14);
        ASSERT_NEAR(number_at(both[i], "baseline.error"), 2.0 / 6, 1e-15);
        ASSERT_NEAR(number_at(both[i], "baseline.log_loss"), log(3) - 2 * M_LN2 / 3, 1e-14);
    }
    const char *text = run("phirisk risk model rows");
    ASSERT_HAS(text, "33.33%; the best constant has 33.33%");
    ASSERT_HAS(text, "; a constant has 50.00%, 0.5000, 0.636514\n");
}

Test(scores, a_regression_gets_r2_and_the_constants)
{
    write_text("data", "x,y\n0,0\n1,1\n2,1\n3,3\n");
    const json_t *fit = run_json("phirisk fit data --alpha 0 --cv 2");
    ASSERT_NEAR(number_at(fit, "train.r2"), 1 - 0.7 / 4.75, 1e-14);
    ASSERT_NEAR(number_at(fit, "train.baseline.rmse"), sqrt(4.75 / 4), 1e-14);
    ASSERT_NEAR(number_at(fit, "cv.baseline.risk"), 4.75 / 4, 1e-14);
    generate_values();
    fit = run_json("phirisk fit values.csv --alpha 1,100 --criterion r2");
    ASSERT_NEAR(number_at(fit, "score"), 1 - number_at(fit, "cv.r2"), 1e-14);
}

Test(scores, a_model_of_one_class_is_pointed_out_until_the_classes_are_balanced)
{
    generate_rare();
    const outcome plain =
        expect_exit(DONE, "one class only", "phirisk fit rare.csv --loss hinge --model model");
    ASSERT_HAS(plain.out, "the best constant has 10.00%");
    expect_exit(DONE, "one class only", "phirisk risk model rare.csv");
    expect_exit(DONE, "one class only", "phirisk fit rare.csv --loss hinge --test rare.csv");
    ASSERT_TEXT(shell("phirisk fit rare.csv --loss hinge --class-weight balanced").err, "");
    ASSERT_TEXT(shell("grep -v yes rare.csv | phirisk risk model -").err, "");
}

Test(scores, the_constant_of_a_cross_validation_has_its_class_weights)
{
    generate_rare();
    const char *fit = "phirisk fit rare.csv --loss logistic --cv 2 --class-weight";
    const json_t *balanced = run_json("%s balanced", fit);
    ASSERT_NEAR(number_at(balanced, "objective"),
                number_at(run_json("%s yes=5,no=%.17g", fit, 5.0 / 9), "objective"), 1e-9);
    ASSERT_NEAR(number_at(balanced, "cv.baseline.risk"), M_LN2, 1e-14);
    ASSERT_NEAR(number_at(run_json("%s yes=3", fit), "cv.baseline.error"), 0.25, 1e-15);
    expect_exit(USAGE, "not both", "%s balanced --class-weight yes=2", fit);
}

Test(scores, a_link_gives_the_hinge_probabilities)
{
    generate_classes();
    run("phirisk fit classes.svm --loss hinge --model bare");
    expect_exit(USAGE, "probabilities", "phirisk predict bare classes.svm --output probabilities");
    const json_t *fit =
        run_json("phirisk fit classes.svm --loss hinge --probabilities --model model");
    const numbers scores = numbers_in(run("phirisk predict model classes.svm --output scores"));
    const numbers given =
        numbers_in(run("phirisk predict model classes.svm --output probabilities"));
    cr_assert(scores.count == 80 && given.count == 80);
    for (int64_t i = 0; i < scores.count; i++) {
        const double logit =
            number_at(fit, "link.slope") * scores.values[i] + number_at(fit, "link.offsets.0");
        ASSERT_NEAR(given.values[i], 1 / (1 + exp(-logit)), 1e-14);
    }
}

Test(scores, criteria_must_suit_the_loss)
{
    expect_exit(USAGE, "a classifier's --loss", "phirisk fit data --mu auto --criterion auc");
    expect_exit(USAGE, "a regression's --loss",
                "phirisk fit data --loss hinge --cv 2 --criterion r2");
    expect_exit(USAGE, "without --l1", "phirisk fit data --l1 auto --criterion loo");
    expect_exit(USAGE, "no classes", "phirisk fit data --probabilities");
}

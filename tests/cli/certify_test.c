/* phirisk certify. */
#include "cli/command.h"

CommandSuite(certify);

Test(certify, a_model_gives_its_own_objective_and_flags_replace_it)
{
    generate_classes();
    const json_t *fit = run_json("phirisk fit classes.svm --loss smoothed-hinge --loss-param 0.3 "
                                 "--C 2 --standardize --model model");
    const json_t *own = run_json("phirisk certify model classes.svm --tol 1e-5");
    ASSERT_NEAR(number_at(own, "objective"), number_at(fit, "objective"), 1e-13);
    ASSERT_NEAR(number_at(own, "risk"), number_at(fit, "risk"), 1e-13);
    ASSERT_TEXT(text_at(own, "status"), "ok");
    ASSERT_HAS(run("phirisk certify model classes.svm --C 0.01"), "above the tolerance 1e-06");
    expect_exit(NOT_CONVERGED, "above --tol 0.001",
                "phirisk certify model classes.svm --loss logistic --tol 1e-3");
    expect_exit(USAGE, "one penalty", "phirisk certify model classes.svm --C auto");
    expect_exit(USAGE, "only a linear model",
                "phirisk fit classes.svm --kernel rbf --model k && phirisk certify k classes.svm");
}

Test(certify, class_weights_are_given_again_by_name)
{
    write_text("data", "x,y\n0,no\n1,no\n2,yes\n3,no\n4,yes\n");
    run("phirisk fit data --loss logistic --class-weight yes=5 --model model");
    run("phirisk certify model data --class-weight yes=5 --tol 1e-5");
    expect_exit(DONE, "other rows, --weights or --class-weight", "phirisk certify model data");
}

Test(certify, headings_put_coefficients_in_the_order_of_the_data)
{
    write_text("data", "c,x,y\nu,1,12\nv,2,24\nu,3,32\nv,5,54\n");
    write_text("mixed", "intercept,x,c_v,c=u\n1,10,3,1\n");
    const json_t *printed = run_json("phirisk certify mixed data --loss square --mu 1");
    ASSERT_NEAR(number_at(printed, "risk"), 0, 0);
    write_text("other", "x,c_v,c_w,intercept\n10,3,1,1\n");
    expect_exit(FAILED, "but not 'c=u'", "phirisk certify other data --loss square --mu 1");
}

/* P(w, b) = ((1 - w - b)^2 + (-1 + w - b)^2) / 2 + w^2 is least at w = 1/2, b = 0, where it is 1/2.
 */
Test(certify, coefficients_may_come_in_a_table)
{
    write_text("data", "x,y\n1,1\n-1,-1\n");
    write_text("words", "x,y\n1,up\n-1,down\n");
    write_text("row", "1,0\n");
    write_text("column", "1\n0\n");
    write_text("bare", "1\n");
    const char *lines[] = {"row data --loss square", "column data --loss square",
                           "bare data --loss square --no-intercept",
                           "row words --loss square-margin"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        const json_t *printed = run_json("phirisk certify %s --mu 1", lines[i]);
        ASSERT_NEAR(number_at(printed, "objective"), 1, 1e-15);
        ASSERT_NEAR(number_at(printed, "gap"), 0.525, 0.025);
    }
    expect_exit(USAGE, "needs --loss, and --mu", "phirisk certify row data --loss square");
    expect_exit(FAILED, "see --no-intercept", "phirisk certify bare data --loss square --mu 1");
    expect_exit(FAILED, "nor is it a table", "phirisk certify words data --loss square --mu 1");
    write_text("rows", "1,0\n1,0\n1,0\n");
    expect_exit(FAILED, "3 rows of coefficients do not suit 2 classes",
                "phirisk certify rows data --loss hinge --mu 1");
}

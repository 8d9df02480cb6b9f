/* What `fit` reports, and how its flags reach the library. Known values were worked out by hand. */
#include "cli/command.h"

#include <math.h>
#include <stdlib.h>

CommandSuite(fit);

/* Fit, and give the model as `show` lists it. */
static const json_t *fitted(const char *words)
{
    return run_json("phirisk fit %s --model model >/dev/null && phirisk show model", words);
}

Test(fit, json_has_the_promised_keys_and_defaults)
{
    write_text("data", "x,y\n0,0\n1,1\n2,1\n3,3\n");
    const json_t *fit = run_json("phirisk fit data --test data --threads 1");
    ASSERT_TEXT(text_at(fit, "status"), "ok");
    ASSERT_TEXT(text_at(fit, "device"), "cpu");
    ASSERT_TEXT(text_at(fit, "solver"), "cholesky");
    ASSERT_TEXT(text_at(fit, "gap_of"), "exact");
    const struct {
        const char *key;
        double value;
    } known[] = {{"rows", 4},    {"columns", 1},       {"ranks", 1},
                 {"threads", 1}, {"mu", 0.25},         {"objective", 1.375 / 4},
                 {"gap", 0},     {"risk", 0.8125 / 4}, {"test.rmse", sqrt(0.8125 / 4)}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        ASSERT_NEAR(number_at(fit, known[i].key), known[i].value, 1e-14);
    for (const char *const *key =
             NAMES("iterations", "passes", "seconds.read", "seconds.fit", NULL);
         *key; key++)
        cr_assert_gt(number_at(fit, *key), 0, "%s", *key);

    const outcome text = expect_exit(DONE, "", "phirisk fit data");
    ASSERT_HAS(text.out, "objective  0.34375 (risk 0.203125)\n");
    ASSERT_TEXT(text.err, "");
}

Test(fit, the_three_penalties_convert)
{
    write_text("data", "1 1:1.5 2:2.5\n1 1:2.5 2:1.5\n-1 1:2.5 2:2.5\n");
    for (const char *const *penalty =
             NAMES("--C 10", "--alpha 0.05", "--mu 0.016666666666666666", NULL);
         *penalty; penalty++) {
        const json_t *model = fitted(text_of("data --loss hinge --tol 1e-10 %s", *penalty));
        ASSERT_TEXT(text_at(model, "loss"), "hinge");
        ASSERT_NEAR(number_at(model, "labels.0"), -1, 0);
        ASSERT_NEAR(number_at(model, "coef.0.1"), -2, 1e-4);
        ASSERT_NEAR(number_at(model, "intercept.0"), 9, 1e-3);
    }
}

Test(fit, weights_intercept_and_standardising_apply)
{
    write_text("data", "y,w,x\n0,1,0\n1,1,1\n4,2,2\n");
    const json_t *model = fitted("data --target y --weights w");
    ASSERT_NEAR(number_at(model, "coef.0.0"), 23.0 / 15, 1e-14);
    ASSERT_NEAR(number_at(model, "intercept.0"), 1.0 / 3, 1e-14);
    model = fitted("data --target 1 --ignore 2 --no-intercept");
    ASSERT_NEAR(number_at(model, "coef.0.0"), 9.0 / 6, 1e-14);
    ASSERT_NEAR(number_at(model, "intercept.0"), 0, 0);
    /* The least-squares slope of 2, shrunk by n / (n + alpha), in the raw column's units. */
    ASSERT_NEAR(number_at(fitted("data --target y --ignore w --standardize"), "coef.0.0"), 1.5,
                1e-14);
}

Test(fit, test_rows_are_weighted_if_they_have_the_column)
{
    write_text("train", "x,w,y\n0,1,0\n1,2,1\n");
    const char *line = "phirisk fit train --weights w --alpha 0 --test test"; /* f = x */
    write_text("test", "x,w,y\n0,3,2\n1,1,1\n");
    ASSERT_NEAR(number_at(run_json("%s", line), "test.risk"), 3, 1e-14);
    write_text("test", "x,y\n0,2\n1,1\n");
    const outcome unweighted = expect_exit(DONE, "count equally", "%s --json", line);
    ASSERT_NEAR(number_at(parse_json(unweighted.out), "test.risk"), 2, 1e-14);
    write_text("test", "x,w,y\n0,-3,2\n");
    expect_exit(FAILED, "is negative", "%s", line);
}

Test(fit, a_class_weight_is_a_weight_on_its_rows)
{
    write_text("data", "x,w,kind\n0,1,no\n1,3,a=b\n2,1,no\n3,3,a=b\n");
    const json_t *by_class =
        run_json("phirisk fit data --loss logistic --ignore w --class-weight a=b=3");
    const json_t *by_row = run_json("phirisk fit data --loss logistic --weights w");
    ASSERT_NEAR(number_at(by_class, "mu"), 1.0 / 8, 0);
    ASSERT_NEAR(number_at(by_class, "objective"), number_at(by_row, "objective"), 1e-6);
}

Test(fit, every_convex_loss_reaches_the_default_gap)
{
    generate_classes();
    for (phi_loss loss = 0; phi_loss_properties(loss) & PHI_LOSS_IS_CONVEX; loss++) {
        const json_t *fit =
            run_json("phirisk fit classes.svm --test classes.svm --loss %s", phi_loss_name(loss));
        cr_assert_leq(number_at(fit, "gap"), 1e-6);
        ASSERT_NEAR(number_at(fit, "test.risk"), number_at(fit, "risk"), 1e-12);
        member(fit, phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN ? "test.error" : "test.rmse");
        if (phi_loss_properties(loss) & PHI_LOSS_HAS_PARAMETER)
            ASSERT_NEAR(number_at(fit, "loss_param"), loss == PHI_LOSS_EPS_INSENSITIVE ? 0.1 : 1,
                        0);
    }
}

Test(fit, several_outputs_are_summed_and_listed)
{
    run("phirisk generate classes --rows 90 --columns 3 --classes 3 --out data");
    const json_t *fit = run_json("phirisk fit data --loss logistic");
    double objective = 0, gap = 0;
    cr_assert_eq(json_array_size(member(fit, "outputs")), 3);
    for (int k = 0; k < 3; k++) {
        objective += number_at(fit, text_of("outputs.%d.objective", k));
        gap = fmax(gap, number_at(fit, text_of("outputs.%d.gap", k)));
    }
    ASSERT_NEAR(number_at(fit, "objective"), objective, 1e-15);
    ASSERT_NEAR(number_at(fit, "gap"), gap, 0);
}

Test(fit, a_fit_that_stops_short_still_writes_its_model)
{
    generate_classes();
    const outcome stopped = expect_exit(
        NOT_CONVERGED, "--max-passes",
        "phirisk fit classes.svm --loss hinge --C 100 --max-passes 2 --model model --json");
    const json_t *fit = parse_json(stopped.out);
    ASSERT_TEXT(text_at(fit, "status"), "not-converged");
    cr_assert_gt(number_at(fit, "gap"), 1e-6);
    ASSERT_NEAR(number_at(run_json("phirisk show model"), "gap"), number_at(fit, "gap"), 0);
}

Test(fit, a_warm_start_saves_passes)
{
    generate_classes();
    const char *line = "phirisk fit classes.svm --loss logistic --C 100";
    const double cold = number_at(run_json("%s --model model", line), "passes");
    cr_assert_lt(number_at(run_json("%s --warm-start model", line), "passes"), cold);
}

Test(fit, ridge_duals_are_twice_the_residuals)
{
    write_text("data", "x,y\n0,0\n1,1\n2,1\n3,3\n");
    assert_numbers(run("phirisk fit data --duals duals --model model >/dev/null && cat duals"),
                   "-0.25 0.25 -1.25 1.25", 1e-14);
    run("phirisk show model --duals again && cmp duals again");
}

Test(fit, kernels_have_their_defaults_and_say_what_the_gap_is_of)
{
    generate_classes();
    const json_t *exact =
        run_json("phirisk fit classes.svm --loss hinge --kernel polynomial --standardize");
    ASSERT_NEAR(number_at(exact, "gamma"), 0.25, 0);
    ASSERT_NEAR(number_at(exact, "degree"), 3, 0);
    ASSERT_NEAR(number_at(exact, "coef0"), 1, 0);
    ASSERT_TEXT(text_at(exact, "gap_of"), "exact");

    const char *line = "phirisk fit classes.svm --kernel rbf --landmarks 20";
    const json_t *restricted = run_json("%s", line);
    ASSERT_TEXT(text_at(restricted, "gap_of"), "landmarks");
    ASSERT_NEAR(number_at(restricted, "support_rows"), 20, 0);
    ASSERT_HAS(run("%s", line), "restricted to the landmarks");
    const double objective = number_at(restricted, "objective");
    ASSERT_NEAR(number_at(run_json("%s --seed 0", line), "objective"), objective, 0);
    cr_assert_neq(number_at(run_json("%s --seed 1", line), "objective"), objective);
}

Test(fit, length_scales_divide_the_columns)
{
    generate_values();
    const char *line = "phirisk fit values.csv --kernel rbf";
    ASSERT_NEAR(number_at(run_json("%s --gamma 1 --length-scales 2,2,2,2", line), "objective"),
                number_at(run_json("%s --gamma 0.25", line), "objective"), 1e-12);
}

Test(fit, the_emulated_gpu_gives_the_cpus_model)
{
    const char *module = getenv("PHIRISK_TEST_EMULATOR");
    if (!module) cr_skip_test("the emulator is not built");
    generate_classes();
    const char *line = "phirisk fit classes.svm --loss logistic --tol 1e-12 --model model";
    const double objective = number_at(run_json("%s", line), "objective");
    const char *scores = run("phirisk predict model classes.svm --output scores");
    setenv("PHIRISK_CUDA_MODULE", module, 1);
    const json_t *fit = run_json("%s", line);
    ASSERT_TEXT(text_at(fit, "device"), "cuda:0");
    ASSERT_HAS(text_at(fit, "device_name"), "emulator");
    ASSERT_NEAR(number_at(fit, "objective"), objective, 1e-12);
    assert_numbers(run("phirisk predict model classes.svm --output scores --device cuda:0"), scores,
                   1e-5);
    ASSERT_TEXT(text_at(run_json("%s --device cpu", line), "device"), "cpu");
    ASSERT_TEXT(text_at(run_json("phirisk devices"), "auto"), "cuda:0");
}

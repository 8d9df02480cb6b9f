/* Help, and command lines that are refused. */
#include "cli/command.h"

CommandSuite(usage);

Test(usage, help_and_version_go_to_standard_output)
{
    ASSERT_TEXT(run("phirisk --version"), text_of("phirisk %s\n", phi_version()));
    ASSERT_TEXT(run("phirisk help fit"), run("phirisk fit missing.csv -h"));
    ASSERT_TEXT(expect_exit(USAGE, "Try 'phirisk --help'", "phirisk").out, "");
    expect_exit(USAGE, "did you mean predict?", "phirisk predcit");
    expect_exit(FAILED, "No space left", "phirisk --help >/dev/full");
}

typedef struct refusal {
    const char *words, *message;
} refusal;

/* No file exists, so each is refused before anything is read. */
static void expect_bad_usage(const char *start, const refusal *refusals)
{
    for (const refusal *one = refusals; one->words; one++)
        ASSERT_TEXT(expect_exit(USAGE, one->message, "phirisk %s %s", start, one->words).out, "");
}
#define REFUSALS(...) ((const refusal[]){__VA_ARGS__, {0}})

Test(usage, a_flag_without_effect_is_refused)
{
    expect_bad_usage(
        "fit data",
        REFUSALS({"--C 1", "--C needs --loss"}, {"--gamma 1", "no effect without --kernel"},
                 {"--kernel linear --gamma 1", "--gamma has no effect"},
                 {"--kernel rbf --degree 2", "--degree has no effect"},
                 {"--kernel rbf --coef0 2", "--coef0 has no effect"},
                 {"--landmarks 5", "--landmarks has no effect"},
                 {"--length-scales 1", "--length-scales has no effect"},
                 {"--kernel rbf --landmark-rule pivoted", "without --landmarks"},
                 {"--kernel precomputed --standardize", "--standardize has no effect"},
                 {"--loss hinge --loss-param 1", "--loss-param has no effect"},
                 {"--class-weight 1=2", "has no classes"}, {"--word-labels", "targets are numbers"},
                 {"--plot a.png", "without candidates"}, {"--seed 1", "nothing is random"},
                 {"--criterion loo --cv 3", "uses no folds"}, {"--keep-duals", "without --model"},
                 {"--test-target y.npy", "without --test"},
                 {"--solver qr --warm-start m", "does not iterate"}));
    expect_bad_usage("",
                     REFUSALS({"predict m data --out a.npy --keep id", "holds only numbers"},
                              {"generate regression --rows 1 --columns 1 --classes 3", "no effect"},
                              {"generate classes --rows 1 --columns 1 --target y", "no effect"}));
}

Test(usage, a_bad_flag_or_value_is_named)
{
    expect_bad_usage(
        "fit data",
        REFUSALS({"--standardise", "did you mean --standardize?"}, {"--mu", "--mu needs a value"},
                 {"--mu 1 --alpha 1", "not both"}, {"--mu 1 --mu 2", "given twice"},
                 {"--mu -1", "not negative"}, {"--tol nan", "a positive number"},
                 {"--loss hinge --mu 0", "above 0"}, {"--loss ramp", "not convex"},
                 {"--loss l2", "square, absolute"}, {"--memory 4Q", "such as 512M"},
                 {"--kernel polynomial --coef0 -1", "not negative"}, {"--cv 1", "at least 2"},
                 {"--device gpu", "auto, cpu, cuda or cuda:N"}, {"more", "is a second"},
                 {"--loss hinge --criterion gcv", "--criterion gcv needs the square loss"},
                 {"--criterion error", "--criterion error needs a classifier's --loss"},
                 {"--mu auto --plot a.pdf", ".svg or .png"}));
    expect_bad_usage("", REFUSALS({"fit", "fit needs DATA"}, {"export m", "--to liblinear"},
                                  {"predict - -", "only once"}, {"show a b", "does not expect 'b'"},
                                  {"generate classes --rows 5", "--rows and --columns"}));
}

Test(usage, flags_are_held_to_the_data)
{
    generate_classes();
    run("phirisk generate regression --rows 9 --columns 2 --out x.npy --target y.npy");
    expect_bad_usage(
        "fit", REFUSALS({"classes.svm --ignore 1", "which is LIBSVM text"},
                        {"classes.svm --kernel rbf --length-scales 1,2", "each of the 4 columns"},
                        {"classes.svm --loss hinge --class-weight 7=2", "label 7"},
                        {"classes.svm --loss hinge --solver qr", "only the square loss"},
                        {"classes.svm --model classes.svm", "would overwrite the input"},
                        {"classes.svm --duals d.npy.gz", "written uncompressed"},
                        {"x.npy", "file; see --target"},
                        {"x.npy --target y.npy --precision f32", "float64 values keep their type"},
                        {"x.npy --target y.npy --test x.npy", "--test-target"},
                        {"classes.svm --test x.npy", "--test needs --test-target"}));
}

Test(usage, a_missing_gpu_is_a_failure_only_when_asked_for)
{
    generate_values();
    expect_exit(FAILED, "--device auto falls back", "phirisk fit values.csv --device cuda");
    const json_t *devices = run_json("phirisk devices");
    ASSERT_TEXT(text_at(devices, "auto"), "cpu");
    ASSERT_HAS(run("phirisk devices"), text_at(devices, "reason"));
    cr_assert_gt(number_at(devices, "devices.0.free_bytes"), 0);
}

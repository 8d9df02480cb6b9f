/* The manuals keep up with the command, and the command with the keys that scripts rely on. */
#include "cli/command.h"
#include "core/labels.h"
#include "io/bounds.h"

#include <stdlib.h>

CommandSuite(manuals);

static const char *manual(const char *name)
{
    return run("sed 's/\\\\-/-/g' '%s/docs/%s'", getenv("PHIRISK_TEST_SOURCE_DIR"), name);
}

static bool names_flag(const char *text, const char *flag)
{
    for (const char *at = text; (at = strstr(at, flag)); at++)
        if (strspn(at + strlen(flag), "abcdefghijklmnopqrstuvwxyz-") == 0) return true;
    return false;
}

Test(manuals, name_every_subcommand_and_flag)
{
    const char *page = manual("phirisk.1"), *guide = manual("command.md");
    char *commands =
        (char *)run("phirisk --help | sed -n '/^Subcommands/,/^$/s/^  \\([^ ]*\\).*/\\1/p'");
    ASSERT_HAS(commands, "fit\npredict\n");
    for (const char *command; *(command = strsep(&commands, "\n"));) {
        ASSERT_HAS(page, text_of("phirisk %s", command));
        ASSERT_HAS(guide, text_of("phirisk %s", command));
        ASSERT_HAS(run("phirisk %s --help | tee help", command),
                   text_of("Examples:\n  phirisk %s", command));
        char *flags = (char *)run("grep -o '^  --[^ ]*' help | tr -d ' '");
        ASSERT_HAS(flags, "--");
        for (const char *flag; *(flag = strsep(&flags, "\n"));) {
            cr_expect(names_flag(page, flag), "phirisk.1 lacks %s %s", command, flag);
            cr_expect(names_flag(guide, flag), "command.md lacks %s %s", command, flag);
        }
    }
}

/* Only the letters and digits, so that markup, case and line breaks do not count. */
#define BARE "tr A-Z a-z | tr -cd 'a-z0-9\\n'"

Test(manuals, the_man_page_says_of_each_flag_what_the_help_says)
{
    const char *page = run("sed 's/\\\\f[BIR]//g' '%s/docs/phirisk.1' | tr -d '\\n' | " BARE,
                           getenv("PHIRISK_TEST_SOURCE_DIR"));
    char *flags = (char *)run(
        "for c in $(phirisk --help | sed -n '/^Subcommands/,/^$/s/^  \\([^ ]*\\).*/\\1/p'); do "
        "phirisk $c --help; done | "
        "awk '/^  --/ { printf \"\\n%%s\", $0 } /^     / { printf \"%%s\", $0 }' | " BARE);
    ASSERT_HAS(flags, "\ntolgapthegaptoreach");
    for (const char *flag; (flag = strsep(&flags, "\n"));)
        cr_expect_not_null(strstr(page, flag), "phirisk.1 lacks %s", flag);
}

Test(manuals, state_the_limits_that_the_code_has)
{
    const char *guide = run("tr -d , <'%s/docs/files.md'", getenv("PHIRISK_TEST_SOURCE_DIR"));
    ASSERT_HAS(guide, text_of("| %d; in a table %d |", PHI_MAX_COLUMNS, PHI_MAX_TABLE_COLUMNS));
    ASSERT_HAS(guide, text_of("line breaks | %d MB |", PHI_MAX_LINE_BYTES >> 20));
    ASSERT_HAS(guide, text_of("| Classes | %d |", PHI_MAX_CLASSES));
    ASSERT_HAS(guide,
               text_of("| %d and %d MB of", PHI_MAX_CATEGORIES, PHI_MAX_CATEGORY_BYTES >> 20));
    ASSERT_HAS(guide, text_of("| %d KB; %d bytes |", PHI_MAX_NPY_HEADER_BYTES >> 10,
                              PHI_MAX_MODEL_HEADER_BYTES));
}

static void expect_documented(const char *guide, const json_t *value)
{
    size_t i;
    const char *key;
    const json_t *inner;
    json_array_foreach(value, i, inner) expect_documented(guide, inner);
    json_object_foreach((json_t *)value, key, inner)
    {
        cr_assert_not_null(strstr(guide, text_of("`%s`", key)), "command.md lacks the key %s", key);
        expect_documented(guide, inner);
    }
}

Test(manuals, name_every_json_key_and_the_promised_ones_are_there)
{
    static const struct {
        const char *words, *keys;
    } commands[] = {
        {"fit classes.svm --loss smoothed-hinge --C 1,2 --test classes.svm --model model",
         "status device solver rows columns ranks mu objective risk gap gap_of iterations passes "
         "seconds.read seconds.fit test.error"},
        {"risk model classes.svm", "risk error"},
        {"certify model classes.svm", "status objective risk gap"},
        {"show model", "loss labels intercept coef"},
        {"fit values.csv --target 4,5 --kernel polynomial --mu auto --test values.csv --model "
         "model",
         "loo outputs test.rmse"},
        {"show model", "support_coef"},
        {"fit classes.svm --loss hinge --l1 0.01,0.1 --probabilities",
         "l1 nonzero link.slope cv.auc cv.log_loss cv.balanced_error cv.baseline.error train.auc"},
        {"devices", "auto devices"},
        {"devices --check", "failures checks.0.outcome"},
        {"calibrate --loss hinge --eta 0.8 --theta 0.1 --excess 0.1 --score 1 --massart 0.5",
         "calibrated H H_minus minimiser psi bound"},
        {"ridge-risk --rows 9 --columns 2 --simulate --draws 3",
         "bias variance excess mu_best mu_rule bound least_squares"},
        {"tradeoff --rows 200 --columns 2 --passes 3 --mu 0.01 --no-sweep",
         "accuracy_winner baseline.score runs.0.loss runs.0.method runs.0.rows_per_second "
         "runs.0.trace.1.passes "
         "runs.0.trace.1.seconds runs.0.trace.1.suboptimality runs.0.trace.1.excess_surrogate "
         "runs.0.trace.1.bound runs.0.trace.1.excess_error"},
    };
    generate_classes();
    generate_values();
    const char *guide = manual("command.md");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        const json_t *printed = run_json("phirisk %s", commands[i].words);
        expect_documented(guide, printed);
        for (char *keys = (char *)text_of("%s", commands[i].keys); keys;)
            member(printed, strsep(&keys, " "));
    }
}

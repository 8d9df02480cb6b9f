/* Using a model: predict, risk, show and export. */
#include "cli/command.h"

#include <math.h>

CommandSuite(predict);

Test(predict, columns_are_matched_by_heading_and_need_no_target)
{
    write_text("train", "a,y,b\n1,1,0\n0,2,2\n");
    write_text("new", "id;b;a\n\"x, 1\";1;0\ny;0;3\n");
    run("phirisk fit train --target y --no-intercept --model model");
    assert_numbers(run("phirisk predict model - <new"), "0.8 1.5", 1e-15);
    const char *kept = run("phirisk predict model new --keep id --headings");
    ASSERT_HAS(kept, "id,predicted y\n\"x, 1\",0.");
    expect_exit(FAILED, "needs a column headed \"b\"",
                "printf 'a,c\\n1,2' | phirisk predict model -");
}

Test(predict, text_gzip_and_npy_hold_the_same_bits)
{
    generate_values();
    run("phirisk fit values.csv --model model && phirisk predict model values.csv --out p.npy && "
        "phirisk predict model values.csv --out p.gz");
    const char *text = run("phirisk predict model values.csv");
    ASSERT_TEXT(run("gzip -dc p.gz"), text);
    const numbers values = numbers_in(text);
    const phi_bytes npy = read_file("p.npy");
    cr_assert_eq(values.count, 60);
    ASSERT_HAS(npy.data + 10, "(60,)");
    cr_assert_arr_eq(npy.data + npy.size - 60 * sizeof(double), values.values, 60 * sizeof(double));
}

Test(predict, labels_are_the_users_own_and_scores_do_not_depend_on_them)
{
    const char *const pairs[][2] = {{"-1", "1"}, {"0", "1"}, {"10", "50"}, {"нет", "是"}};
    const char *first = NULL;
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        const char *low = pairs[i][0], *high = pairs[i][1];
        write_text("data", text_of("x,y\n4,%s\n0,%s\n1,%s\n3,%s\n", high, low, low, high));
        run("phirisk fit data --loss logistic --model model");
        ASSERT_TEXT(run("phirisk predict model data"),
                    text_of("%s\n%s\n%s\n%s\n", high, low, low, high));
        const char *scores = run("phirisk predict model data --output scores");
        if (!first) first = scores;
        ASSERT_TEXT(scores, first);
    }
    expect_exit(USAGE, "labels are words", "phirisk predict model data --out labels.npy");
}

Test(predict, probabilities_follow_the_link_and_sum_to_one)
{
    generate_classes();
    run("phirisk fit classes.svm --loss logistic --model model");
    const numbers scores = numbers_in(run("phirisk predict model classes.svm --output scores"));
    numbers p = numbers_in(run("phirisk predict model classes.svm --output probabilities"));
    cr_assert_eq(p.count, 80);
    for (int i = 0; i < 80; i++) ASSERT_NEAR(p.values[i], 1 / (1 + exp(-scores.values[i])), 1e-15);

    run("phirisk generate classes --rows 30 --columns 2 --classes 3 --out three && "
        "phirisk fit three --loss logistic --model model");
    p = numbers_in(run("phirisk predict model three --output probabilities"));
    cr_assert_eq(p.count, 90);
    for (int i = 0; i < 90; i += 3)
        ASSERT_NEAR(p.values[i] + p.values[i + 1] + p.values[i + 2], 1, 1e-15);

    run("phirisk fit three --loss hinge --model model");
    expect_exit(USAGE, "no probabilities", "phirisk predict model three --output probabilities");
    expect_exit(USAGE, "only exact kernel ridge", "phirisk predict model three --output variance");
}

Test(predict, a_gaussian_process_gives_its_variance)
{
    write_text("train", "x,y\n0,2\n");
    run("phirisk fit train --kernel rbf --gamma 1 --no-intercept --model model");
    /* 1 - k(x, 0)^2 / (1 + alpha), times the amplitude y^2 / (1 + alpha) */
    assert_numbers(run("printf 'x\\n0\\n1\\n99' | phirisk predict model - --output variance"),
                   text_of("1 %.17g 2", 2 - exp(-2)), 1e-14);
    run("phirisk fit train --kernel rbf --gamma 1 --no-intercept --amplitude 3 --model model");
    assert_numbers(run("printf 'x\\n0\\n99' | phirisk predict model - --output variance"), "1.5 3",
                   1e-14);
    expect_exit(USAGE, "exact kernel ridge", "phirisk fit train --amplitude 3");
}

Test(predict, a_model_keeps_its_index_base_and_width)
{
    write_text("from0", "1 0:1 1:2\n2 1:1 2:1\n4 0:2 2:3\n");
    write_text("from1", "1 1:1 2:2\n2 2:1 3:1\n4 1:2 3:3\n");
    run("phirisk fit from0 --model zero && phirisk fit from1 --model one");
    const char *want = run("printf '0 2:5\\n0 3:1\\n' | phirisk predict one -");
    ASSERT_TEXT(run("printf '0 1:5\\n0 2:1\\n' | phirisk predict zero -"), want);
    ASSERT_TEXT(
        expect_exit(DONE, "left out 1 value", "printf '1:5 9:1\\n2:1\\n' | phirisk predict zero -")
            .out,
        want);
    ASSERT_TEXT(run("echo 0 1:5 | phirisk predict zero -"),
                run("echo 0 2:5 | phirisk predict one -"));
    expect_exit(FAILED, "see --index-base", "phirisk predict one from0");
}

Test(predict, risk_takes_any_loss_of_the_models_kind)
{
    write_text("train", "1 1:1\n-1 1:-1\n");
    write_text("test", "x,w,y\n2,1,1\n0.5,1,1\n1,2,-1\n");
    run("phirisk fit train --loss hinge --C 10 --tol 1e-12 --model model"); /* f = x */
    const json_t *own = run_json("phirisk risk model test --weights w");
    ASSERT_NEAR(number_at(own, "risk"), 4.5 / 4, 1e-5);
    ASSERT_NEAR(number_at(own, "error"), 0.5, 0);
    ASSERT_NEAR(number_at(run_json("phirisk risk model test --ignore w --loss ramp"), "risk"), 0.5,
                1e-5);
    ASSERT_HAS(run("phirisk risk model test --ignore w --loss zero-one"), "33.33%");
    expect_exit(USAGE, "cannot score a classifier", "phirisk risk model train --loss huber");
}

static void check_export(const char *fit_flags, const char *format, const char *program)
{
    skip_unless_installed(program);
    const char *ours = run("phirisk fit data.svm %s --model model >/dev/null && "
                           "phirisk predict model data.svm",
                           fit_flags);
    assert_numbers(run("phirisk export model --to %s >exported && "
                       "%s -q data.svm exported theirs && cat theirs",
                       format, program),
                   ours, 1e-10);
}

Test(predict, exported_models_predict_alike)
{
    run("phirisk generate classes --rows 60 --columns 3 --classes 3 --out data.svm");
    check_export("--loss hinge --standardize", "liblinear", "liblinear-predict");
    check_export("--loss huber", "liblinear", "liblinear-predict");
    check_export("--loss logistic", "libsvm", "svm-predict");
    check_export("--loss hinge --kernel rbf", "libsvm", "svm-predict");
    check_export("--loss eps-insensitive --kernel polynomial", "libsvm", "svm-predict");
    check_export("--kernel rbf --landmarks 10", "libsvm", "svm-predict");
    expect_exit(FAILED, "cannot hold a kernel", "phirisk export model --to liblinear");
}

Test(predict, a_kernel_matrix_may_be_in_libsvms_own_form)
{
    write_text("numbered", "3 0:1 1:2 2:1\n-3 0:2 1:1 2:2\n");
    write_text("from0", "3 0:2 1:1\n-3 0:1 1:2\n");
    const char *line = "phirisk fit --kernel precomputed --no-intercept --model model";
    run("%s numbered", line); /* (K + I) c = y has c = (1.5, -1.5) */
    assert_numbers(run("printf '0 0:? 1:4 2:2\\n0 2:2' | phirisk predict model -"), "3 -3", 1e-14);
    expect_exit(FAILED, "see --index-base", "%s from0", line);
    run("%s from0 --index-base 0", line);
    assert_numbers(run("echo 0 0:4 1:2 | phirisk predict model -"), "3", 1e-14);
}

Test(predict, the_locale_changes_no_byte)
{
    generate_values();
    const char *line = "phirisk fit values.csv --alpha 0.5 --model model >/dev/null && cksum model "
                       "&& phirisk predict model values.csv && phirisk show model --json";
    ASSERT_TEXT(run("export LC_ALL= LC_NUMERIC=%s; %s", decimal_comma_locale(), line),
                run("export LC_ALL=C; %s", line));
}

Test(predict, a_damaged_model_is_an_error)
{
    generate_values();
    run("phirisk fit values.csv --model model");
    const phi_bytes model = read_file("model");
    for (int64_t length = 0; length < model.size; length += model.size / 4 - 1) {
        write_bytes("cut", model.data, length);
        ASSERT_TEXT(expect_exit(FAILED, "cannot load cut", "phirisk predict cut values.csv").out,
                    "");
    }
    model.data[model.size - 20] ^= 1;
    write_bytes("changed", model.data, model.size);
    expect_exit(FAILED, "checksum", "phirisk show changed");
    expect_exit(FAILED, "not a model file", "phirisk predict values.csv model");
}

Test(predict, an_empty_line_that_could_be_a_row_is_refused)
{
    run("printf 'x,y\\n1,2\\n2,4\\n3,7\\n' | phirisk fit - --model table; "
        "printf '2 1:1\\n4 2:2\\n' | phirisk fit - --model sparse");
    expect_exit(FAILED, "line 3, column 1 (x): the cell is empty",
                "printf 'x\\n1\\n\\n3\\n' | phirisk predict table -");
    expect_exit(FAILED, "line 2: among rows with no label",
                "printf '1:1\\n\\n2:1\\n' | phirisk predict sparse -");
    cr_assert_eq(numbers_in(run("printf 'x\\n1\\n3\\n\\n' | phirisk predict table -")).count, 2);
    cr_assert_eq(numbers_in(run("printf '1:1\\n0\\n2:1\\n\\n' | phirisk predict sparse -")).count,
                 3);
}

Test(predict, an_unseen_word_among_booleans_scores_as_false)
{
    write_text("data", "b,y\nyes,1\nno,2\nyes,1\n");
    write_text("new", "b\nUnknown\n");
    run("phirisk fit data --mu 0 --model model");
    expect_exit(DONE, "b=Unknown", "phirisk predict model new");
    ASSERT_NEAR(strtod(shell("bin/phirisk predict model new").out, NULL), 2, 1e-12);
}

Test(predict, a_score_that_overflows_is_an_error)
{
    write_text("data", "a,b,y\n0.01,0,yes\n0,0.01,no\n0.02,0.01,yes\n0.01,0.02,no\n");
    write_text("far", "a,b\n1,2\n1e308,1e308\n");
    run("phirisk fit data --loss logistic --standardize --model model");
    expect_exit(FAILED, "row 2 are so large", "phirisk predict model far");
    expect_exit(FAILED, "row 2 are so large", "phirisk predict model far --output scores");
}

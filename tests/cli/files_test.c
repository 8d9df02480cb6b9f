/* Data files through the command: generated, untidy, larger than memory, and hostile. */
#include "cli/command.h"

#include <stdlib.h>

CommandSuite(files);

static double objective_of(const char *line)
{
    return number_at(run_json("%s", line), "objective");
}

Test(files, every_generated_format_holds_the_same_rows)
{
    run("for out in a.csv a.svm.gz 'x.npy --target y.npy --truth truth'; do "
        "phirisk generate regression --rows 50 --columns 3 --noise 0 --seed 7 --out $out; done");
    const double objective = objective_of("phirisk fit a.csv");
    ASSERT_NEAR(objective_of("cat a.svm.gz | phirisk fit -"), objective, 1e-15);
    ASSERT_NEAR(objective_of("phirisk fit x.npy --target y.npy"), objective, 1e-15);
    const double rounded = objective_of("phirisk fit a.csv --precision f32");
    cr_assert_neq(rounded, objective);
    ASSERT_NEAR(rounded, objective, 1e-7);

    const json_t *fit = run_json("phirisk fit x.npy --target y.npy --alpha 0 --model model "
                                 "--test x.npy --test-target y.npy");
    ASSERT_NEAR(number_at(fit, "test.rmse"), 0, 1e-14);
    ASSERT_NEAR(number_at(run_json("phirisk show model"), "coef.0.2"),
                numbers_in(read_file("truth").data).values[2], 1e-14);
}

Test(files, each_ambiguity_is_settled_by_the_flag_that_is_named)
{
    static const struct {
        const char *text, *flags;
    } files[] = {
        {"a;y\n1,500;2\n2,000;3\n4,500;1\n", "--decimal ','"},
        {"h\xF6he,y\n1.5,2\n2,3\n4.5,1\n", "--encoding windows-1252"},
        {",a,y\n0,1.5,2\n1,2,3\n2,4.5,1\n", "--ignore 1"},
        {"Title\n1.5,2\n2,3\n4.5,1\n", "--skip-lines 1"},
        {"2024,y\n1.5,2\n2,3\n4.5,1\n", "--header"},
        {"a!y\n1.5!2\n2!3\n4.5!1\n", "--delimiter '!'"},
    };
    const double clean = objective_of("printf '1.5,2\\n2,3\\n4.5,1' | phirisk fit -");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        write_text("data", files[i].text);
        const char *flags = files[i].flags;
        expect_exit(FAILED, text_of("%.*s", (int)strcspn(flags, " "), flags), "phirisk fit data");
        ASSERT_NEAR(objective_of(text_of("phirisk fit data %s", flags)), clean, 0);
    }
}

Test(files, what_is_passed_over_is_said_and_a_bad_cell_has_its_place)
{
    write_text("data", "\xEF\xBB\xBFSales\r\n\r\n\"a\";\"y\"\r\n1,5; 2\r\n\r\n2;3\r\n");
    expect_exit(DONE, "took 2 lines above the table for a title", "phirisk fit data");
    ASSERT_TEXT(expect_exit(DONE, "", "phirisk fit data --quiet").err, "");
    expect_exit(FAILED, "data, line 7, column 2 (y): the cell is empty",
                "echo '4;' >>data; phirisk fit data --model model");
    expect_exit(FAILED, "cannot open model", "phirisk fit model");
    expect_exit(FAILED, "needs two classes", "printf '1,5\\n2,5' | phirisk fit - --loss hinge");
}

Test(files, a_result_may_be_named_like_a_column_but_not_like_an_input)
{
    write_text("data", "x,price,w,f\n0,0,1,a\n1,1,1,b\n2,1,1,a\n3,3,1,b\n");
    for (const char *const *name = NAMES("price", "price", "w", "f", NULL); *name; name++)
        run("phirisk fit data --target price --weights w --folds f --model %s", *name);
    run("phirisk fit data --ignore f,w --solver cg --warm-start w --model w");
    expect_exit(USAGE, "the same file", "phirisk fit data --ignore f,w --warm-start w --duals w");
    run("phirisk predict w data --target price --out price");
    run("phirisk generate regression --rows 9 --columns 2 --out x.npy --target y.npy; "
        "gzip <y.npy >packed");
    expect_exit(USAGE, "the same file", "phirisk fit x.npy --target y.npy --model ./y.npy");
    expect_exit(USAGE, "the same file", "phirisk fit x.npy --target packed --duals packed");
    expect_exit(USAGE, "the same file",
                "phirisk generate regression --rows 9 --columns 2 --out z.npy --target z.npy");
}

Test(files, doubtful_labels_are_pointed_out)
{
    write_text("data", "x,y\n1,yes\n2,no\n3,NA\n4,Yes\n");
    expect_exit(FAILED, "--word-labels", "phirisk fit data --loss logistic");
    expect_exit(DONE, "'NA' is a class", "phirisk fit data --loss logistic --word-labels");
    write_text("data", "x,y\n1,yes\n2,no\n3,?\n");
    expect_exit(FAILED, "--missing drop", "phirisk fit data --loss logistic");
    run("for x in 1 2 3 4 5 6 7 8; do echo $x,yes; echo -$x,no; done >data");
    ASSERT_TEXT(expect_exit(DONE, "", "phirisk fit data --loss logistic").err, "");
    expect_exit(DONE, "'yes.' is a class of one row\n",
                "echo 9,yes. >>data; phirisk fit data --loss logistic");
}

Test(files, a_tube_that_holds_every_target_is_pointed_out)
{
    run("printf '1,0.04\\n2,0.04\\n3,0.10\\n4,0.16\\n' >data");
    expect_exit(DONE, "no support rows", "phirisk fit data --loss eps-insensitive --kernel rbf");
    expect_exit(DONE, "no support rows", "phirisk fit data --loss eps-insensitive");
    ASSERT_TEXT(
        expect_exit(DONE, "",
                    "phirisk fit data --loss eps-insensitive --kernel rbf --loss-param 0.01")
            .err,
        "");
}

Test(files, about_as_many_classes_as_rows_are_pointed_out)
{
    run("for x in $(seq 12); do echo $x,$((x * x)); done >data");
    expect_exit(DONE, "12 classes in 12 rows", "phirisk fit data --loss logistic");
    expect_exit(DONE, "12 classes in 12 rows", "phirisk fit data --loss hinge --word-labels");
    ASSERT_TEXT(expect_exit(DONE, "", "phirisk fit data").err, "");
    ASSERT_TEXT(expect_exit(DONE, "", "cat data data >twice; phirisk fit twice --loss hinge").err,
                "");
}

Test(files, rows_beyond_the_budget_are_streamed_to_the_same_fit)
{
    run("for out in a.csv a.svm 'x.npy --target y.npy'; do "
        "phirisk generate regression --rows 3000 --columns 8 --out $out; done");
    const json_t *resident = run_json("phirisk fit a.csv");
    cr_assert(json_is_false(member(resident, "streamed")));
    for (const char *const *data = NAMES("a.csv", "a.svm", "x.npy --target y.npy", NULL); *data;
         data++) {
        const json_t *fit = run_json("phirisk fit %s --memory 200K --threads 2", *data);
        cr_assert(json_is_true(member(fit, "streamed")), "%s", *data);
        ASSERT_NEAR(number_at(fit, "objective"), number_at(resident, "objective"), 1e-13);
    }
    expect_exit(FAILED, "see --memory", "cat a.csv | phirisk fit - --memory 200K");
    expect_exit(FAILED, "--landmarks", "phirisk fit a.csv --kernel rbf --memory 200K");
    const char *refusal =
        expect_exit(FAILED, "216000 more bytes", "phirisk fit a.csv --loss absolute --memory 100K")
            .err;
    ASSERT_HAS(refusal, "needs ");
    const long needed = strtol(strstr(refusal, "needs ") + strlen("needs "), NULL, 10);
    run("phirisk fit a.csv --loss absolute --memory %ld", needed + 216000);
}

Test(files, a_size_that_a_file_only_claims_is_refused_under_a_cap)
{
    skip_if_sanitised();
    write_text("wide", "1 2000000000:1\n-1 \n");
    write_npy("long.npy", "{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000, 128), }",
              "", 0);
    write_bytes("model", "\0\0\0\0\0\1\0\0{}      ", 16);
    const char *capped = "ulimit -v 1048576; OMP_NUM_THREADS=1 phirisk";
    expect_exit(FAILED, "past the limit", "%s fit wide", capped);
    write_text("stray", "1 99999999:1\n-1 \n");
    ASSERT_HAS(expect_exit(FAILED, "99999999 columns, used or not", "%s fit stray", capped).err,
               "renumbering the columns");
    expect_exit(FAILED, "its header claims", "%s fit long.npy --target long.npy", capped);
    expect_exit(FAILED, "its header claims", "gzip <long.npy | (%s fit - --target long.npy)",
                capped);
    expect_exit(FAILED, "past the limit", "%s show model", capped);
}

Test(files, the_published_examples_run)
{
    const json_t *svm =
        run_json("phirisk fit '%s' --loss hinge --C 1", test_data_path("heart_scale/heart_scale"));
    ASSERT_NEAR(number_at(svm, "objective"), 0.342494, 2e-6);
    const json_t *ridge = run_json("phirisk fit '%s' --target RMSD --standardize",
                                   test_data_path("casp/CASP.csv.gz"));
    cr_assert(number_at(ridge, "rows") == 45730 && number_at(ridge, "columns") == 9);
    run("phirisk fit '%s' --skip-lines 60 --target 1 --alpha 0 --model model",
        test_data_path("nist_strd/Norris.dat"));
    ASSERT_NEAR(number_at(run_json("phirisk show model"), "coef.0.0"), 1.00211681802045, 1e-13);
}

/* ---- Text stays text ------------------------------------------------------------------------- */

#define CODE "`touch ran`\";system('touch ran');\"$(touch ran) <b>&_{x}"
#define QUOTED_CODE "\"`touch ran`\"\";system('touch ran');\"\"$(touch ran) <b>&_{x}\""

Test(files, a_heading_is_never_run_or_marked_up)
{
    skip_unless_installed("gnuplot");
    write_text("data", "x,z," QUOTED_CODE "\n0,1,0\n1,0,2\n2,3,1\n3,1,5\n");
    const json_t *fit =
        run_json("phirisk fit data --target 2,3 --mu auto --plot '$(touch ran).svg'");
    ASSERT_TEXT(text_at(fit, "outputs.1.name"), CODE);
    ASSERT_HAS(read_file("$(touch ran).svg").data,
               "system('touch ran');\"$(touch ran) &lt;b>&amp;_{x}");
    run("test ! -e ran");
}

Test(files, a_spreadsheet_finds_no_formula)
{
    write_text("data", "@id,x,y\n=1+1,0,-ve\n-2.5,0,-ve\n+A1,9,@yes\na;=1,9,@yes\n-,9,@yes\n");
    run("phirisk fit data --ignore 1 --loss logistic --model model");
    ASSERT_TEXT(
        run("phirisk predict model data --keep 1 --headings"),
        "'@id,predicted label\n'=1+1,'-ve\n-2.5,'-ve\n'+A1,'@yes\n\"a;=1\",'@yes\n-,'@yes\n");
    ASSERT_TEXT(text_at(run_json("phirisk show model"), "labels.0"), "-ve");
}

Test(files, a_terminal_gets_no_control_character)
{
    write_text("data", "\033[2Jx,y\n0,\"a\nb\"\n1,\033]0;c\a\n");
    const char *shown =
        run("phirisk fit data --loss hinge --model '\033m\xff' && phirisk show '\033m\xff'");
    cr_assert_null(strpbrk(shown, "\033\a\xff"), "%s", shown);
    ASSERT_HAS(shown, "\\x1b[2Jx");
    ASSERT_HAS(shown, "a\\x0ab");
    expect_exit(FAILED, "cannot open \\x1b[2J", "phirisk fit '\033[2J'");
    const json_t *fit = run_json("phirisk fit data --loss hinge --model 'm\xff'");
    ASSERT_TEXT(text_at(fit, "labels.1"), "a\nb");
    ASSERT_TEXT(text_at(fit, "model"), "m\\xff");
}

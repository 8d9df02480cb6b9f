/* phirisk-mpi, against phirisk on the same rows. */
#include "mpi/launch.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

LaunchSuite(command);

static ending alone(const char *arguments)
{
    const ending run = launch(getenv("PHIRISK_TEST_COMMAND"), arguments);
    ASSERT_ENDED(run, 0);
    return run;
}

static ending shared(int ranks, const char *arguments)
{
    return launch_ranks(ranks, NULL, getenv("PHIRISK_TEST_MPI_COMMAND"), arguments);
}

/* Output from a second rank would not parse. */
static double number_in(ending run, const char *group, const char *key)
{
    json_t *document = json_loads(run.out, 0, NULL);
    const json_t *value = json_object_get(group ? json_object_get(document, group) : document, key);
    cr_assert(json_is_number(value), "there is no %s in:\n%s%s", key, run.out, run.err);
    const double number = json_number_value(value);
    json_decref(document);
    return number;
}

static void assert_same_fit(ending one, ending several, int ranks)
{
    ASSERT_ENDED(several, 0);
    cr_assert_eq(number_in(several, NULL, "ranks"), ranks);
    cr_assert_eq(number_in(several, NULL, "rows"), number_in(one, NULL, "rows"));
    cr_assert_eq(number_in(several, NULL, "columns"), number_in(one, NULL, "columns"));
    cr_assert_gt(number_in(several, NULL, "bytes_exchanged"), 0);
    const double objective = number_in(one, NULL, "objective");
    const double gap = fmax(number_in(one, NULL, "gap"), number_in(several, NULL, "gap"));
    ASSERT_NEAR(number_in(several, NULL, "objective"), objective, (gap + 1e-12) * objective);
}

static ending check_fit(int ranks, const char *arguments)
{
    const ending one = alone(arguments), several = shared(ranks, arguments);
    assert_same_fit(one, several, ranks);
    return several;
}

static void assert_said_once(ending run, int status, const char *words)
{
    ASSERT_ENDED(run, status);
    const char *first = strstr(run.err, words);
    cr_assert(first && !strstr(first + 1, words), "%s", run.err);
}

Test(command, splits_a_npy_file_and_writes_one_model)
{
    alone("generate regression --rows 1001 --columns 5 --out x.npy --target y.npy");
    const ending fit = check_fit(3, "fit x.npy --target y.npy --mu auto --standardize --model m "
                                    "--test x.npy --test-target y.npy --json");
    const ending scored = alone("risk m x.npy --target y.npy --json");
    ASSERT_NEAR(number_in(scored, NULL, "risk"), number_in(fit, NULL, "risk"), 1e-12);
    ASSERT_NEAR(number_in(scored, NULL, "rmse"), number_in(fit, "test", "rmse"), 1e-12);
}

Test(command, deals_the_folds_that_one_process_deals)
{
    alone("generate classes --rows 90 --columns 3 --classes 3 --out rows.csv");
    const char *line = "fit rows.csv --loss square-margin --cv 4 --seed 5 --tol 1e-14 --json";
    ASSERT_NEAR(number_in(shared(3, line), "cv", "risk"), number_in(alone(line), "cv", "risk"),
                1e-7);
}

Test(command, splits_a_table_and_streams_its_parts)
{
    alone("generate classes --rows 4000 --columns 40 --classes 3 --out rows.csv");
    const ending fit = check_fit(2, "fit rows.csv --loss logistic --memory 600K --json");
    cr_assert_not_null(strstr(fit.out, "\"streamed\": true"), "%s", fit.out);
}

Test(command, splits_gzip_text_for_a_fit_with_landmarks_and_for_its_risk)
{
    alone("generate classes --rows 700 --columns 4 --format libsvm --out rows.gz");
    const ending fit =
        check_fit(3, "fit rows.gz --loss hinge --kernel rbf --landmarks 20 --model m --json");
    const ending scored = shared(2, "risk m rows.gz --json");
    cr_assert_eq(number_in(scored, NULL, "rows"), 700);
    ASSERT_NEAR(number_in(scored, NULL, "risk"), number_in(fit, NULL, "risk"), 1e-9);
}

Test(command, takes_a_table_a_rank_with_no_rows_or_one_class)
{
#define HEADER "a,b,fold,label\n"
#define CATS "1,2,x,cat\n2,1,y,cat\n0,1,x,cat\n"
#define OTHERS "3,1,y,dog\n1,5,x,ant\n4,4,x,dog\n2,6,y,ant\n"
    write_text("none", HEADER);
    write_text("cats", HEADER CATS);
    write_text("others", HEADER OTHERS);
    write_text("all", HEADER CATS OTHERS);
#define FLAGS " --loss hinge --class-weight dog=2 --folds fold --model m --json"
    const ending one = alone("fit all" FLAGS);
    assert_same_fit(one, shared(3, "fit none cats others" FLAGS), 3);
    const char *shown = alone("show m").out;
    cr_assert(strstr(shown, "ant") && strstr(shown, "cat") && strstr(shown, "dog"), "%s", shown);
}

/* Only the second file shows that columns count from 0, and only the first how many there are. */
Test(command, agrees_on_the_columns_of_libsvm_files)
{
#define FIRST "1 1:1 7:2\n2 2:1\n"
#define SECOND "3 0:1 1:2\n-1 0:4\n"
    write_text("first", FIRST);
    write_text("second", SECOND);
    write_text("both", FIRST SECOND);
    assert_same_fit(alone("fit both --json"), shared(2, "fit first second --json"), 2);
}

Test(command, takes_a_npy_file_a_rank_only_with_targets_for_each)
{
    alone("generate regression --rows 30 --columns 2 --out x.npy --target y.npy");
    alone("generate regression --rows 30 --columns 2 --out u.npy --target v.npy --seed 1");
    const ending fit = shared(2, "fit x.npy u.npy --target y.npy --target v.npy --model m --json");
    const double first = number_in(alone("risk m x.npy --target y.npy --json"), NULL, "risk");
    const double second = number_in(alone("risk m u.npy --target v.npy --json"), NULL, "risk");
    ASSERT_NEAR(number_in(fit, NULL, "risk"), (first + second) / 2, 1e-12);
    assert_said_once(shared(2, "fit x.npy u.npy --target y.npy"), 2, "once for each");
}

Test(command, names_the_rank_and_line_of_a_bad_cell_and_writes_nothing)
{
    write_text("rows.csv", "a,y\n1,1\n2,2\n3,3\n4,4\n5,5\n6,6\n7,7\n8,1e999\n");
    const ending run = shared(2, "fit rows.csv --model m");
    assert_said_once(run, 1, "rank 1: ");
    cr_assert(strstr(run.err, "line 9") && !*run.out && access("m", F_OK) != 0, "%s", run.err);
}

Test(command, refuses_a_row_of_totals_and_reads_line_breaks_in_cells)
{
    write_text("totals", "id,a,y\nr,1,5\ns,2,6\nt,3,7\nu,4,8\nTotal,10,26\n");
    assert_said_once(shared(2, "fit totals --ignore id"), 1, "line 6: this is the total");
    write_text("notes", "id,a,y\n\"x\nr,3,4\nr,5,6\n\",1,2\nr,7,8\n");
    check_fit(2, "fit notes --ignore id --json");
}

Test(command, merges_categories_and_means_and_reports_each_column_once)
{
    write_text("rows", "x,c,y\n1,red,1\n,red,2\n4,blue,4\n5,,3\n7,green,9\nNA,green,5\n");
    assert_said_once(shared(2, "fit rows"), 1, "line 5, column 2 (c)");
    check_fit(2, "fit rows --missing mean --json");
}

Test(command, remarks_on_the_rows_of_all_ranks)
{
#define PAIRS "1,no\n2,yes\n3,no\n4,yes\n5,no\n6,yes\n7,no\n8,yes\n"
    write_text("words", "x,y\n" PAIRS PAIRS "9,yes.\n");
    assert_said_once(shared(2, "fit words --loss logistic"), 0, "'yes.' is a class of one row");
    write_text("train", "1 1:1\n2 1:2\n");
    write_text("test", "1 1:1 2:1\n2 1:2 2:1\n");
    assert_said_once(shared(2, "fit train --test test"), 0, "left out 2 values");
}

Test(command, refuses_tables_of_different_widths)
{
    write_text("first", "1,2,3\n2,1,5\n");
    write_text("second", "1,3\n2,5\n");
    assert_said_once(shared(2, "fit first second"), 1, "different numbers of columns");
}

Test(command, refuses_an_exact_kernel_fit_and_duals)
{
    write_text("rows.csv", "1,1\n2,3\n3,2\n");
    assert_said_once(shared(2, "fit rows.csv --kernel rbf"), 2, "--landmarks");
    assert_said_once(shared(2, "fit rows.csv --duals d"), 2, "a single rank");
}

Test(command, keeps_the_model_of_a_fit_that_did_not_converge)
{
    alone("generate classes --rows 300 --columns 4 --out rows.csv");
    assert_said_once(shared(2, "fit rows.csv --loss hinge --max-passes 2 --model m"), 3,
                     "not converged");
    alone("show m");
}

Test(command, leaves_other_subcommands_to_rank_0)
{
    const char *const arguments = "generate regression --rows 3 --columns 2";
    cr_assert_str_eq(shared(2, arguments).out, alone(arguments).out);
}

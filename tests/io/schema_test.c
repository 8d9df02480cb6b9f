/* Tables with words, missing values and thousands separators, and the models that remember them. */
#include "core/model.h"
#include "io/bounds.h"
#include "io/files.h"

FileSuite(schema);

#define LABELS .target_kind = PHI_TARGETS_LABELS
#define PREDICTING(fitted) .model = (fitted), .target_kind = PHI_TARGETS_NONE

Test(schema, booleans_are_one_and_zero_in_any_case)
{
    const char *rows = "1 > 5; 0 > 6; 1 > 7;";
    expect_rows(CASES({"a,y\nTrue,5\nFalse,6\nTrue,7\n", rows}, {"TRUE,5\nfalse,6\ntrue,7\n", rows},
                      {"a,y\nyes,5\nNo,6\nYES,7\n", rows}, {"a,y\n1,yes\n2,No\n", "1 > 1; 2 > 0;"},
                      {"a,y\nyes,5\nno,6\nmaybe,7\n", "0 0 1 > 5; 0 1 0 > 6; 1 0 0 > 7;"}),
                NULL);
    expect_rows(CASES({"a,y\nyes,5\nno,6\n", "0 1 > 5; 1 0 > 6;"}), OPTIONS(CATEGORICAL("a")));
    expect_rows(CASES({"a,y\n1,Yes\n2,no\n3,yes\n", "1 > 1; 2 > 0; 3 > 1;"}), OPTIONS(LABELS));
    expect_refusals(CASES({"a,y\nyes,5\nno,6\n1,7\n", "line 4, column 1 (a): \"1\" is a number"}),
                    NULL);
}

Test(schema, words_are_categories_in_byte_order)
{
    const char *text = "c,x,code,y\nred,2,A12,5\nblue,3,A11,6\nNone,4,A12,7\n";
    for (phi_type type = PHI_F64; type <= PHI_F32; type++)
        expect_rows(CASES({text, "0 0 1 2 0 1 > 5; 0 1 0 3 1 0 > 6; 1 0 0 4 0 1 > 7;"}),
                    OPTIONS(.type = type));
    phi_reader *reader = open_reader("data", NULL);
    ASSERT_TEXT(info_of(reader).column_names[2], "c=red");
    ASSERT_TEXT(info_of(reader).column_names[3], "x");
    cr_assert_eq(info_of(reader).schema->columns[2].category_count, 2);
    phi_reader_free(reader);

    expect_rows(CASES({"zip,y\n02139,1\n10001,2\nK1A,3\n", "1 0 0 > 1; 0 1 0 > 2; 0 0 1 > 3;"}),
                OPTIONS(CATEGORICAL("zip")));
    expect_refusals(CASES({"a,y\n1,2\n", "is no feature"}), OPTIONS(CATEGORICAL("y")));
    reader = open_reader(write_text("data", "a,y\n1,2\n"), NULL);
    cr_assert_null(info_of(reader).schema);
    phi_reader_free(reader);
}

Test(schema, words_that_are_no_categories_are_refused)
{
    expect_refusals(
        CASES({"a,y\n11,1\n12a,2\n13,3\n", "line 3, column 1 (a): \"12a\" is not a number"},
              {"a,y\n12a,1\n11,2\n13,3\n", "line 2, column 1 (a): \"12a\" is not a number"},
              {"id,y\nu1,1\nu2,1\nu3,1\nu4,1\nu5,1\n", "nearly all different"},
              {"d,y\n2024-01-05,1\n2024-01-05,2\n", "dates"}, {"d,y\n31.1.24,1\n", "dates"},
              {"d,y\n5 Jan 2024,1\n", "dates"}, {"5 Jan 2024,1\n", "dates"},
              {"d,y\n1/5/2024 9:30,1\n", "[ignored]"}, {"p,y\n$12,1\n$12,2\n", "units"},
              {"p,y\n5 %,1\n", "units"},
              {"a,b,y\n,1,2\nNA,3,4\n", "column 1 (a): every value is missing"},
              {"a,y\n1,2\na,y\n3,4\n", "heading again"}),
        NULL);
    expect_rows(CASES({"m,age,term,y\nMay,10-19,36 months,1\n", "1 1 1 > 1;"}), NULL);
    expect_rows(CASES({"d,y\n2024-01,1\n2024-02,2\n", "1 0 > 1; 0 1 > 2;"}),
                OPTIONS(CATEGORICAL("d")));
}

Test(schema, words_that_differ_only_in_case_are_ambiguous)
{
    const char *labels = "x,y\n1,villa\n2,flat\n3,Villa\n", *kinds = "k,y\nёж,1\nflat,2\nЁж,3\n";
    expect_refusals(
        CASES({labels, "line 4, column 2 (y): \"Villa\" differs only in case or typography from "
                       "\"villa\" on line 2"},
              {labels, "[target_kind]"}, {kinds, "[categorical]"}),
        OPTIONS(LABELS));
    expect_refusals(CASES({"k,y\nCaf\u00e9,1\ncafE\u0301,2\n", "typography"},
                          {"k,y\nred.,1\nred,2\n", "\"red.\" on line 2"},
                          {"k,y\n\uff52ed,1\nred,2\n", "typography"},
                          {"k,y\na  b,1\na\u00a0b,2\n", "typography"}),
                    NULL);
    expect_rows(
        CASES({"k,y\ncaf\u00e9,1\ncafe\u0300,2\ncafe,3\n", "0 0 1 > 1; 0 1 0 > 2; 1 0 0 > 3;"}),
        NULL);
    expect_rows(CASES({labels, "1 > 2; 2 > 1; 3 > 0;"}), OPTIONS(.target_kind = PHI_TARGETS_WORDS));
    expect_rows(CASES({kinds, "0 0 1 > 1; 1 0 0 > 2; 0 1 0 > 3;"}), OPTIONS(CATEGORICAL("k")));
}

Test(schema, a_first_row_of_words_is_not_lost_as_a_header)
{
    const char *text = "red,big,p\nblue,big,e\nred,small,p\n";
    expect_refusals(CASES({text, "line 1: \"red\" is also a value"}), OPTIONS(LABELS));
    expect_rows(CASES({text, "0 1 1 0 > 1; 1 0 1 0 > 0; 0 1 0 1 > 1;"}),
                OPTIONS(LABELS, .header = PHI_HEADER_ABSENT));
    phi_model *model = model_for("data", OPTIONS(LABELS, .header = PHI_HEADER_ABSENT));
    expect_rows(CASES({"pink,big\n", "0 0 1 0;"}, {"colour,size\nred,big\n", "0 1 1 0;"}),
                OPTIONS(PREDICTING(model)));
    phi_model_free(model);
    expect_rows(CASES({"c,y\nred,p\nblue,e\n", "0 1 > 1; 1 0 > 0;"}), OPTIONS(LABELS));
}

Test(schema, thousands_separators_are_read_where_the_column_shows_the_marks)
{
    const char *rows = "1500.5 > 1; -2214 > 2;";
    expect_rows(CASES({"a,y\n\"1,500.50\",1\n\"-2,214\",2\n", rows},
                      {"a;y\n1.500,50;1\n-2.214;2\n", rows}, {"a;y\n1 500,50;1\n-2 214;2\n", rows},
                      {"a\ty\n1\u202f500,5\t1\n-2214\t2\n", rows},
                      {"a;y\n1'500.5;1\n-2'214;2\n", rows},
                      {"a,y\n\"2,214\",1\n0.5,2\n", "2214 > 1; 0.5 > 2;"},
                      {"a\ty\n2.214\t1\n1.000.000\t2\n", "2214 > 1; 1000000 > 2;"},
                      {"a,y\n\"12,34,567\",1\n", "1234567 > 1;"}),
                NULL);
    const char *open = "a,b,y\n\"2,214\",0.5,1\n";
    expect_refusals(CASES({open, "line 2, column 1 (a): \"2,214\" has a mark that could"},
                          {"a,y\n\"1,50.5\",1\n2,3\n", "not a number"}),
                    NULL);
    expect_rows(CASES({open, "2214 0.5 > 1;"}), OPTIONS(.decimal_mark = '.'));
}

/* More rows of whole numbers than the sample has lie between the first line and the rest. */
static const char *with_long_middle(const char *first, const char *rest)
{
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "a;y\n%s", first));
    for (int i = 0; i < 150; i++) ASSERT_OK(phi_bytes_print(&text, ";1\n"));
    ASSERT_OK(phi_bytes_print(&text, "%s", rest));
    return lasting(text).data;
}

Test(schema, evidence_is_sought_past_the_sample_even_in_a_pipe)
{
    const phi_reader_options *dropping = OPTIONS(.missing = PHI_MISSING_DROP);
    const text_case *cases =
        CASES({with_long_middle("1.500;2\n", "2,5;3\n"), "1500 > 2; 2.5 > 3;"},
              {with_long_middle("1.500;2\n", "2.5;3\n"), "1.5 > 2; 2.5 > 3;"},
              {with_long_middle("1.500;0,5\n", "1.000.000;3\n"), "1500 > 0.5; 1000000 > 3;"},
              {with_long_middle("", "red;3\n"), "1 > 3;"});
    expect_rows(cases, dropping);
    for (; cases->text; cases++) {
        pipe_to_standard_input(cases->text, (int64_t)strlen(cases->text));
        ASSERT_TEXT(outcome_of("-", dropping), cases->outcome);
    }
}

Test(schema, blanks_may_mix_with_a_tab_before_a_quoted_name)
{
    expect_rows(CASES({"18.0   8  1\t\"ford torino\"\n15.0   6  2\t\"buick 320\"\n",
                       "8 1 > 18; 6 2 > 15;"}),
                OPTIONS(TARGET("1"), IGNORE("4")));
    expect_refusals(CASES({"% a comment\n\n@RELATION iris\n@attribute a numeric\n", "ARFF"}), NULL);
}

static const char gaps[] = "x,b,c,w,y\n1,yes,red,1,5\n,no,blue,1,6\n4,?,NA,2,7\n"
                           "9,no,green,1,NaN\n7,yes,red,,8\n1,no,red,3,9\n";

Test(schema, missing_values_are_refused_dropped_or_filled)
{
    expect_refusals(CASES({gaps, "line 3, column 1 (x): the cell is empty"}, {gaps, "[missing]"}),
                    NULL);
    phi_reader *reader = open_reader("data", OPTIONS(.weights = "w", .missing = PHI_MISSING_DROP));
    ASSERT_TEXT(rows_of(reader), "1 1 1 > 5 * 1; 1 0 1 > 9 * 3;");
    cr_assert_eq(info_of(reader).dropped_rows, 4);
    phi_reader_free(reader);

    reader = open_reader("data", OPTIONS(.weights = "w", .missing = PHI_MISSING_MEAN));
    ASSERT_TEXT(rows_of(reader), "1 1 0 1 > 5 * 1; 2 0 1 0 > 6 * 1; "
                                 "4 0.3333333333333333 0 0 > 7 * 2; 1 0 0 1 > 9 * 3;");
    cr_assert(info_of(reader).dropped_rows == 2 && info_of(reader).filled_values == 3);
    phi_reader_free(reader);

    expect_rows(CASES({"x,y\n1,cat\n2,NA\n3,dog\n", "1 > 0; 3 > 1;"},
                      {"x,y\n1,cat\n.,cat\n3,.\n", "1 > 1; 3 > 0;"},
                      {"1,2,\n4,5,6\n7,8,9\n", "4 5 > 6; 7 8 > 9;"}),
                OPTIONS(LABELS, .missing = PHI_MISSING_DROP, .memory_limit = 1));
    expect_refusals(CASES({"a,b,y\n1,,2\n,3,4\n", "every row of data has a missing value"}),
                    OPTIONS(.missing = PHI_MISSING_DROP));
}

static void list_problem(void *text, const phi_column_problem *problem)
{
    ASSERT_OK(phi_bytes_print(text, "%ld %s %s; ", problem->column,
                              phi_option_name(problem->options[0]),
                              problem->value ? problem->value : "-"));
}

Test(schema, one_refusal_covers_every_column)
{
    write_text("data",
               ",id,day,x,n,k,y\n0,u1,2024-01-01,1,1,a,1\n1,u2,,2,2,b,2\n"
               "2,u3,2024-01-02,,3,A,3\n3,u4,2024-01-03,4,4x,b,\n4,u5,2024-01-04,5,5,a,5\n");
    for (int64_t limit = 0; limit <= 1; limit++) {
        phi_bytes text = {0};
        const char *outcome =
            outcome_of("data", OPTIONS(.memory_limit = limit, .on_problem = list_problem,
                                       .problem_state = &text));
        ASSERT_TEXT(lasting(text).data, "1 ignored 1; 2 ignored id; 3 ignored day; 4 missing mean; "
                                        "5 ignored -; 6 categorical k; 7 missing drop; ");
        cr_assert_not_null(strstr(outcome, "column 6 (k), column 7 (y)"), "%s", outcome);
    }
}

static phi_model *saved_and_loaded(phi_model *model, const char *version)
{
    const phi_bytes bytes = model_bytes(model);
    phi_model_free(model);
    cr_assert_not_null(memmem(bytes.data, bytes.size, version, strlen(version)));
    ASSERT_OK(phi_model_load_bytes(bytes.data, bytes.size, &model));
    return model;
}

Test(schema, a_model_reads_raw_tables)
{
    phi_model *model = saved_and_loaded(
        model_for(write_text("train", gaps), OPTIONS(.weights = "w", .missing = PHI_MISSING_MEAN)),
        "\"format_version\":\"2\"");
    const char *text = "id,c,b,x\np,red,TRUE,3\nq,pink,0,\nr,,,5\n";
    phi_reader *reader = open_reader(write_text("data", text), OPTIONS(PREDICTING(model)));
    ASSERT_TEXT(rows_of(reader), "3 1 0 1; 2 0 0 0; 5 0.3333333333333333 0 0;");
    cr_assert_eq(info_of(reader).unseen_values, 1);
    ASSERT_TEXT(info_of(reader).first_unseen, "c=pink");
    phi_reader_free(reader);

    expect_rows(CASES({text, "3 1 0 1|p; dropped|q; dropped|r;"},
                      {"id,x,b,c\n,,,\ns,1,no,blue\n", "dropped|; 1 0 1 0|s;"}),
                OPTIONS(PREDICTING(model), .missing = PHI_MISSING_DROP, .mark_dropped = 1,
                        .single_pass = 1, KEEP("id")));
    expect_refusals(CASES({text, "[missing]"}, {"x,b,c\n1,2,red\n", "not true, false"},
                          {"x,b,c\nred,no,red\n", "not a number"}, {"x,b\n1,no\n", "headed \"c\""}),
                    OPTIONS(PREDICTING(model), .missing = PHI_MISSING_REFUSE));
    phi_model_free(model);

    model = saved_and_loaded(model_for(write_text("train", "b,y\nyes,No\nno,Yes\n"),
                                       OPTIONS(LABELS, .header = PHI_HEADER_PRESENT)),
                             "\"format_version\":\"1\"");
    expect_rows(CASES({"b,y\nFalse,TRUE\n", "0 > 1;"}), OPTIONS(.model = model));
    expect_refusals(CASES({"b\nyes\n", "has no means"}),
                    OPTIONS(PREDICTING(model), .missing = PHI_MISSING_MEAN));
    phi_model_free(model);
}

Test(schema, one_that_does_not_give_the_columns_is_refused)
{
    phi_schema_column column = {"c", NAMES("a", "b"), 2, .kind = PHI_COLUMN_CATEGORIES};
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.schema = &(phi_schema){&column, 1, .missing = PHI_MISSING_REFUSE};
    const phi_matrix coefficients = phi_dense_f64((const double[]){1, 2, 3, 4}, 1, 4);
    phi_model *model;
    ASSERT_REFUSED(
        phi_model_create_linear(PHI_LOSS_SQUARE, PHI_DEFAULT, &coefficients, &labels, &model),
        PHI_ERROR_ARGUMENT, "does not give the 3 columns");
    column.categories = NAMES("a", "b", NULL);
    column.category_count = 3;
    ASSERT_REFUSED(
        phi_model_create_linear(PHI_LOSS_SQUARE, PHI_DEFAULT, &coefficients, &labels, &model),
        PHI_ERROR_ARGUMENT, "categories[2] is NULL");
}

static void write_categories(int rows, int categories)
{
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "x,c,y\n"));
    for (int i = 0; i < rows; i++)
        ASSERT_OK(phi_bytes_print(&text, "%d,k%03d,1\n", i, i * 7 % categories));
    write_text("data", lasting(text).data);
}

Test(schema, many_categories_give_sparse_rows)
{
    enum { ROWS = 300, CATEGORIES = 100 };
    write_categories(ROWS, CATEGORIES);
    phi_reader *reader = open_reader("data", NULL);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert(info_of(reader).sparse && batch.x->layout == PHI_CSR);
    cr_assert_eq(batch.x->columns, 1 + CATEGORIES);
    const int32_t *starts = batch.x->row_starts, *indices = batch.x->column_indices;
    const double *values = batch.x->values;
    for (int i = 1; i < ROWS; i++) {
        cr_assert(starts[i] == 2 * i - 1 && indices[2 * i] == 1 + i * 7 % CATEGORIES);
        cr_assert(indices[2 * i - 1] == 0 && values[2 * i - 1] == i && values[2 * i] == 1);
    }
    phi_reader_free(reader);
}

Test(schema, rows_that_outgrow_the_limit_once_encoded_are_streamed)
{
    write_categories(100, 20);
    const char *whole = outcome_of("data", NULL);
    phi_reader *reader = open_reader("data", OPTIONS(.memory_limit = 4000));
    cr_assert(info_of(reader).streamed && !info_of(reader).sparse);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert_leq(batch.rows * batch.x->columns * 8, 4000);
    ASSERT_OK(phi_reader_rewind(reader));
    ASSERT_TEXT(rows_of(reader), whole);
    phi_reader_free(reader);
}

Test(schema, reading_stops_at_the_limit_on_categories)
{
    enum { WORD_BYTES = 1 << 20, WORDS = PHI_MAX_CATEGORY_BYTES / WORD_BYTES };
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "c,y\n"));
    for (int i = 0; i < WORDS; i++)
        ASSERT_OK(phi_bytes_print(&text, "%d%*s,1\n", i, WORD_BYTES, "x"));
    ASSERT_OK(phi_bytes_print(&text, "a line that is never reached\n"));
    const char *outcome = outcome_of(write_text("data", lasting(text).data),
                                     OPTIONS(CATEGORICAL("c"), .delimiter = ',', .threads = 1));
    cr_assert_not_null(strstr(outcome, "line 33, column 1 (c): with its 31 values"), "%s", outcome);
}

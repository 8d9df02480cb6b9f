#include "io/files.h"

FileSuite(table);

#define CLEAN "1.5 2 > 3; 4 -5.25 > 6;"

Test(table, tables_as_people_save_them_give_the_clean_rows)
{
    static const char *const texts[] = {
        "1.5,2,3\n4,-5.25,6\n",
        "a,b,y\n1.5,2,3\n4,-5.25,6",
        "\xEF\xBB\xBF\"a\",\"b, c\",\"y\"\r\n1.5 ,2 ,3 \r\n4, -5.25, 6\r\n",
        "a,b,y\r1.5,2,3\r4,-5.25,6\r",
        "a;b;y\n1,5;2;3\n4;-5,25;6\n",
        "1,5;2;3\n4;-5,25;6\n",
        "a\tb c\ty\n1,5\t2\t3\n4\t-5,25\t6\n",
        "a|b|y\n1.5|2|3\n4|-5.25|6\n",
        "  a   b y\n 1.5  2  3\n 4   -5.25  6 \n   \n",
        "\"a a\"  \"b\" \"y\"\n1.5 2 3\n4 -5.25 6\n",
        "1,5 2 3\n4 -5,25 6\n",
        "1.5, 2, 3\n4, -5.25, 6\n",
        "a,b,y\n\"1,5\",2,3\n4,\"-5,25\",\"6\"\n",
        "\"a\nfirst\",b,y\n1.5,2,3\n4,-5.25,6\n",
        "\n\na,b,y\n\n1.5,2,3\n,,\n4,-5.25,6\n,,\n",
        "a,b,y,\n1.5,2,3,\n4,-5.25,6,\n",
        "1.5,2,3,\n4,-5.25,6\n",
        ",a,b,y\n,1.5,2,3\n,4,-5.25,6\n",
        "Results\n\na,b,y\n1.5,2,3\n4,-5.25,6\n",
        "Results,,\nRows,2,\n,,\na,b,y\n1.5,2,3\n4,-5.25,6\n",
        "sep=;\na;b;y\n1.5;2;3\n4;-5.25;6\n",
        "# made today\n1.5,2,3\n4,-5.25,6\n",
        "Results,,\n,,\n1.5,2,3\n4,-5.25,6\n",
        "sep=;\n1.5;2;3\n4;-5.25;6\n",
        "a;b;y\n1,5;2;3\n4;\u22125,25;6\n",
        "\u00a01.5\u00a0,2\u3000 \u202f,\u00a03\n\ufeff4,-5.25,6\n",
        "# a b y\n1.5 2 3\n4 -5.25 6\n",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        expect_rows(CASES({texts[i], CLEAN}), NULL);
}

Test(table, lists_in_cells_do_not_make_commas_the_delimiter)
{
    expect_rows(CASES({"tags\ta\ty\n1,2,3,4,5\t1.5\t3\n6,7,8,9,1\t4\t6\n", "1.5 > 3; 4 > 6;"}),
                OPTIONS(.ignored = NAMES("tags"), .ignored_count = 1));
}

Test(table, a_title_is_counted_and_headings_are_kept)
{
    phi_reader *reader = open_reader(write_text("data", "Title\n\n a ,\"b\"\"\",y\n1,2,3\n"), NULL);
    phi_reader_info info = info_of(reader);
    cr_assert_eq(info.skipped_lines, 2);
    ASSERT_TEXT(info.column_names[0], "a");
    ASSERT_TEXT(info.column_names[1], "b\"");
    ASSERT_TEXT(info.target_names[0], "y");
    phi_reader_free(reader);

    reader = open_reader(write_text("data", "# a,b,y\n1,2,3\n"), OPTIONS(TARGET("a")));
    ASSERT_TEXT(rows_of(reader), "2 3 > 1;");
    phi_reader_free(reader);
}

Test(table, no_cell_is_guessed_and_no_row_dropped)
{
    expect_refusals(
        CASES({"a,b,y\n1,2,3\n1,,3\n", "bad-format: data, line 3, column 2 (b): the cell is empty"},
              {"1,2,3\n\n1,n/a,3\n", "line 3, column 2: \"n/a\" is a missing value"},
              {"a,y\n1,2\nNaN,3\n", "line 3, column 1"}, {"a,y\n1,2\n#N/A,3\n", "line 3, column 1"},
              {"a,y\n1,2\n1e999,3\n", "too large for float64"}, {"a,b,y\n1,2,\n", "column 3 (y)"},
              {"1,,3\n4,5,6\n", "line 1, column 2: the cell is empty"},
              {"1,2,\n4,5,6\n", "line 1, column 3"}, {"1,2,\n1,2,\n4,5,6\n", "line 3, column 3"},
              {"1,NA,3\n4,5,6\n", "line 1, column 2"},
              {"a,b,y\n1,2,3\n1,2\n", "line 3: 2 cells in \"1,2\", where line 1 has 3"},
              {"a,b,y\n1,2,3\n1,2,3,4\n", "line 3: 4 cells"},
              {"1,2\n1,2,3\n4,5,6\n", "line 2: 3 cells"}, {"a,y\ncm,kg\n1,2\n", "line 2, column 1"},
              {"a,y\n1,2\n\"3,4\n5,6\n", "line 3: a quote is opened and never closed"},
              {"a,y\n1,\x1b[2J\n", "\"?[2J\""}, {"a,y\n1,NA\n", "[missing]"},
              {"a,y\n1,#DIV/0!\n", "missing value"}, {"a,y\n-inf,1\n", "not a finite number"},
              {"a,b,y\n", "data has no rows"}, {"y\n1\n2\n", "no column to learn from"}),
        NULL);
}

Test(table, an_ambiguity_names_the_option_that_settles_it)
{
    const char *thousands = "a;y\n1,234;5\n12,500;6\n", *counting = "0,1,2\n0.5,1,1\n";
    const char *numbered = ",a,y\n0,5,6\n", *years = "id,2019,2020\n7,1,2\n";
    expect_refusals(CASES({thousands, "line 2, column 1 (a): \"1,234\" (2 such cells) has a mark"},
                          {thousands, "[decimal_mark]"}, {"a;y\n1.234;5\n", "[decimal_mark]"},
                          {"a;y\n1,5;2\n2.5;3\n", "line 3, column 1 (a): \"2.5\" has a point"},
                          {"a,y\n0.5,1\n\"1,23\",2\n", "[decimal_mark]"}, {counting, "[header]"},
                          {numbered, "[ignored]"}, {years, "[header]"},
                          {"Title\n1,2\n3,4\n", "[skip_lines]"}),
                    NULL);
    expect_rows(CASES({thousands, "1.234 > 5; 12.5 > 6;"}), OPTIONS(.decimal_mark = ','));
    expect_rows(CASES({"a;y\n1,234;5\n0,125;6\n", "1.234 > 5; 0.125 > 6;"}), NULL);
    expect_rows(CASES({counting, "0.5 1 > 1;"}, {numbered, "0 5 > 6;"}, {years, "7 1 > 2;"}),
                OPTIONS(.header = PHI_HEADER_PRESENT));
    expect_rows(CASES({counting, "0 1 > 2; 0.5 1 > 1;"}), OPTIONS(.header = PHI_HEADER_ABSENT));
    expect_rows(CASES({numbered, "5 > 6;"}), OPTIONS(IGNORE("1")));
    expect_rows(CASES({years, "1 > 2;"}), OPTIONS(IGNORE("id")));
    expect_rows(CASES({"1:2\n3:4\n", "1 > 2; 3 > 4;"}),
                OPTIONS(.delimiter = ':', .format = PHI_FORMAT_CSV));
}

Test(table, a_first_row_of_missing_values_is_not_a_header)
{
    expect_refusals(CASES({"NA,NA,NA\n1,2,3\n", "line 1, column 1: \"NA\""},
                          {"nan,inf,cat\n1,2,dog\n3,4,cat\n", "line 1, column 1"},
                          {"?,dog\n1,cat\n2,dog\n", "[header]"}, {"NA,,\n1,2,3\n", "line 1"}),
                    OPTIONS(.target_kind = PHI_TARGETS_LABELS));
    expect_rows(CASES({"NA,EU,y\n1,2,3\n", "1 2 > 3;"}), NULL);
    expect_rows(CASES({"NA,y\n1,2\n", "1 > 2;"}), OPTIONS(TARGET("y")));
}

Test(table, years_above_decimals_may_be_headings)
{
    const char *years = "2019,2020,2021\n0.5,1,2\n";
    expect_refusals(CASES({years, "[header]"}), NULL);
    expect_rows(CASES({years, "1 2 > 0.5;"}),
                OPTIONS(.header = PHI_HEADER_PRESENT, TARGET("2019")));
    expect_refusals(CASES({"2019,7\n1,2\n", "has a header"}), OPTIONS(TARGET("2019")));
    cr_expect_eq(phi_last_error_option(0), PHI_OPTION_TARGETS);
    cr_expect_eq(phi_last_error_option(1), PHI_OPTION_HEADER);
    expect_rows(CASES({"1,2,3\n0.5,1,2\n", "1 2 > 3; 0.5 1 > 2;"}), NULL);
}

Test(table, rs_row_names_have_no_heading)
{
    const char *named = "\"y\" \"a\"\n\"1\" 5 6\n\"2\" 7 8\n";
    expect_refusals(CASES({named, "as R writes it, ignore column 1"}), NULL);
    expect_rows(CASES({named, "6 > 5; 8 > 7;"}), OPTIONS(IGNORE("1"), TARGET("y")));
    expect_rows(CASES({named, "5 > 6|1; 7 > 8|2;"}), OPTIONS(KEEP("1")));
}

Test(table, a_row_of_totals_is_not_data)
{
    const char *totalled = "id,a,y\nx,1.5,2\ny,2,3\nGrand Total,3.5,5\n";
    expect_refusals(
        CASES({totalled, "line 4: this is the total"}, {totalled, "first 2 rows [max_rows]"}),
        OPTIONS(IGNORE("id")));
    expect_rows(CASES({totalled, "1.5 > 2; 2 > 3;"}), OPTIONS(IGNORE("id"), .max_rows = 2));
    expect_rows(CASES({"id,a,y\nx,1,2\ny,2,3\nTotal Recall,4,5\n", "1 > 2; 2 > 3; 4 > 5;"},
                      {"id,a,y\nx,1,2\ny,2,3\nz,3,5\n", "1 > 2; 2 > 3; 3 > 5;"}),
                OPTIONS(IGNORE("id")));
}

Test(table, numeric_headings_beside_a_column_of_words_are_not_a_row)
{
#define REGIONS "n,1,2\ns,3,4\nn,5,6\ns,7,8\nn,9,1\ns,2,3\nn,4,5\ns,6,7\n"
    expect_refusals(CASES({"region,2019,2021\n" REGIONS, "line 1: no other row has any of its"},
                          {"country,2019,2020,2021\nPeru,5,6,9\n", "count up"},
                          {"id,0,1,2\nA,0.5,6,9\n", "count up"}),
                    NULL);
    expect_rows(CASES({"region,2019,2021\n" REGIONS, "1 0 1 > 2; 0 1 3 > 4;"}),
                OPTIONS(.header = PHI_HEADER_PRESENT, .max_rows = 2));
    expect_rows(CASES({REGIONS, "1 0 1 > 2; 0 1 3 > 4; 1 0 5 > 6; 0 1 7 > 8; 1 0 9 > 1; "
                                "0 1 2 > 3; 1 0 4 > 5; 0 1 6 > 7;"},
                      {"a,0,1,2\nb,3,1,0\n", "1 0 0 1 > 2; 0 1 3 1 > 0;"}),
                NULL);
}

Test(table, words_alone_settle_the_layout)
{
    expect_rows(CASES({"d|y\na,b|yes\nc,d|no\na,b|no\n", "1 0 > 1; 0 1 > 0; 1 0 > 0;"}), NULL);
    expect_refusals(CASES({"a,y\nq,u\nr,v\na,y\nq,v\n", "line 4, column 1 (a): \"a\" is the"}),
                    OPTIONS(.target_kind = PHI_TARGETS_LABELS, .header = PHI_HEADER_PRESENT));
}

Test(table, numeric_headings_above_word_labels_are_not_a_row)
{
    const char *spectra = "400,kind\n1,a\n2,b\n3,a\n4,b\n5,a\n6,b\n7,a\n8,b\n";
    expect_refusals(CASES({spectra, "line 1: no other row has this label"}, {spectra, "[header]"}),
                    OPTIONS(.target_kind = PHI_TARGETS_LABELS));
    expect_rows(CASES({spectra, "1 > 0; 2 > 1; 3 > 0; 4 > 1; 5 > 0; 6 > 1; 7 > 0; 8 > 1;"}),
                OPTIONS(.target_kind = PHI_TARGETS_LABELS, .header = PHI_HEADER_PRESENT));
    expect_rows(
        CASES({spectra, "400 > 2; 1 > 0; 2 > 1; 3 > 0; 4 > 1; 5 > 0; 6 > 1; 7 > 0; 8 > 1;"}),
        OPTIONS(.target_kind = PHI_TARGETS_LABELS, .header = PHI_HEADER_ABSENT));
}

Test(table, a_time_of_day_does_not_make_it_libsvm_text)
{
    expect_rows(CASES({"2024-01-05 12:30,1,2\n", "1 > 2;"}, {"5 12:30:00;1;2\n", "1 > 2;"}),
                OPTIONS(IGNORE("1")));
}

Test(table, columns_are_chosen_by_heading_or_number)
{
    const char *text = "id,y,w,a,z\nx 1,1,2,3,4\n";
    expect_rows(CASES({text, "3 > 4 1 * 2|x 1;"}),
                OPTIONS(.targets = NAMES("Z", "2"), .target_count = 2, .weights = "w", KEEP("id")));
    expect_refusals(CASES({text, "data has no column \"q\""}), OPTIONS(TARGET("q")));
    expect_refusals(CASES({text, "no column 6, only 1 to 5"}), OPTIONS(TARGET("6")));
    expect_refusals(CASES({text, "named more than once"}), OPTIONS(TARGET("y"), IGNORE("2")));
    expect_refusals(CASES({"y,y,a\n1,2,3\n", "several columns"}), OPTIONS(TARGET("y")));
    expect_refusals(CASES({"a,y,w\n1,2,-3\n", "line 2, column 3 (w): \"-3\" is negative"}),
                    OPTIONS(.weights = "w"));
}

Test(table, a_name_with_commas_is_a_list_unless_it_is_a_heading)
{
    expect_rows(CASES({"a,b,c,d,y\n1,2,3,4,5\n", "3 > 5|4|1;"}),
                OPTIONS(IGNORE("2, a"), KEEP("d,1")));
    expect_rows(CASES({"\"a,b\",a,b\n1,2,3\n", "2 3 > 1;"}), OPTIONS(TARGET("a,b")));
    expect_rows(CASES({"id,2020,2021,n\nx,1,2,z\n", "1 > 2;"}), OPTIONS(IGNORE("id,n")));
    expect_refusals(CASES({"a,b,y\n1,2,3\n", "no column \"q\""}), OPTIONS(IGNORE("a,q")));
}

Test(table, words_become_classes_in_byte_order)
{
    const phi_reader_options *labels = OPTIONS(.target_kind = PHI_TARGETS_LABELS);
    phi_reader *reader =
        open_reader(write_text("data", "1,猫\n2, dog \n3,ёж\n4,\"dog\"\n"), labels);
    const phi_reader_info info = info_of(reader);
    ASSERT_TEXT(rows_of(reader), "1 > 2; 2 > 0; 3 > 1; 4 > 0;");
    cr_assert_eq(info.class_count, 3);
    ASSERT_TEXT(info.class_names[1], "ёж");
    phi_reader_free(reader);

    expect_rows(CASES({"1,10\n2,50.0\n", "1 > 10; 2 > 50;"}), labels);
    expect_refusals(CASES({"1,0\n2,NA\n", "line 2, column 2: \"NA\" is a missing value"},
                          {"1,A\n2,7\n", "[target_kind]"}, {"1,A\n2,\n", "the cell is empty"}),
                    labels);
    expect_rows(CASES({"1,A\n2,7\n", "1 > 1; 2 > 0;"}), OPTIONS(.target_kind = PHI_TARGETS_WORDS));
    expect_refusals(CASES({"a,y\n1,A\n", "classifier"}), NULL);
}

Test(table, a_model_finds_its_columns_by_heading)
{
    phi_model *model = model_for(write_text("train", "y,a,b\nno,1,2\nyes,3,4\nzz,5,6\n"),
                                 OPTIONS(TARGET("y"), .target_kind = PHI_TARGETS_LABELS));
    const phi_reader_options *scoring = OPTIONS(.model = model);
    const phi_reader_options *predicting = OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE);
    expect_rows(CASES({"B,note,y,a\n2,hello,zz,1\n", "1 2 > 2;"}), scoring);
    expect_rows(CASES({"a,b,y\n1,2,no\n", "1 2 > 0;"}), OPTIONS(.model = model, IGNORE("fold")));
    expect_refusals(CASES({"a,b,y\n1,2,maybe\n", "\"maybe\" is not one of the model's classes"},
                          {"a,b\n1,2\n", "a column headed \"y\""}),
                    scoring);
    expect_rows(CASES({"b,a\n2,1\n", "1 2;"}, {"y,a,b\n,1,2\n", "1 2;"}, {"1,2\n", "1 2;"}),
                predicting);
    expect_refusals(CASES({"a,c\n1,2\n", "a column headed \"b\""}, {"0,1,2\n", "[ignored]"},
                          {"b,a,b\n1,2,3\n", "columns 1 and 3 are both headed"},
                          {"1\n2\n", "1 column, where the model takes 2"}),
                    predicting);
    expect_rows(CASES({"b,a,b\n1,2,3\n", "2 3;"}),
                OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE, IGNORE("1")));
    expect_rows(CASES({"a,b\n1.0,2\n", "1 2|1.0;"}),
                OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE, KEEP("a")));
    phi_model_free(model);
}

Test(table, a_model_remembers_where_a_headerless_target_was)
{
    phi_model *model = model_for(write_text("train", "9,1,2\n"), OPTIONS(TARGET("1")));
    expect_rows(CASES({"7,3,4\n", "3 4 > 7;"}), OPTIONS(.model = model));
    expect_rows(CASES({"3,4,7\n", "3 4 > 7;"}), OPTIONS(.model = model, TARGET("3")));
    const phi_reader_options *predicting = OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE);
    expect_rows(CASES({"7,3,4\n", "3 4;"}, {"3,4\n", "3 4;"}), predicting);
    expect_refusals(CASES({"1,2,3,4\n", "4 columns, where the model takes 2"},
                          {",a,b\n0,3,4\n", "if it numbers the rows"}),
                    predicting);
    phi_model_free(model);

    /* An identifier and two columns, with no target, are not two columns and a target. */
    model = model_for(write_text("train", "9,100,1,2\n"), OPTIONS(TARGET("1"), IGNORE("2")));
    expect_refusals(CASES({"101,3,4\n", "3 columns, where the model takes 2"}),
                    OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE));
    phi_model_free(model);

    model = model_for(write_text("train", "1,2\n"), NULL);
    expect_rows(CASES({"5\n6\n", "5; 6;"}),
                OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE));
    phi_model_free(model);
}

Test(table, repeated_headings_keep_their_order)
{
    phi_model *model = model_for(write_text("train", "a,A,a,y\n1,2,3,4\n"), NULL);
    expect_rows(CASES({"A,a,a,y\n2,1,3,4\n", "1 2 3 > 4;"}), OPTIONS(.model = model));
    phi_model_free(model);
}

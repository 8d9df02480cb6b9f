#include "io/files.h"

FileSuite(libsvm);

#define CLEAN "0.5 0 -2 > 1; 0 0 0 > -1; 0 4 0 > 2;"

Test(libsvm, untidy_files_give_the_clean_rows)
{
    expect_rows(
        CASES({"1 1:0.5 3:-2\n-1\n2 2:4\n", CLEAN}, {"+1 1:.5 3:-2e0 \r\n-1\r\n2.0 2:4", CLEAN},
              {"1 1:0.5 3:-2\r-1\r2 2:4\r", CLEAN},
              {"\xEF\xBB\xBF# a, b; c\n\n 1\t1:0.5 \t3:-2 # 9:9\n-1#\n  \n2 2:4\n\n", CLEAN},
              {"1 qid:12345678901234567 1:0.5 3:-2\n-1 qid:1\n2 qid:2 2:4\n", CLEAN},
              {"1 3:-2 1:0.5\n-1 2:0\n2 2:4\n", CLEAN}, {"1 0:0.5 2:-2\n-1\n2 1:4\n", CLEAN}),
        NULL);
}

Test(libsvm, faults_are_named_with_their_place)
{
    expect_refusals(
        CASES({"1 1:1\n1 2:x\n", "bad-format: data, line 2, column 3: \"2:x\" is not index:value"},
              {"1 1:1\n\n1 1:1 2\n", "line 3, column 7"}, {"1 1:nan\n", "line 1, column 3"},
              {"1 1:\n", "line 1, column 3"}, {"1 -1:2\n", "line 1, column 3"},
              {"1 1.5:2\n", "line 1, column 3"}, {"1 1:1e999\n", "too large for float64"},
              {"1e999 1:1\n", "too large for float64"},
              {"1 1:1\n1 9223372036854775808:1\n", "line 2, column 3"},
              {"1 2000000000:1\n", "past the limit"},
              {"1 2:1 1:1 2:3\n", "line 1: index 2 comes twice"},
              {"cat 1:1\n", "\"cat\" is not a number"}, {"1,2 1:1 2:1\n", "multi-label"},
              {"1 1:1\n 2:1\n", "line 2, column 2: \"2:1\" has no label"},
              {"1\n-1\n", "no columns"}, {"", "data has no rows"},
              {"# none\n", "data has no rows"}),
        NULL);
    expect_refusals(CASES({"1 1:1e39\n", "float32 [type]"}), OPTIONS(.type = PHI_F32));
    expect_refusals(CASES({"1 1:1\n", "bad-argument: the option \"targets\" does not apply"}),
                    OPTIONS(TARGET("1")));
}

Test(libsvm, the_index_base_can_be_stated)
{
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.index_base = 0;
    expect_rows(CASES({"1 1:5\n", "0 5 > 1;"}), &options);
    options.index_base = 1;
    expect_refusals(CASES({"1 0:5\n", "[index_base]"}), &options);
}

Test(libsvm, a_model_keeps_its_base_and_width)
{
    phi_model *from_0 = model_for(write_text("train", "1 0:1 2:1\n"), NULL);
    expect_rows(
        CASES({"1 1:5\n", "0 5 0 > 1;"}, {"1 2:5 7:1\n", "0 0 5 > 1;"}, {"1\n", "0 0 0 > 1;"}),
        OPTIONS(.model = from_0));
    expect_rows(CASES({"1:5\n7 2:6\n", "0 5 0; 0 0 6;"}),
                OPTIONS(.model = from_0, .target_kind = PHI_TARGETS_NONE));

    phi_reader *reader =
        open_reader(write_text("wide", "1 0:1 3:1 9:1\n"), OPTIONS(.model = from_0));
    cr_assert_eq(info_of(reader).stored_values, 1);
    cr_assert_eq(info_of(reader).dropped_values, 2);
    phi_reader_free(reader);
    phi_model_free(from_0);

    phi_model *from_1 = model_for(write_text("train", "1 3:1\n"), NULL);
    expect_refusals(CASES({"1 0:5\n", "[index_base]"}), OPTIONS(.model = from_1));
    phi_model_free(from_1);
}

Test(libsvm, lines_can_be_skipped_and_rows_limited)
{
    expect_rows(CASES({"my data\n1 1:0.1\n2 1:2\nbroken\n", "0.1000000014901161 > 1; 2 > 2;"}),
                OPTIONS(.skip_lines = 1, .max_rows = 2, .type = PHI_F32));
}

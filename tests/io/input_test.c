/* What comes before parsing: compression, encodings, pipes and limits. */
#include "io/bounds.h"
#include "io/files.h"

#include <stdio.h>

FileSuite(input);

static const char table[] = "a,y\n1,2\n3,4\n", rows[] = "1 > 2; 3 > 4;";

Test(input, gzip_and_pipes_read_like_plain_files)
{
    ASSERT_TEXT(outcome_of(write_gzip("data", table, strlen(table)), NULL), rows);
    const phi_bytes zipped = read_file("data");
    pipe_to_standard_input(zipped.data, zipped.size);
    ASSERT_TEXT(outcome_of("-", NULL), rows);
    pipe_to_standard_input(table, strlen(table));
    ASSERT_TEXT(outcome_of("-", NULL), rows);
}

Test(input, damaged_gzip_is_refused)
{
    const phi_bytes zipped = read_file(write_gzip("data", table, strlen(table)));
    phi_reader *reader;
    for (int64_t size = 2; size < zipped.size; size++)
        ASSERT_REFUSED(phi_reader_open(write_bytes("cut", zipped.data, size), NULL, &reader),
                       PHI_ERROR_FORMAT, "cut short");
    zipped.data[zipped.size - 5] ^= 1;
    ASSERT_REFUSED(phi_reader_open(write_bytes("bad", zipped.data, zipped.size), NULL, &reader),
                   PHI_ERROR_FORMAT, "damaged");
}

Test(input, other_encodings_must_be_named)
{
    static const char utf_16[] = "\xFF\xFE"
                                 "1\0,\0002\0\n\0";
    phi_reader *reader;
    write_bytes("wide", utf_16, sizeof utf_16 - 1);
    ASSERT_REFUSED(phi_reader_open("wide", NULL, &reader), PHI_ERROR_FORMAT, "its encoding");
    ASSERT_TEXT(outcome_of("wide", OPTIONS(.encoding = "UTF-16")), "1 > 2;");
    ASSERT_REFUSED(phi_reader_open(write_bytes("odd", utf_16, sizeof utf_16 - 2),
                                   OPTIONS(.encoding = "UTF-16"), &reader),
                   PHI_ERROR_FORMAT, "not in UTF-16");

    const char *latin = "gr\xF6\xDF\x65,y\n1,2\n";
    expect_refusals(CASES({latin, "line 1: this is not UTF-8"}, {"a,\xC0\xAF\n", "[encoding]"},
                          {"a,\xED\xA0\x80\n", "[encoding]"}),
                    NULL);
    expect_rows(CASES({latin, "2 > 1;"}), OPTIONS(.encoding = "latin1", TARGET("größe")));
    expect_refusals(CASES({table, "iconv knows no encoding"}), OPTIONS(.encoding = "none-such"));
}

Test(input, a_line_end_or_character_may_straddle_two_chunks)
{
    for (int padding = 0; padding < 12; padding++) {
        phi_bytes text = {0};
        ASSERT_OK(
            phi_bytes_print(&text, "a,y%*s\r\n1,猫\r\n2,\r\n", (64 << 10) - 12 + padding, ""));
        expect_refusals(CASES({text.data, "line 3, column 2"}),
                        OPTIONS(.encoding = "UTF-8", .target_kind = PHI_TARGETS_LABELS));
        phi_bytes_free(&text);
    }
}

Test(input, what_cannot_be_read_is_named)
{
    phi_reader *reader;
    ASSERT_REFUSED(phi_reader_open("absent", NULL, &reader), PHI_ERROR_FILE, "cannot open absent");
    cr_assert_null(reader);
    ASSERT_REFUSED(phi_reader_open(".", NULL, &reader), PHI_ERROR_FILE, "directory");
    ASSERT_REFUSED(phi_reader_open("/dev/zero", NULL, &reader), PHI_ERROR_FORMAT, "not UTF-8");
    ASSERT_REFUSED(phi_reader_open(NULL, NULL, &reader), PHI_ERROR_ARGUMENT, "path");
    expect_refusals(CASES({"BZh91AY&SY", "bzcat"}, {"PK\x03\x04", "zip archive"}), NULL);
    expect_refusals(CASES({table, "bad-argument: delimiter must"}), OPTIONS(.delimiter = '1'));
    expect_refusals(CASES({table, "single_pass needs a model"}), OPTIONS(.single_pass = 1));
    expect_refusals(CASES({table, "no part 1 of 1"}), OPTIONS(.part = 1));
    expect_refusals(CASES({table, "NULL"}), OPTIONS(.target_count = 1));
}

Test(input, a_line_has_a_limit)
{
    /* Members of a gzip file follow each other, so a small file makes a huge line. */
    enum { MEMBER_BYTES = 1 << 20 };
    char *letters = memset(test_allocate(MEMBER_BYTES, 1), 'x', MEMBER_BYTES);
    const phi_bytes member = read_file(write_gzip("data", letters, MEMBER_BYTES));
    FILE *file = fopen("data", "ab");
    for (int i = 0; i < PHI_MAX_LINE_BYTES / MEMBER_BYTES; i++)
        fwrite(member.data, 1, member.size, file);
    cr_assert_eq(fclose(file), 0);
    phi_reader *reader;
    ASSERT_REFUSED(phi_reader_open("data", NULL, &reader), PHI_ERROR_FORMAT,
                   "line 1: longer than the limit");
}

Test(input, a_table_has_a_limit_on_columns)
{
    char *commas = memset(test_allocate(PHI_MAX_TABLE_COLUMNS + 1, 1), ',', PHI_MAX_TABLE_COLUMNS);
    phi_reader *reader;
    ASSERT_REFUSED(phi_reader_open(write_text("data", commas), OPTIONS(.delimiter = ','), &reader),
                   PHI_ERROR_FORMAT, "more than the limit of 4000000 columns");
}

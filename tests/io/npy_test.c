#include "io/files.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

FileSuite(npy);

#define HEADER(descr, order, shape)                                                                \
    "{'descr': '" descr "', 'fortran_order': " order ", 'shape': " shape ", }"
#define NO_TARGETS OPTIONS(.target_kind = PHI_TARGETS_NONE)

static const double counting[] = {1, 2, 3, 4, 5, 6};

Test(npy, every_element_type_is_read)
{
    static const struct {
        const char *descr, *bytes, *rows;
    } cases[] = {{"|b1", "\x00\x01", "0; 1;"},
                 {"|i1", "\x80\x7F", "-128; 127;"},
                 {"|u1", "\x80\xFF", "128; 255;"},
                 {"<i2", "\xFE\xFF\x00\x01", "-2; 256;"},
                 {">i2", "\xFF\xFE\x01\x00", "-2; 256;"},
                 {"<u4", "\xFF\xFF\xFF\xFF\x02\x00\x00\x00", "4294967295; 2;"},
                 {"<i8", "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\0\0\0\0\1\0\0\0", "-1; 4294967296;"},
                 {"<f2", "\x00\xBE\x00\x02", "-1.5; 3.0517578125e-05;"},
                 {"<f4", "\x00\x00\xC0\x3F\x00\x00\x00\xC0", "1.5; -2;"},
                 {">f8", "\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0", "1.5; -2;"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char header[100];
        snprintf(header, sizeof header, HEADER("%s", "False", "(2,)"), cases[i].descr);
        write_npy("x", header, cases[i].bytes, 2 * (cases[i].descr[2] - '0'));
        ASSERT_TEXT(outcome_of("x", NO_TARGETS), cases[i].rows);
    }
}

Test(npy, either_order_is_read_with_targets_and_weights)
{
    write_npy("c", HEADER("<f8", "False", "(3, 2)"), counting, sizeof counting);
    write_npy("f", HEADER("<f8", "True", "(3L, 2L)"), counting, sizeof counting);
    write_npy("w", HEADER("|u1", "False", "(3,)"), "\7\10\11", 3);
    const phi_bytes fortran = read_file("f");
    write_gzip("f.gz", fortran.data, fortran.size);
    ASSERT_TEXT(outcome_of("c", OPTIONS(TARGET("f.gz"), .weights = "w")),
                "1 2 > 1 4 * 7; 3 4 > 2 5 * 8; 5 6 > 3 6 * 9;");
    pipe_to_standard_input(fortran.data, fortran.size);
    ASSERT_TEXT(outcome_of("-", OPTIONS(TARGET("w"), .max_rows = 2)), "1 4 > 7; 2 5 > 8;");

    phi_reader *reader;
    ASSERT_REFUSED(phi_reader_open("f.gz", OPTIONS(TARGET("w"), .memory_limit = 8), &reader),
                   PHI_ERROR_MEMORY, "Fortran order");
    ASSERT_REFUSED(phi_reader_open("c", NULL, &reader), PHI_ERROR_ARGUMENT, "its targets");
    ASSERT_REFUSED(phi_reader_open("c", OPTIONS(TARGET("w"), .weights = "f"), &reader),
                   PHI_ERROR_FORMAT, "f has 2 columns, but weights take 1");
    write_npy("y", HEADER("<f8", "False", "(6,)"), counting, sizeof counting);
    ASSERT_REFUSED(phi_reader_open("c", OPTIONS(TARGET("y")), &reader), PHI_ERROR_FORMAT,
                   "y has 6 rows, but c has 3");
}

Test(npy, bad_headers_are_refused_at_once)
{
    static const text_case cases[] = {
        {HEADER("<f8", "False", "(1000000000, 128)"), "cut short"},
        {HEADER("<f8", "True", "(4, 2)"), "cut short"},
        {HEADER("<f8", "False", "(99999999999999999999, 2)"), "past the limits"},
        {HEADER("<f8", "False", "(1, 2000000000)"), "past the limits"},
        {HEADER("<f8", "False", "(1, 2, 3)"), "3 dimensions"},
        {HEADER("<f8", "False", "()"), "0 dimensions"},
        {HEADER("<f8", "False", "(0, 2)"), "no rows"},
        {HEADER("<f8", "False", "(2, 0)"), "no columns"},
        {HEADER("<f8", "False", "(-1, 2)"), "malformed"},
        {HEADER("|O", "False", "(2,)"), "type \"|O\""},
        {HEADER("<c16", "False", "(2,)"), "type \"<c16\""},
        {"{'descr': '<f8', 'shape': (2,)}", "malformed"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const phi_bytes file = read_file(write_npy("x", cases[i].text, counting, sizeof counting));
        pipe_to_standard_input(file.data, file.size);
        const char *const paths[] = {"x", write_gzip("x.gz", file.data, file.size), "-"};
        phi_reader *reader;
        for (int way = 0; way < 3; way++)
            ASSERT_REFUSED(phi_reader_open(paths[way], NO_TARGETS, &reader), PHI_ERROR_FORMAT,
                           cases[i].outcome);
    }
    expect_refusals(CASES({"\x93NUMPY\2\1\xFF\xFF\xFF\x7F", "header past the limit"}), NO_TARGETS);
}

Test(npy, an_appended_array_is_not_dropped)
{
    const char *header = HEADER("<f8", "False", "(0, 2)");
    const phi_bytes second = read_file(write_npy("second", header, counting, 0));
    phi_reader *reader;
    ASSERT_REFUSED(
        phi_reader_open(write_npy("x", header, second.data, second.size), NO_TARGETS, &reader),
        PHI_ERROR_FORMAT, "several arrays");
}

Test(npy, a_single_pass_names_a_bad_value_and_a_wrong_width)
{
    const double values[] = {1, 2, 3, 4, 5, NAN};
    phi_model *model = model_for(write_text("train", "1,2,3\n"), NULL);
    const phi_reader_options *options = OPTIONS(.model = model, .single_pass = 1, .memory_limit = 1,
                                                .target_kind = PHI_TARGETS_NONE);
    write_npy("x", HEADER("<f8", "False", "(3, 2)"), values, sizeof values);
    ASSERT_TEXT(outcome_of("x", options), "bad-data: x, row 3, column 2: not a finite number");
    write_npy("x", HEADER("<f8", "False", "(2, 3)"), values, sizeof values);
    ASSERT_TEXT(outcome_of("x", options), "bad-format: x has 3 columns, but the model takes 2");
    phi_model_free(model);
}

/* The second half of the rows, which must outlive their file. */
static void check_large_part(const char *header, phi_layout layout, int64_t first, int64_t step)
{
    enum { CELLS = 9 << 20 };
    float *values = test_allocate(CELLS, sizeof *values);
    for (int i = 0; i < CELLS; i++) values[i] = i;
    write_npy("x", header, values, CELLS * sizeof *values);
    phi_reader_options options = *NO_TARGETS;
    options.part = 1;
    options.parts = 2;
    phi_reader *reader = open_reader("x", &options);
    write_text("x", "saved again");
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert(batch.rows == CELLS / 6 && batch.x->layout == layout && batch.x->stride == step);
    const float *cells = batch.x->values;
    cr_assert_eq(cells[0], first);
    cr_assert_eq(cells[CELLS / 2 - 1], CELLS - 1);
    phi_reader_free(reader);
}

Test(npy, a_large_file_may_be_saved_again_once_it_is_read)
{
    check_large_part(HEADER("<f4", "False", "(3145728, 3)"), PHI_ROW_MAJOR, 9 << 19, 3);
    check_large_part(HEADER("<f4", "True", "(3145728, 3)"), PHI_COLUMN_MAJOR, 3 << 19, 3 << 19);
}

Test(npy, several_arrays_are_refused_in_gzip_and_in_a_pipe)
{
    const phi_bytes one = read_file(write_npy("x", HEADER("<f8", "False", "(3, 2)"), counting, 48));
    phi_bytes two = {0};
    for (int i = 0; i < 2; i++) ASSERT_OK(phi_bytes_append(&two, one.data, one.size));
    two = lasting(two);
    phi_reader *reader;
    ASSERT_REFUSED(phi_reader_open(write_gzip("x.gz", two.data, two.size), NO_TARGETS, &reader),
                   PHI_ERROR_FORMAT, "several arrays");
    pipe_to_standard_input(two.data, two.size);
    ASSERT_REFUSED(phi_reader_open("-", NO_TARGETS, &reader), PHI_ERROR_FORMAT, "several arrays");
}

Test(npy, the_writer_takes_batches_of_any_form)
{
    const phi_matrix rows = phi_dense_f64(counting, 3, 2);
    const phi_matrix converted = test_convert(&rows, PHI_COLUMN_MAJOR, PHI_F32);
    phi_npy_writer *writer;
    ASSERT_OK(phi_npy_writer_create("x", PHI_F64, PHI_ALL_ROWS, 2, &writer));
    ASSERT_OK(phi_npy_writer_add(writer, &rows));
    ASSERT_OK(phi_npy_writer_add(writer, &converted));
    cr_assert_neq(access("x", F_OK), 0);
    ASSERT_OK(phi_npy_writer_finish(writer));
    ASSERT_REFUSED(phi_npy_writer_add(writer, &rows), PHI_ERROR_ARGUMENT, "finished");
    phi_npy_writer_free(writer);

    const double twice[] = {1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6};
    const phi_bytes want = read_file(write_npy("y", HEADER("<f8", "False", "(6, 2)"), twice, 96));
    cr_assert_eq(read_file("x").size, want.size);
    cr_assert_arr_eq(read_file("x").data, want.data, want.size);
}

Test(npy, an_unfinished_writer_leaves_the_old_file)
{
    const phi_matrix column = phi_dense_f64(counting, 2, 1), wide = phi_dense_f64(counting, 1, 2);
    phi_npy_writer *writer;
    ASSERT_OK(phi_npy_writer_create(write_text("y", "old"), PHI_F32, 3, 0, &writer));
    ASSERT_OK(phi_npy_writer_add(writer, &column));
    ASSERT_STATUS(phi_npy_writer_add(writer, &wide), PHI_ERROR_ARGUMENT);
    ASSERT_REFUSED(phi_npy_writer_add(writer, &column), PHI_ERROR_ARGUMENT, "3 rows, not 4");
    ASSERT_REFUSED(phi_npy_writer_finish(writer), PHI_ERROR_ARGUMENT, "3 rows, not 2");
    phi_npy_writer_free(writer);
    ASSERT_TEXT(read_file("y").data, "old");
    ASSERT_REFUSED(phi_npy_writer_create("/dev/null", PHI_F32, PHI_ALL_ROWS, 0, &writer),
                   PHI_ERROR_FILE, "known ahead");
}

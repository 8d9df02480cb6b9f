/* Text gives the same rows, batches, counts and messages on any number of threads. */
#include "core/random.h"
#include "core/views.h"
#include "io/files.h"

#include <zlib.h>

FileSuite(threads);

enum { ROWS = 30000 };

static uLong add_matrix(uLong digest, const phi_matrix *x)
{
    if (!x) return digest;
    int64_t count = x->rows * x->columns;
    if (x->layout == PHI_CSR) {
        count = phi_index_at(x->row_starts, x->index_type, x->rows);
        digest = crc32_z(digest, x->row_starts, (x->rows + 1) * sizeof(int32_t));
        digest = crc32_z(digest, x->column_indices, count * sizeof(int32_t));
    }
    return crc32_z(digest, x->values, count * phi_type_bytes(x->type));
}

static const char *digest_of(phi_reader_options options, int64_t threads)
{
    options.threads = threads;
    phi_reader *reader;
    if (phi_reader_open("data", &options, &reader) != PHI_OK) return last_error_text();
    phi_bytes text = {0};
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    do {
        ASSERT_OK(phi_reader_next(reader, &batch));
        uLong digest = add_matrix(add_matrix(add_matrix(0, batch.x), batch.y), batch.weights);
        for (int64_t i = 0; batch.kept && i < batch.rows; i++)
            digest = crc32_z(digest, (const Bytef *)batch.kept[i], strlen(batch.kept[i]));
        if (batch.dropped) digest = crc32_z(digest, batch.dropped, batch.rows);
        ASSERT_OK(phi_bytes_print(&text, "%ld rows %lx, ", batch.rows, digest));
    } while (batch.rows > 0);
    const phi_reader_info info = info_of(reader);
    ASSERT_OK(phi_bytes_print(&text, "%ld %ld %ld %ld %ld", info.columns, info.stored_values,
                              info.dropped_rows, info.filled_values, info.unseen_values));
    phi_reader_free(reader);
    return lasting(text).data;
}

static const char *assert_threads_agree(const phi_reader_options *options)
{
    const char *serial = digest_of(*options, 1);
    ASSERT_TEXT(digest_of(*options, 3), serial);
    return serial;
}

/* The row two thirds of the way down is `odd_row`. Rare words keep appearing, and there are gaps,
 * empty lines, and quoted cells whose lines look like rows. */
static void write_table(const char *odd_row, const char *last_row)
{
    phi_random random = phi_random_of(1, 0);
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "id,x,c,w,y\n"));
    for (int i = 0; i < ROWS; i++) {
        const int64_t draw = phi_random_below(&random, 20000);
        const char *id = draw % 5 == 0 ? "\"r\nr,1,k0,1,a\nr\"" : "r";
        if (i == 2 * ROWS / 3)
            ASSERT_OK(phi_bytes_print(&text, "%s\n", odd_row));
        else if (draw % 50 == 1)
            ASSERT_OK(phi_bytes_print(&text, "r,NA,,2,b\r\n\n"));
        else
            ASSERT_OK(phi_bytes_print(&text, "%s,%d.5,k%d,1,%s\n", id, i % 2, draw < 3 ? i : i % 4,
                                      i % 3 ? "a" : "b"));
    }
    ASSERT_OK(phi_bytes_print(&text, "%s", last_row));
    write_text("data", lasting(text).data);
}

#define TABLE(...)                                                                                 \
    OPTIONS(KEEP("id"), .weights = "w", .target_kind = PHI_TARGETS_LABELS, __VA_ARGS__)

Test(threads, tables_give_the_same_batches)
{
    write_table("r,\"1,234.5\",k1,1,c", "");
    cr_assert_not_null(
        strstr(assert_threads_agree(TABLE(.missing = PHI_MISSING_MEAN)), "30000 rows"));
    assert_threads_agree(TABLE(.missing = PHI_MISSING_DROP, .memory_limit = 700000));
    assert_threads_agree(TABLE(.missing = PHI_MISSING_DROP, .max_rows = ROWS / 2, .type = PHI_F32));
    assert_threads_agree(TABLE(.missing = PHI_MISSING_MEAN, .memory_limit = 1 << 30));
    phi_model *model = model_for("data", TABLE(.missing = PHI_MISSING_DROP, .max_rows = 3));
    assert_threads_agree(OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE, .single_pass = 1,
                                 .mark_dropped = 1));
    phi_model_free(model);
}

Test(threads, tables_give_the_same_refusals)
{
    static const char *const cases[][3] = {{"r,1,k1,1", "", "4 cells"},
                                           {"r,1x,K1,1,a", "", "column 3 (c)"},
                                           {"r,1,k1,1,a", "Total,29400,k1,1,a\n", "the total"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_table(cases[i][0], cases[i][1]);
        const char *message = assert_threads_agree(TABLE(.missing = PHI_MISSING_MEAN));
        cr_assert_not_null(strstr(message, cases[i][2]), "%s", message);
    }
}

Test(threads, libsvm_text_gives_the_same_batches_and_refusals)
{
    phi_bytes text = {0};
    for (int i = 0; i < 2 * ROWS; i++)
        ASSERT_OK(phi_bytes_print(&text, "%d %d:%d.25 %d:1\n", i, i == ROWS ? 99 : 4 + i % 9, i,
                                  i == ROWS ? 0 : 1 + i % 3));
    write_text("data", lasting(text).data);
    cr_assert_not_null(strstr(assert_threads_agree(OPTIONS(.format = 0)), "100 120000"));
    assert_threads_agree(OPTIONS(.memory_limit = 2200000));
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.index_base = 1;
    cr_assert_not_null(strstr(assert_threads_agree(&options), "line 30001"));
}

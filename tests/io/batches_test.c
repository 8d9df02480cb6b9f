/* Batches and parts give the rows of the whole file. */
#include "io/files.h"

#include <pthread.h>
#include <stdio.h>

FileSuite(batches);

enum { ROWS = 300, MOST_PARTS = 7 };

/* The widest index, index 0 and the first word each come only in the last row. */
static void write_files(void)
{
    phi_bytes sparse = {0}, table = {0};
    ASSERT_OK(phi_bytes_print(&table, "Title\r\na;b;y\r\n"));
    for (int i = 1; i < ROWS; i++) {
        ASSERT_OK(phi_bytes_print(&sparse, "%d %d:%d\n", i, 1 + i % 3, i));
        ASSERT_OK(phi_bytes_print(&table, "%d;0,5;%s\r\n", i, i % 2 ? "odd" : "even"));
    }
    ASSERT_OK(phi_bytes_print(&sparse, "0 0:1 5:1"));
    ASSERT_OK(phi_bytes_print(&table, "0;1;alone"));
    write_text("sparse", lasting(sparse).data);
    write_gzip("table.gz", table.data, table.size);
    write_text("table", lasting(table).data);

    const double *values = test_normals(2 * ROWS, 1);
    write_npy("c", "{'descr': '<f8', 'fortran_order': False, 'shape': (300, 2)}", values,
              16 * ROWS);
    write_npy("f", "{'descr': '<f8', 'fortran_order': True, 'shape': (300, 2)}", values, 16 * ROWS);
    const phi_bytes array = read_file("c");
    write_gzip("c.gz", array.data, array.size);
}

static void for_each_file(void (*check)(const char *path, phi_reader_options options))
{
    write_files();
    check("sparse", PHI_READER_OPTIONS_INIT);
    check("table", *OPTIONS(.target_kind = PHI_TARGETS_LABELS));
    check("table.gz", *OPTIONS(.target_kind = PHI_TARGETS_LABELS, .encoding = "latin1"));
    check("c", *OPTIONS(TARGET("f")));
    check("f", *OPTIONS(TARGET("c.gz")));
}

static void check_batches(const char *path, phi_reader_options options)
{
    const char *whole = outcome_of(path, &options);
    options.memory_limit = 1000;
    phi_reader *reader = open_reader(path, &options);
    cr_assert(info_of(reader).streamed && info_of(reader).rows == ROWS);
    ASSERT_TEXT(rows_of(reader), whole);
    ASSERT_OK(phi_reader_rewind(reader));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert(batch.rows > 1 && batch.rows * 24 <= options.memory_limit);
    ASSERT_OK(phi_reader_rewind(reader));
    ASSERT_TEXT(rows_of(reader), whole);
    phi_reader_free(reader);

    options.memory_limit = 20000;
    reader = open_reader(path, &options);
    cr_assert_not(info_of(reader).streamed);
    phi_reader_free(reader);
}

Test(batches, every_pass_gives_the_whole_file)
{
    for_each_file(check_batches);
}

static double square_risk(const char *path, const phi_reader_options *options)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_reader *reader = open_reader(path, options);
    const phi_reader_info info = info_of(reader);
    phi_data *data;
    ASSERT_OK(phi_reader_data(reader, context, &data));
    double risks[2];
    const phi_matrix w =
        phi_dense_f64(test_normals(2 * (info.columns + 1), 2), info.targets, info.columns + 1);
    const phi_buffer out = phi_buffer_f64(risks, info.targets, 1);
    ASSERT_OK(phi_risk(data, NULL, &w, &out, NULL));
    phi_data_free(data);
    phi_reader_free(reader);
    phi_context_free(context);
    return risks[0];
}

static void check_data(const char *path, phi_reader_options options)
{
    const double resident = square_risk(path, &options);
    options.memory_limit = 1000;
    ASSERT_NEAR(square_risk(path, &options), resident, 1e-13 * resident);
}

Test(batches, streamed_data_has_the_risk_of_resident_data)
{
    for_each_file(check_data);
}

Test(batches, a_pipe_streams_for_a_single_pass_only)
{
    write_files();
    const phi_bytes text = read_file("sparse");
    phi_reader *reader;
    pipe_to_standard_input(text.data, text.size);
    ASSERT_REFUSED(phi_reader_open("-", OPTIONS(.memory_limit = 1000), &reader), PHI_ERROR_MEMORY,
                   "raise --memory");

    phi_model *model = model_for("sparse", NULL);
    pipe_to_standard_input(text.data, text.size);
    reader = open_reader("-", OPTIONS(.memory_limit = 1000, .model = model, .single_pass = 1));
    phi_model_free(model);
    cr_assert_lt(info_of(reader).rows, ROWS);
    ASSERT_TEXT(rows_of(reader), outcome_of("sparse", NULL));
    cr_assert_eq(info_of(reader).rows, ROWS);
    phi_reader_free(reader);
}

/* ---- Parts, each on a thread ----------------------------------------------------------------- */

typedef struct part {
    struct team *team;
    const char *path;
    phi_reader_options options;
    const void *offered;
    phi_reader *reader;
    phi_status status;
    char message[PHI_MESSAGE_BYTES];
} part;

typedef struct team {
    pthread_barrier_t barrier;
    part parts[MOST_PARTS];
} team;

static phi_status gather(void *state, const void *mine, int64_t bytes, void *all)
{
    part *self = state;
    self->offered = mine;
    pthread_barrier_wait(&self->team->barrier);
    for (int i = 0; i < self->options.parts; i++)
        memcpy((char *)all + i * bytes, self->team->parts[i].offered, bytes);
    pthread_barrier_wait(&self->team->barrier);
    return PHI_OK;
}

static void *open_part(void *state)
{
    part *self = state;
    self->status = phi_reader_open(self->path, &self->options, &self->reader);
    snprintf(self->message, sizeof self->message, "%s", phi_last_error());
    return NULL;
}

static team *open_parts(const char *const *paths, int count, phi_reader_options options)
{
    team *all = test_allocate(1, sizeof *all);
    pthread_t threads[MOST_PARTS];
    pthread_barrier_init(&all->barrier, NULL, count);
    options.parts = count;
    options.gather = gather;
    for (int i = 0; i < count; i++) {
        options.part = i;
        options.gather_state = &all->parts[i];
        all->parts[i] =
            (part){.team = all, .path = paths[options.file_per_part ? i : 0], .options = options};
        cr_assert_eq(pthread_create(&threads[i], NULL, open_part, &all->parts[i]), 0);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return all;
}

/* The rows of all parts in turn, or the message that they all gave. */
static const char *outcome_of_parts(const char *const *paths, int count, phi_reader_options options)
{
    team *all = open_parts(paths, count, options);
    phi_bytes text = {0};
    for (part *each = all->parts; each < all->parts + count; each++) {
        cr_assert_eq(each->status, all->parts[0].status);
        if (each->status != PHI_OK) ASSERT_TEXT(each->message, all->parts[0].message);
        const char *rows = each->reader ? rows_of(each->reader) : "";
        ASSERT_OK(phi_bytes_print(&text, "%s%s", text.size > 0 && *rows ? " " : "", rows));
        phi_reader_free(each->reader);
    }
    const char *rows = lasting(text).data;
    return all->parts[0].status == PHI_OK ? rows : all->parts[0].message;
}

static void check_parts(const char *path, phi_reader_options options)
{
    for (int count = 1; count <= MOST_PARTS; count += 2) {
        options.max_rows = count == 5 ? 3 : 0;
        options.memory_limit = count == 3 ? 1000 : 0;
        ASSERT_TEXT(outcome_of_parts(&path, count, options), outcome_of(path, &options));
    }
}

Test(batches, parts_add_up_to_the_whole_file)
{
    for_each_file(check_parts);
}

Test(batches, a_part_may_start_anywhere_in_a_line)
{
    const char *path = write_text("data", "a,y\r\n1,2\r\n\r\n3,4\r5,6\n");
    for (int count = 1; count <= MOST_PARTS; count++)
        ASSERT_TEXT(outcome_of_parts(&path, count, PHI_READER_OPTIONS_INIT),
                    "1 > 2; 3 > 4; 5 > 6;");
}

Test(batches, a_fault_in_one_part_reaches_all_with_its_line)
{
    const char *path = write_text("data", "a,y\n1,2\n3,4\n5,6\n7,8\n9,1\n2,x\n");
    ASSERT_TEXT(outcome_of_parts(&path, 3, PHI_READER_OPTIONS_INIT),
                "rank 2: data, line 7, column 2 (y): \"x\" is not a number");
    write_text(path, "a,y,n\n1,2,\"x\n3,4,\n5,6,y\"\n");
    cr_assert_not_null(strstr(outcome_of_parts(&path, 2, *OPTIONS(IGNORE("n"))), "next part"));
    write_text(path, "1,0\n2,1\n3,a\n4,b\n");
    cr_assert_not_null(strstr(
        outcome_of_parts(&path, 2, *OPTIONS(.target_kind = PHI_TARGETS_LABELS)), "--word-labels"));
}

Test(batches, each_part_may_have_a_file)
{
    const phi_reader_options options =
        *OPTIONS(.file_per_part = 1, .target_kind = PHI_TARGETS_LABELS);
    write_text("empty", "");
    write_text("yes", "a,y\n1,yes\n");
    write_text("no", "a,y\n2,no\n");
    write_text("other", "b,y\n2,no\n");
    ASSERT_TEXT(outcome_of_parts(NAMES("empty", "yes", "no"), 3, options), "1 > 1; 2 > 0;");
    ASSERT_TEXT(outcome_of_parts(NAMES("yes", "other"), 2, options),
                "the rows of ranks 0 and 1 have different headings");
    ASSERT_TEXT(outcome_of_parts(NAMES("yes", "absent"), 2, options),
                "rank 1: cannot open absent: No such file or directory");

    team *all = open_parts(NAMES("empty", "yes"), 2, options);
    ASSERT_TEXT(info_of(all->parts[0].reader).column_names[0], "a");
    ASSERT_TEXT(info_of(all->parts[0].reader).class_names[0], "yes");
    phi_reader_free(all->parts[0].reader);
    phi_reader_free(all->parts[1].reader);
}

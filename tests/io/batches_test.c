/* Batches and parts give the rows of the whole file. */
#include "core/random.h"
#include "io/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

FileSuite(batches);

enum { ROWS = 300, MOST_PARTS = 7 };

/* Each shard meets its own words, and gaps that take the mean of them all. */
static void write_words(void)
{
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "x,c,b,y\n"));
    for (int i = 0; i < ROWS; i++) {
        if (i % 7) ASSERT_OK(phi_bytes_print(&text, "%g", 0.1 * i));
        ASSERT_OK(phi_bytes_print(&text, ",k%d,%s,%d\n", (ROWS - i) / 4,
                                  i % 5 == 0 ? "NA"
                                  : i < 99   ? "yes"
                                             : "No",
                                  i));
    }
    write_text("words", lasting(text).data);
}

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
    write_words();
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
    check("words", *OPTIONS(.missing = PHI_MISSING_MEAN));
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

enum { LONG_ROWS = 20000 }; /* more than the window holds */

/* Files are made old, since the clock may not tick between two writes. */
static phi_reader *open_old(const char *path, const char *targets)
{
    for (const char *const *each = NAMES(path, targets, NULL); *each; each++)
        cr_assert_eq(utimensat(AT_FDCWD, *each, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    return open_reader(
        path, OPTIONS(.memory_limit = 40000, .targets = &targets, .target_count = targets != NULL));
}

static phi_status read_to_end(phi_reader *reader)
{
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    phi_status status = phi_reader_rewind(reader);
    while (status == PHI_OK && (status = phi_reader_next(reader, &batch)) == PHI_OK &&
           batch.rows > 0)
        continue;
    return status;
}

/* The size stays the same, as it does when a cell is edited or an array saved again. */
static void assert_change_is_named(const char *path, const char *targets, const char *changed)
{
    phi_reader *reader = open_old(path, targets);
    ASSERT_OK(read_to_end(reader));
    const phi_bytes before = read_file(changed);
    write_bytes(changed, before.data, before.size);
    ASSERT_REFUSED(read_to_end(reader), PHI_ERROR_FILE, "changed while");
    cr_assert_eq(strncmp(phi_last_error(), changed, strlen(changed)), 0, "%s", phi_last_error());
    phi_reader_free(reader);
}

Test(batches, a_streamed_file_that_changes_is_named_and_one_that_is_replaced_is_not_affected)
{
    phi_bytes table = {0};
    for (int i = 0; i < LONG_ROWS; i++) ASSERT_OK(phi_bytes_print(&table, "%d,1\n", i));
    write_gzip("zipped", table.data, table.size);
    write_text("table", lasting(table).data);
    for (const char *const *path = NAMES("x.npy", "y.npy", NULL); *path; path++)
        write_npy(*path, "{'descr': '<f8', 'fortran_order': False, 'shape': (20000,)}",
                  test_normals(LONG_ROWS, 1), 8 * LONG_ROWS);
    assert_change_is_named("table", NULL, "table");
    assert_change_is_named("zipped", NULL, "zipped");
    assert_change_is_named("x.npy", "y.npy", "x.npy");
    assert_change_is_named("x.npy", "y.npy", "y.npy");

    phi_reader *reader = open_old("table", NULL);
    cr_assert_eq(rename(write_text("new", "1,2\n"), "table"), 0);
    ASSERT_OK(read_to_end(reader));
    phi_reader_free(reader);
}

Test(batches, a_pipe_streams_for_a_single_pass_only)
{
    write_files();
    const phi_bytes text = read_file("sparse");
    phi_reader *reader;
    pipe_to_standard_input(text.data, text.size);
    ASSERT_REFUSED(phi_reader_open("-", OPTIONS(.memory_limit = 1000), &reader), PHI_ERROR_MEMORY,
                   "raise the limit");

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
    phi_error error;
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
    self->error = *phi_thread_error();
    return NULL;
}

/* Part i opens paths[i * step]. */
static team *open_paths(const char *const *paths, int step, int count, phi_reader_options options)
{
    team *all = test_allocate(1, sizeof *all);
    pthread_t threads[MOST_PARTS];
    pthread_barrier_init(&all->barrier, NULL, count);
    options.parts = count;
    options.gather = gather;
    for (int i = 0; i < count; i++) {
        options.part = i;
        options.gather_state = &all->parts[i];
        all->parts[i] = (part){.team = all, .path = paths[i * step], .options = options};
        cr_assert_eq(pthread_create(&threads[i], NULL, open_part, &all->parts[i]), 0);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return all;
}

static team *open_parts(const char *const *paths, int count, phi_reader_options options)
{
    return open_paths(paths, options.file_per_part, count, options);
}

/* The rows of all parts in turn, or the message that they all gave. */
static const char *outcome_of_parts(const char *const *paths, int count, phi_reader_options options)
{
    team *all = open_parts(paths, count, options);
    phi_bytes text = {0};
    for (part *each = all->parts; each < all->parts + count; each++) {
        cr_assert_eq(each->status, all->parts[0].status);
        if (each->status != PHI_OK) ASSERT_TEXT(each->error.message, all->parts[0].error.message);
        const char *rows = each->reader ? rows_of(each->reader) : "";
        ASSERT_OK(phi_bytes_print(&text, "%s%s", text.size > 0 && *rows ? " " : "", rows));
        phi_reader_free(each->reader);
    }
    const char *rows = lasting(text).data;
    *phi_thread_error() = all->parts[0].error;
    return all->parts[0].status == PHI_OK ? rows : last_error_text();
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
    const char *path = write_text("data", "a,y\n1,2\n3,4\n5,6\n7,8\n9,1\n2,1e999\n");
    ASSERT_TEXT(outcome_of_parts(&path, 3, PHI_READER_OPTIONS_INIT),
                "rank 2: data, line 7, column 2 (y): \"1e999\" is too large for float64");
}

/* The same rows, or the same refusal but for the rank that it names. Gives that outcome. */
static const char *assert_parts_read_as_one(const char *text, const phi_reader_options *options)
{
    const char *path = write_text("data", text), *alone = outcome_of(path, options);
    const char *refusal = strstr(alone, "data");
    for (int count = 2; count <= MOST_PARTS; count += count - 1) {
        const char *shared = outcome_of_parts(&path, count, *options);
        if (refusal && strstr(shared, "data")) shared = strstr(shared, "data");
        cr_assert_str_eq(shared, refusal ? refusal : alone, "%d parts of\n%s\ngave\n%s\nnot\n%s",
                         count, text, shared, alone);
    }
    return alone;
}

Test(batches, parts_judge_a_table_as_one_process_does)
{
    static const text_case cases[] = {
        {"id,a,y\nr,1,5\ns,2,6\nt,3,7\nu,4,8\nTotal,10,26\n", "total of the rows above"},
        {"id,a,y\nr,1,5\ns,2,6\nt,3,7\nu,4,8\nv,10,9\n", "10 > 9;"},
        {"r,400,kind\nr,1,a\nr,2,b\nr,3,a\nr,4,b\nr,5,a\nr,6,b\nr,7,a\nr,8,b\n",
         "headings or data"},
        {"id;a;y\nr;1,5;1\nr;2,5;2\nr;3.5;3\nr;4.5;4\n", "the decimal mark is a comma"},
        {"id;a;y\nr;1,500;1\nr;2;2\nr;3;3\nr;4,5;4\n", "1.5 > 1;"},
        {"id;a;y\nr;1;1\nr;2;2\nr;3;3\nr;4,500;4\n", "separate thousands"},
        {"id,a,y\n\"x\nr,3,4\nr,5,6\n\",1,2\nr,7,8\n", "1 > 2; 7 > 8;"},
        {"id,a,y\nr,villa,1\nr,flat,2\nr,flat,3\nr,Villa,4\n", "\"villa\" on line 2"},
        {"id,a,y\nr,u,1\nr,v,2\nr,w,3\nr,x,4\nr,z,5\n", "nearly all different"},
        {"id,a,y\nr,,1\nr,2,2\nr,3,3\nr,4,\n", "also needed on column 3"},
        {"id;a;y\nr;1.500;1\nr;2;2\nr;3;3\nr;4,5;4\n", "1500 > 1;"},
        {"id,a,y\nr,1,0\nr,2,1\nr,3,a\nr,4,b\n", "as words"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int64_t limit = 0; limit <= 40; limit += 40) {
            const char *outcome = assert_parts_read_as_one(
                cases[i].text,
                OPTIONS(IGNORE("1"), .target_kind = PHI_TARGETS_LABELS, .memory_limit = limit));
            cr_assert_not_null(strstr(outcome, cases[i].outcome), "%s", outcome);
        }
    cr_assert_not_null(strstr(
        assert_parts_read_as_one("1 0:1 1:1\n1 0:2 1:1\n1 0:4 1:1\n", OPTIONS(.precomputed = 1)),
        "not this row's number"));
}

/* One of the first `usual` choices, or now and then any. */
static const char *pick(phi_random *random, const char *const *choices, int usual)
{
    int count = 0;
    while (choices[count]) count++;
    return choices[phi_random_below(random, phi_random_below(random, 8) == 0 ? count : usual)];
}

Test(batches, parts_judge_seeded_untidy_tables_as_one_process_does)
{
    const char *const *names = NAMES("r", "Total", "\"a\nb;1;1\"", "\"\n\"", NULL);
    const char *const *numbers =
        NAMES("1", "2", "3", "6", "1,5", "2.5", "1,500", "1.500", "", "1.500,5", NULL);
    const char *const *const labels[] = {NAMES("cat", "dog", "ant", "1", NULL),
                                         NAMES("0", "1", "0,5", "cat", NULL)};
    int accepted = 0;
    enum { TABLES = 150 };
    for (int seed = 0; seed < TABLES; seed++) {
        phi_random random = phi_random_of(seed, 0);
        phi_bytes text = {0};
        ASSERT_OK(phi_bytes_print(&text, "%s", seed % 3 ? "id;a;y\nr;1;" : "r;1;"));
        ASSERT_OK(phi_bytes_print(&text, "%s\nr;1;%s\n", pick(&random, labels[seed % 2], 3),
                                  labels[seed % 2][0]));
        for (int64_t rows = phi_random_below(&random, 12); rows > 0; rows--)
            ASSERT_OK(phi_bytes_print(&text, "%s;%s;%s%s", pick(&random, names, 2),
                                      pick(&random, numbers, 4), pick(&random, labels[seed % 2], 2),
                                      pick(&random, NAMES("\n", "\r\n", "\n\n", NULL), 1)));
        const char *outcome = assert_parts_read_as_one(
            lasting(text).data,
            OPTIONS(IGNORE("1"), .target_kind = PHI_TARGETS_LABELS, .max_rows = seed % 7 ? 0 : 5,
                    .missing = (phi_missing)(seed % 4)));
        accepted += !strstr(outcome, "data");
    }
    cr_assert(accepted > TABLES / 4 && accepted < 7 * TABLES / 8, "%d were accepted", accepted);
}

Test(batches, parts_must_see_one_file)
{
    write_text("long", "a,y\n1,2\n3,4\n5,7\n");
    write_text("short", "a,y\n1,2\n3,4\n");
    cr_assert_not_null(strstr(
        open_paths(NAMES("long", "short"), 1, 2, PHI_READER_OPTIONS_INIT)->parts[0].error.message,
        "not the same file"));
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

    write_text("red", "a,y\nred,no\n");
    write_text("blue", "a,y\nblue,yes\n");
    write_text("gap", "a,y\n,no\n");
    phi_reader_options filling = options;
    filling.missing = PHI_MISSING_MEAN;
    ASSERT_TEXT(outcome_of_parts(NAMES("empty", "gap", "red", "blue"), 4, filling),
                "0 0 > 0; 0 1 > 0; 1 0 > 1;");
    ASSERT_TEXT(outcome_of_parts(NAMES("gap", "yes", "no"), 3, filling), "1.5 > 0; 1 > 1; 2 > 0;");
    cr_assert_not_null(strstr(outcome_of_parts(NAMES("red", "yes"), 2, filling), "and words"));
    cr_assert_not_null(strstr(outcome_of_parts(NAMES("yes", "red"), 2, options), "and words"));

    team *all = open_parts(NAMES("empty", "yes"), 2, options);
    ASSERT_TEXT(info_of(all->parts[0].reader).column_names[0], "a");
    ASSERT_TEXT(info_of(all->parts[0].reader).class_names[0], "yes");
    phi_reader_free(all->parts[0].reader);
    phi_reader_free(all->parts[1].reader);
}

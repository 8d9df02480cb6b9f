#include "io/files.h"

#include "core/views.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

static char scratch[] = "/tmp/phirisk-io-XXXXXX";

void enter_scratch(void)
{
    cr_assert_not_null(mkdtemp(scratch));
    cr_assert_eq(chdir(scratch), 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void leave_scratch(void)
{
    const int open_folders = 8;
    nftw(scratch, remove_entry, open_folders, FTW_DEPTH | FTW_PHYS);
}

const char *write_bytes(const char *path, const void *bytes, int64_t size)
{
    FILE *file = fopen(path, "wb");
    cr_assert_not_null(file, "%s", path);
    cr_assert_eq(fwrite(bytes, 1, size, file), (size_t)size);
    cr_assert_eq(fclose(file), 0);
    return path;
}

const char *write_text(const char *path, const char *text)
{
    return write_bytes(path, text, strlen(text));
}

const char *write_gzip(const char *path, const void *bytes, int64_t size)
{
    gzFile file = gzopen(path, "wb1");
    cr_assert_eq(gzwrite(file, bytes, size), size);
    cr_assert_eq(gzclose(file), Z_OK);
    return path;
}

const char *write_npy(const char *path, const char *header, const void *bytes, int64_t size)
{
    phi_bytes file = {0};
    ASSERT_OK(phi_bytes_append(&file, "\x93NUMPY\x01\x00\x76\x00", 10));
    ASSERT_OK(phi_bytes_print(&file, "%-117s\n", header));
    ASSERT_OK(phi_bytes_append(&file, bytes, size));
    write_bytes(path, file.data, file.size);
    phi_bytes_free(&file);
    return path;
}

void pipe_to_standard_input(const void *bytes, int64_t size)
{
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    cr_assert_eq(write(ends[1], bytes, size), size);
    cr_assert_eq(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    close(ends[0]);
    close(ends[1]);
}

int run_program(const char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    const int error =
        posix_spawnp(&child, arguments[0], &actions, NULL, (void *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) cr_skip_test("%s: %s", arguments[0], strerror(error));
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return status;
}

/* Compiled here, as few machines have one installed. localedef warns of all that it lacks. */
const char *decimal_comma_locale(void)
{
    write_text("map", "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    write_text("source", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\n"
                         "END LC_NUMERIC\n");
    run_program(NAMES("localedef", "-c", "-f", "./map", "-i", "./source", "./comma", NULL));
    setenv("LOCPATH", ".", 1);
    return "comma";
}

size_t temporary_files(void)
{
    glob_t found = {0};
    const size_t count = glob(".phirisk-*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

phi_bytes lasting(phi_bytes bytes)
{
    const phi_bytes copy = {test_allocate(bytes.size + 1, 1), bytes.size, 0};
    if (bytes.size > 0) memcpy(copy.data, bytes.data, bytes.size);
    phi_bytes_free(&bytes);
    return copy;
}

phi_bytes read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    cr_assert_not_null(file, "%s", path);
    phi_bytes bytes = {0};
    char chunk[BUFSIZ];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file)) > 0;)
        ASSERT_OK(phi_bytes_append(&bytes, chunk, count));
    fclose(file);
    return lasting(bytes);
}

phi_bytes model_bytes(const phi_model *model)
{
    phi_bytes bytes = {0};
    ASSERT_OK(phi_model_save_bytes(model, NULL, 0, &bytes.size));
    bytes.data = test_allocate(bytes.size, 1);
    ASSERT_OK(phi_model_save_bytes(model, bytes.data, bytes.size, &bytes.size));
    return bytes;
}

static double cell_of(const phi_matrix *view, int64_t row, int64_t column)
{
    phi_matrix x;
    if (phi_check_matrix(NULL, view, "a batch", &x) != PHI_OK)
        cr_assert_fail("%s", phi_last_error());
    if (x.layout != PHI_CSR) return phi_element(phi_matrix_array(&x), row, column);
    const int64_t end = phi_index_at(x.row_starts, x.index_type, row + 1);
    for (int64_t at = phi_index_at(x.row_starts, x.index_type, row); at < end; at++)
        if (phi_index_at(x.column_indices, x.index_type, at) == column)
            return phi_element(phi_array_of(x.memory, x.type, x.values, end, 1), at, 0);
    return 0;
}

static phi_status print_cells(phi_bytes *text, const char *mark, const phi_matrix *x, int64_t row)
{
    for (int64_t j = 0; x && j < x->columns; j++)
        PHI_TRY(phi_bytes_print(text, "%s%.16g", j > 0 ? " " : mark, cell_of(x, row, j)));
    return PHI_OK;
}

static phi_status print_rows(phi_reader *reader, phi_bytes *text)
{
    const int64_t kept_count = info_of(reader).kept_count;
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    do {
        PHI_TRY(phi_reader_next(reader, &batch));
        for (int64_t i = 0; i < batch.rows; i++) {
            if (batch.dropped && batch.dropped[i])
                PHI_TRY(phi_bytes_print(text, "%sdropped", text->size > 0 ? " " : ""));
            else
                PHI_TRY(print_cells(text, text->size > 0 ? " " : "", batch.x, i));
            PHI_TRY(print_cells(text, " > ", batch.y, i));
            PHI_TRY(print_cells(text, " * ", batch.weights, i));
            for (int64_t k = 0; k < kept_count; k++)
                PHI_TRY(phi_bytes_print(text, "|%s", batch.kept[i * kept_count + k]));
            PHI_TRY(phi_bytes_print(text, ";"));
        }
    } while (batch.rows > 0);
    return PHI_OK;
}

const char *rows_of(phi_reader *reader)
{
    phi_bytes text = {0};
    ASSERT_OK(print_rows(reader, &text));
    return lasting(text).data;
}

const char *last_error_text(void)
{
    const phi_error error = *phi_thread_error();
    phi_bytes text = {0};
    ASSERT_OK(phi_bytes_print(&text, "%s", error.message));
    for (int i = 0; i < PHI_MAX_SUGGESTIONS && error.options[i]; i++)
        ASSERT_OK(phi_bytes_print(&text, " [%s]", phi_option_name(error.options[i])));
    return lasting(text).data;
}

const char *outcome_of(const char *path, const phi_reader_options *options)
{
    phi_reader *reader;
    phi_bytes text = {0};
    phi_status status = phi_reader_open(path, options, &reader);
    if (status == PHI_OK) status = print_rows(reader, &text);
    if (status != PHI_OK) {
        text.size = 0;
        ASSERT_OK(phi_bytes_print(&text, "%s: %s", phi_status_name(status), last_error_text()));
    }
    phi_reader_free(reader);
    return lasting(text).data;
}

phi_reader *open_reader(const char *path, const phi_reader_options *options)
{
    phi_reader *reader;
    ASSERT_OK(phi_reader_open(path, options, &reader));
    return reader;
}

phi_reader_info info_of(const phi_reader *reader)
{
    phi_reader_info info = PHI_READER_INFO_INIT;
    ASSERT_OK(phi_reader_describe(reader, &info));
    return info;
}

phi_model *model_for(const char *path, const phi_reader_options *options)
{
    phi_reader *reader = open_reader(path, options);
    const phi_reader_info info = info_of(reader);
    const phi_data_options labels = {sizeof labels,     NULL,
                                     info.classes,      info.class_count,
                                     info.class_names,  info.column_names,
                                     info.target_names, info.index_base,
                                     info.schema};
    const int64_t outputs = info.class_count > 2 ? info.class_count : info.targets;
    const double *zeros = test_allocate(outputs * (info.columns + 1), sizeof *zeros);
    const phi_matrix coefficients = phi_dense_f64(zeros, outputs, info.columns + 1);
    phi_model *model;
    ASSERT_OK(phi_model_create_linear(info.class_count ? PHI_LOSS_HINGE : PHI_LOSS_SQUARE,
                                      PHI_DEFAULT, &coefficients, &labels, &model));
    phi_reader_free(reader);
    return model;
}

void expect_rows(const text_case *cases, const phi_reader_options *options)
{
    for (; cases->text; cases++) {
        const char *outcome = outcome_of(write_text("data", cases->text), options);
        cr_expect(strcmp(outcome, cases->outcome) == 0, "%s\ngave %s\nand not %s", cases->text,
                  outcome, cases->outcome);
    }
}

void expect_refusals(const text_case *cases, const phi_reader_options *options)
{
    for (; cases->text; cases++) {
        const char *outcome = outcome_of(write_text("data", cases->text), options);
        cr_expect_not_null(strstr(outcome, cases->outcome), "%s\ngave %s\nand not %s", cases->text,
                           outcome, cases->outcome);
    }
}

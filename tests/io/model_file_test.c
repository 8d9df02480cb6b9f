#include "io/models.h"

#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

FileSuite(model_file);

#define ASSERT_SAME(a, b, field, count)                                                            \
    cr_assert_arr_eq((a)->field, (b)->field, (count) * sizeof *(a)->field, #field)

static void assert_same_bytes(phi_bytes got, phi_bytes want)
{
    cr_assert_eq(got.size, want.size);
    cr_assert_arr_eq(got.data, want.data, want.size);
}

static void assert_same_settings(const phi_model *a, const phi_model *b)
{
    cr_assert(a->loss == b->loss && a->loss_parameter == b->loss_parameter);
    cr_assert(a->kernel.kind == b->kernel.kind && a->kernel.degree == b->kernel.degree);
    cr_assert(a->kernel.gamma == b->kernel.gamma && a->kernel.coef0 == b->kernel.coef0);
    cr_assert(a->intercept == b->intercept && a->standardize == b->standardize);
    cr_assert(a->gap_of == b->gap_of && a->criterion == b->criterion);
    cr_assert(a->rows == b->rows && a->columns == b->columns && a->outputs == b->outputs);
    cr_assert(a->total_weight == b->total_weight && a->labels.index_base == b->labels.index_base);
    cr_assert(a->terms == b->terms && a->dual_count == b->dual_count);
    cr_assert(a->curve_length == b->curve_length && a->support.layout == b->support.layout);
}

static void check_round_trip(phi_layout layout, phi_type type)
{
    phi_model *model = full_model(layout, type), *loaded;
    ASSERT_OK(phi_model_save(model, "model"));
    ASSERT_OK(phi_model_load("model", &loaded));
    assert_same_settings(model, loaded);
    ASSERT_SAME(model, loaded, coefficients, (MODEL_TERMS + 1) * 3);
    ASSERT_SAME(model, loaded, labels.classes, 3);
    ASSERT_SAME(model, loaded, shift, MODEL_COLUMNS);
    ASSERT_SAME(model, loaded, scale, MODEL_COLUMNS);
    ASSERT_SAME(model, loaded, deviations, MODEL_COLUMNS);
    ASSERT_SAME(model, loaded, link_offsets, 3);
    cr_assert_eq(loaded->link_slope, model->link_slope);
    ASSERT_SAME(model, loaded, support_indices, MODEL_TERMS);
    ASSERT_SAME(model, loaded, support_weights, MODEL_TERMS);
    ASSERT_SAME(model, loaded, duals, model->rows * 3);
    ASSERT_SAME(model, loaded, reports, 3);
    ASSERT_SAME(model, loaded, curve, 6);
    for (int i = 0; i < 3; i++) {
        ASSERT_TEXT(loaded->labels.class_names[i], model->labels.class_names[i]);
        ASSERT_TEXT(loaded->labels.column_names[i], model->labels.column_names[i]);
    }
    const phi_matrix x = phi_dense_f64(test_normals(4 * MODEL_COLUMNS, 5), 4, MODEL_COLUMNS);
    cr_assert_arr_eq(test_predict(NULL, loaded, &x, PHI_OUTPUT_SCORES),
                     test_predict(NULL, model, &x, PHI_OUTPUT_SCORES), 4 * 3 * sizeof(double));
    assert_same_bytes(model_bytes(loaded), read_file("model"));
    phi_model_free(loaded);
    phi_model_free(model);
}

Test(model_file, every_field_comes_back)
{
    check_round_trip(PHI_ROW_MAJOR, PHI_F64);
    check_round_trip(PHI_ROW_MAJOR, PHI_F32);
    check_round_trip(PHI_CSR, PHI_F64);
    check_round_trip(PHI_CSR, PHI_F32);
}

Test(model_file, a_kernel_model_may_have_no_support_rows)
{
    phi_model *model = made_model(PHI_LOSS_EPS_INSENSITIVE, 0, PHI_KERNEL_RBF, PHI_CSR, PHI_F64);
    model->terms = 0;
    model->support = phi_csr(PHI_F64, NULL, PHI_I64, NULL, NULL, 0, MODEL_COLUMNS);
    const phi_bytes bytes = model_bytes(model);
    phi_model *loaded;
    ASSERT_OK(phi_model_load_bytes(bytes.data, bytes.size, &loaded));
    const phi_matrix x = phi_dense_f64(test_normals(MODEL_COLUMNS, 5), 1, MODEL_COLUMNS);
    cr_assert_eq(test_predict(NULL, loaded, &x, PHI_OUTPUT_SCORES)[0], model->coefficients[0]);
    phi_model_free(loaded);
    phi_model_free(model);
}

static phi_bytes full_file(void)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    const phi_bytes bytes = model_bytes(model);
    phi_model_free(model);
    return bytes;
}

Test(model_file, any_cut_or_changed_byte_is_an_error)
{
    const phi_bytes file = full_file();
    phi_model *model;
    int64_t accepted = 0;
    for (int64_t at = 0; at < file.size; at++) {
        accepted += phi_model_load_bytes(file.data, at, &model) != PHI_ERROR_FORMAT || model;
        file.data[at] ^= 1 << at % 7;
        accepted += phi_model_load_bytes(file.data, file.size, &model) != PHI_ERROR_FORMAT || model;
        file.data[at] ^= 1 << at % 7;
    }
    cr_assert_eq(accepted, 0);
    ASSERT_REFUSED(phi_model_load(write_bytes("cut", file.data, file.size - 1), &model),
                   PHI_ERROR_FORMAT, "cannot load cut: its checksum is wrong");
    ASSERT_REFUSED(phi_model_load("/dev/zero", &model), PHI_ERROR_FORMAT, "not a model file");
    ASSERT_REFUSED(phi_model_load_bytes("\0\0\0\0\0\1\0\0{}", 10, &model), PHI_ERROR_FORMAT,
                   "past the limit");
}

/* Change some bytes, and give the file the checksum that suits them. */
static void forge(phi_bytes file, const void *old, const void *new, size_t length)
{
    char *found = memmem(file.data, file.size, old, length);
    cr_assert_not_null(found);
    memcpy(found, new, length);
    const uint32_t checksum = crc32_z(0, (void *)file.data, file.size - sizeof checksum);
    memcpy(file.data + file.size - sizeof checksum, &checksum, sizeof checksum);
}

static void check_forgery(const void *old, const void *new, size_t length, const char *refusal)
{
    const phi_bytes file = full_file();
    forge(file, old, new, length);
    phi_model *model;
    ASSERT_REFUSED(phi_model_load_bytes(file.data, file.size, &model), PHI_ERROR_FORMAT, refusal);
}

Test(model_file, a_right_checksum_does_not_excuse_wrong_contents)
{
    static const char *const edits[][3] = {
        {"version\":\"2", "version\":\"3", "format version 3"},
        {"report.amplitude", "report.amplitudo", "lacks the array report.amplitude"},
        {"phirisk", "PHIRISK", "not a phirisk model"},
        {"smoothed-hinge", "smoothed-hingo", "\"loss\""},
        {"\"columns\":\"3", "\"columns\":\"9", "column_shifts has the wrong type or shape"},
        {"\"rows\":\"8", "\"rows\":\"7", "support indices"},
        {"\"shape\":[3,5]", "\"shape\":[3,9]", "coefficients is malformed"},
        {"\"shape\":[3,5]", "\"shape\":[5,3]", "\"coefficients\""},
        {"link_slope", "link_slopo", "lacks the array link_slope"},
        {"report.gap", "report.gop", "lacks the array report.gap"},
        {"\"classes\"", "\"clisses\"", "class_names"}};
    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++)
        check_forgery(edits[i][0], edits[i][1], strlen(edits[i][0]), edits[i][2]);
    check_forgery(test_normals(1, 2), &(double){NAN}, sizeof(double), "invalid coefficients");
    check_forgery(&(double){50}, &(double){-50}, sizeof(double), "invalid classes");
    check_forgery(&(double){-0.9}, &(double){NAN}, sizeof(double), "invalid link");
    check_forgery(&(double){0.25}, &(double){-1}, sizeof(double), "loss parameter");
    check_forgery(test_normals(1, 1), &(double){INFINITY}, sizeof(double), "support rows");
}

static bool has_version(phi_bytes file, const char *version)
{
    const char *key = "\"format_version\":\"";
    const char *found = memmem(file.data, file.size, key, strlen(key));
    return found && found[strlen(key)] == *version;
}

Test(model_file, only_what_format_1_cannot_say_makes_version_2)
{
    enum { PLAIN, SOFTMAX, QUANTILE, LINK, L1, SOLVER, CRITERION, KINDS };
    for (int kind = PLAIN; kind < KINDS; kind++) {
        const phi_loss loss = kind == SOFTMAX    ? PHI_LOSS_SOFTMAX
                              : kind == QUANTILE ? PHI_LOSS_QUANTILE
                                                 : PHI_LOSS_HINGE;
        phi_model *model =
            made_model(loss, kind == QUANTILE ? 0 : 2, PHI_KERNEL_NONE, PHI_ROW_MAJOR, PHI_F64);
        model->deviations = (double[]){1, 2, 3};
        model->reports->l1 = kind == L1 ? 0.5 : 0;
        if (kind == LINK) with_link(model);
        if (kind == SOLVER) model->reports->solver = PHI_SOLVER_PROXIMAL_NEWTON;
        ASSERT_OK(phi_model_add_curve(
            model, kind == CRITERION ? PHI_CRITERION_AUC : PHI_CRITERION_ERROR, 1));
        model->curve->auc = 0.75;
        const phi_bytes file = model_bytes(model);
        cr_assert(has_version(file, kind == PLAIN ? "1" : "2"), "kind %d", kind);
        phi_model *loaded;
        ASSERT_OK(phi_model_load_bytes(file.data, file.size, &loaded));
        assert_same_settings(model, loaded);
        assert_same_bytes(model_bytes(loaded), file);
        phi_model_free(loaded);
        phi_model_free(model);
    }
}

/* A fit at an amplitude of 1, less that array, is what the first release wrote. */
Test(model_file, a_file_without_amplitudes_gets_those_of_a_new_fit)
{
    enum { ROWS = 12, TARGETS = 2 };
    const phi_matrix x = phi_dense_f64(test_normals(ROWS, 1), ROWS, 1);
    double *y = test_normals(ROWS * TARGETS, 2), *weights = test_allocate(ROWS, sizeof *weights);
    for (int i = 0; i < ROWS; i++) {
        y[i * TARGETS] *= 100;
        weights[i] = i % 4;
    }
    phi_context *context = test_context(ON_CPU, 0);
    for (int intercept = 0; intercept < 2; intercept++) {
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.kernel = PHI_KERNEL_RBF;
        options.intercept = intercept;
        phi_model *fresh = test_fit(context, &x, y, TARGETS, weights, &options), *loaded;
        options.amplitude = 1;
        phi_model *old = test_fit(context, &x, y, TARGETS, weights, &options);
        const phi_bytes file = model_bytes(old);
        cr_assert(has_version(file, "1") && has_version(model_bytes(fresh), "2"));
        forge(file, "report.amplitude", "report.amplitudo", strlen("report.amplitude"));
        ASSERT_OK(phi_model_load_bytes(file.data, file.size, &loaded));
        for (int k = 0; k < TARGETS; k++) {
            const phi_report got = loaded->reports[k], want = fresh->reports[k];
            ASSERT_NEAR(got.amplitude, want.amplitude, 1e-12 * want.amplitude);
            ASSERT_NEAR(got.log_likelihood, want.log_likelihood, 1e-9);
        }
        phi_model_free(fresh);
        phi_model_free(old);
        phi_model_free(loaded);
    }
    phi_context_free(context);
}

Test(model_file, saving_to_memory_checks_the_room)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    char room[8];
    int64_t size;
    ASSERT_REFUSED(phi_model_save_bytes(model, room, sizeof room, &size), PHI_ERROR_ARGUMENT,
                   "not 8");
    cr_assert_eq(size, full_file().size);
    model->labels.target_names = NAMES("gr\xF6n");
    ASSERT_REFUSED(phi_model_save(model, "model"), PHI_ERROR_ARGUMENT,
                   "target_names[0] is not UTF-8");
    phi_model_free(model);
}

Test(model_file, the_locale_changes_no_byte)
{
    phi_model *model = made_model(PHI_LOSS_HINGE, 2, PHI_KERNEL_RBF, PHI_CSR, PHI_F64), *loaded;
    const phi_bytes plain = model_bytes(model);
    ASSERT_OK(phi_model_export(model, PHI_EXPORT_LIBSVM, "plain"));

    cr_assert_not_null(setlocale(LC_NUMERIC, decimal_comma_locale()));
    ASSERT_TEXT(localeconv()->decimal_point, ",");
    assert_same_bytes(model_bytes(model), plain);
    ASSERT_OK(phi_model_load_bytes(plain.data, plain.size, &loaded));
    ASSERT_OK(phi_model_export(loaded, PHI_EXPORT_LIBSVM, "local"));
    assert_same_bytes(read_file("local"), read_file("plain"));
    phi_reader *reader =
        open_reader(write_text("data", "0.5 1:1.2500000000000000000000001\n"), NULL);
    ASSERT_TEXT(rows_of(reader), "1,25 > 0,5;");
    setlocale(LC_NUMERIC, "C");
    phi_reader_free(reader);
    phi_model_free(loaded);
    phi_model_free(model);
}

/* ---- Faults while saving --------------------------------------------------------------------- */

Test(model_file, a_full_disk_leaves_the_old_file_and_no_other)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    write_text("model", "old");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
    const phi_status status = phi_model_save(model, "model");
    setrlimit(RLIMIT_FSIZE, &limit);
    ASSERT_REFUSED(status, PHI_ERROR_FILE, "cannot write model");
    ASSERT_TEXT(read_file("model").data, "old");
    cr_assert_eq(temporary_files(), 0);
    ASSERT_REFUSED(phi_model_save(model, "/dev/full"), PHI_ERROR_FILE, "No space left");
    ASSERT_REFUSED(phi_model_save(model, "absent/model"), PHI_ERROR_FILE, "absent/model");
    phi_model_free(model);
}

static void save_for_ever(const phi_model *model)
{
    for (;;) phi_model_save(model, "model");
}

Test(model_file, a_kill_leaves_a_whole_file)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    ASSERT_OK(phi_model_save(model, "model"));
    for (int delay = 1; delay <= 20; delay++) {
        const pid_t saver = fork();
        if (saver < 0) cr_assert_fail("cannot fork");
        if (saver == 0) save_for_ever(model);
        usleep(250 * delay);
        kill(saver, SIGKILL);
        waitpid(saver, NULL, 0);
        assert_same_bytes(read_file("model"), full_file());
    }
    phi_model_free(model);
}

Test(model_file, a_pipe_is_written_directly_and_may_be_closed)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64), *loaded;
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    dup2(ends[0], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    close(ends[0]);
    close(ends[1]);
    ASSERT_OK(phi_model_save(model, "-"));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    ASSERT_OK(phi_model_load("-", &loaded));
    assert_same_bytes(model_bytes(loaded), full_file());

    signal(SIGPIPE, SIG_DFL);
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    dup2(ends[1], STDOUT_FILENO);
    ASSERT_REFUSED(phi_model_save(model, "-"), PHI_ERROR_FILE, "Broken pipe");
    phi_model_free(loaded);
    phi_model_free(model);
}

Test(model_file, links_and_permissions_survive)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    cr_assert_eq(chmod(write_text("model", "old"), S_IRUSR | S_IWUSR), 0);
    cr_assert_eq(symlink("model", "link"), 0);
    ASSERT_OK(phi_model_save(model, "link"));
    struct stat file;
    cr_assert(lstat("link", &file) == 0 && S_ISLNK(file.st_mode));
    cr_assert(stat("model", &file) == 0 && (file.st_mode & ACCESSPERMS) == (S_IRUSR | S_IWUSR));
    assert_same_bytes(read_file("model"), full_file());
    phi_model_free(model);
}

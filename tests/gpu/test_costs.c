/* Launches, waits, allocations and copies, as the emulator counts them. On a GPU these decide the
 * time of small calls, and whether large ones keep the device busy. */
#include "card.h"

TestSuite(costs, .timeout = GPU_TIMEOUT);

static void assert_only_queued(int64_t most_launches, const char *what)
{
    const phi_emulator_counters used = card_counters();
    cr_assert(used.launches > 0 && used.launches <= most_launches, "%s: %ld launches", what,
              used.launches);
    cr_assert_eq(used.library_calls, 0, "%s", what);
    cr_assert_eq(used.synchronisations, 0, "%s", what);
    cr_assert_eq(used.allocations, 0, "%s", what);
    cr_assert_eq(used.bytes_to_device + used.bytes_to_host + used.bytes_within_device, 0, "%s",
                 what);
}

typedef struct batch {
    const char *name;
    phi_layout layout;
    phi_type type;
    int64_t columns, candidates, listed;
} batch;

enum { BATCH_ROWS = 1024 };

static const batch batches[] = {
    {"row-major", PHI_ROW_MAJOR, PHI_F32, 32, 1, 0},
    {"listed rows", PHI_ROW_MAJOR, PHI_F64, 9, 1, 256},
    {"several candidates", PHI_ROW_MAJOR, PHI_F32, 9, 5, 0},
    {"column-major", PHI_COLUMN_MAJOR, PHI_F64, 9, 1, 0},
    {"narrow CSR", PHI_CSR, PHI_F32, 100, 1, 256},
    {"wide CSR", PHI_CSR, PHI_F64, 600, 1, 0},
    {"a few listed rows of wide CSR", PHI_CSR, PHI_F64, 600, 1, 8},
};
enum { BATCHES = sizeof batches / sizeof *batches };

static phi_matrix rows_on_device(phi_arena *arena, const batch *kind, sample *rows)
{
    *rows = make_sample(BATCH_ROWS, kind->columns, kind->layout == PHI_CSR ? 50 : 1);
    return to_device(arena, test_convert(&rows->x, kind->layout, kind->type));
}

static void count_risk(phi_context *context, phi_arena *arena, const batch *kind)
{
    sample rows;
    const phi_matrix x = rows_on_device(arena, kind, &rows);
    const int64_t k = kind->candidates, width = kind->columns + 1;
    const phi_matrix theta = phi_dense_f64(test_normals(k * width, 2), k, width);
    const phi_matrix coefficients =
        to_device(arena, test_convert(&theta, PHI_ROW_MAJOR, kind->type));
    const phi_buffer risk = device_buffer(arena, kind->type, k, 1);
    const phi_buffer gradient = device_buffer(arena, kind->type, k, width);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_HINGE;
    if (kind->listed > 0) {
        const int64_t *zeros = test_allocate(kind->listed, sizeof *zeros);
        options.row_list = to_device(arena, phi_dense(PHI_I64, zeros, kind->listed, 1)).values;
        options.row_list_memory = PHI_MEMORY_DEVICE;
        options.row_count = kind->listed;
    }

    phi_data *data = test_data(context, &x, rows.y, 1, NULL);
    ASSERT_OK(phi_risk(data, &options, &coefficients, &risk, &gradient));
    CARD(phi_emulator_reset)();
    ASSERT_OK(phi_risk(data, &options, &coefficients, &risk, &gradient));
    assert_only_queued(3, kind->name);
    phi_data_free(data);
}

static void count_prediction(phi_context *context, phi_arena *arena, const batch *kind)
{
    sample rows;
    const phi_matrix x = rows_on_device(arena, kind, &rows);
    const phi_matrix theta = phi_dense_f64(test_normals(x.columns + 1, 2), 1, x.columns + 1);
    const phi_buffer out = device_buffer(arena, kind->type, x.rows, 1);
    phi_model *model = NULL;
    ASSERT_OK(phi_model_create_linear(PHI_LOSS_LOGISTIC, PHI_DEFAULT, &theta, NULL, &model));
    ASSERT_OK(phi_predict(context, model, &x, PHI_OUTPUT_SCORES, &out));
    for (phi_output output = PHI_OUTPUT_LABELS; output <= PHI_OUTPUT_PROBABILITIES; output++) {
        CARD(phi_emulator_reset)();
        ASSERT_OK(phi_predict(context, model, &x, output, &out));
        assert_only_queued(2, kind->name);
    }
    phi_model_free(model);
}

static void for_each_batch(void (*count)(phi_context *, phi_arena *, const batch *))
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    phi_arena arena = {.backend = &context->backend};
    for (int i = 0; i < BATCHES; i++) count(context, &arena, &batches[i]);
    phi_arena_rewind(&arena, NULL);
    phi_context_free(context);
}

Test(costs, risk_on_the_device_is_three_launches)
{
    for_each_batch(count_risk);
}

Test(costs, the_softmax_on_the_device_is_only_queued)
{
    enum { CLASSES = 12, MOST_CALLS = 13 };
    phi_context *context = test_context(ON_EMULATOR, 0);
    phi_arena arena = {.backend = &context->backend};
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_SOFTMAX;
    double labels[BATCH_ROWS];
    for (int row = 0; row < BATCH_ROWS; row++) labels[row] = row % CLASSES;
    for (int i = 0; i < BATCHES; i += 5) {
        sample rows;
        const phi_matrix x = rows_on_device(&arena, &batches[i], &rows);
        const int64_t width = x.columns + 1;
        const phi_matrix coefficients =
            to_device(&arena, phi_dense_f64(test_normals(CLASSES * width, 2), CLASSES, width));
        const phi_buffer risk = device_buffer(&arena, PHI_F32, 1, 1);
        const phi_buffer gradient = device_buffer(&arena, PHI_F32, CLASSES, width);
        phi_data *data = test_data(context, &x, labels, 1, NULL);
        for (int call = 0; call < 2; call++) {
            CARD(phi_emulator_reset)();
            ASSERT_OK(phi_risk(data, &options, &coefficients, &risk, &gradient));
        }
        const phi_emulator_counters used = card_counters();
        cr_assert_leq(used.launches + used.library_calls, MOST_CALLS, "%s", batches[i].name);
        cr_assert_eq(used.synchronisations + used.allocations, 0, "%s", batches[i].name);
        phi_data_free(data);
    }
    phi_arena_rewind(&arena, NULL);
    phi_context_free(context);
}

Test(costs, prediction_on_the_device_is_two_launches)
{
    for_each_batch(count_prediction);
}

Test(costs, a_streamed_pass_sends_each_row_once)
{
    enum { ROWS = 12000, COLUMNS = 15, BYTES = ROWS * (COLUMNS + 1) * sizeof(double) };
    enum { THETA_BYTES = (COLUMNS + 1) * sizeof(double) };
    /* A block is a sixteenth of the memory limit, and half the pinned memory a sixty-fourth. */
    enum { BLOCKS = BYTES / (MEBIBYTE / 16) + 1, HALVES = 5 * BLOCKS };
    const sample rows = make_sample(ROWS, COLUMNS, 1);
    const phi_matrix coefficients = phi_dense_f64(test_normals(COLUMNS + 1, 2), 1, COLUMNS + 1);
    phi_context *context = test_context(ON_EMULATOR, MEBIBYTE);
    phi_data *data = test_data(context, &rows.x, rows.y, 1, NULL);
    logistic_risks_of(data, PHI_RISK_OPTIONS_INIT, &coefficients);
    CARD(phi_emulator_reset)();
    logistic_risks_of(data, PHI_RISK_OPTIONS_INIT, &coefficients);

    const phi_emulator_counters used = card_counters();
    cr_assert_eq(used.bytes_to_device, BYTES + THETA_BYTES);
    cr_assert_eq(used.bytes_to_host, THETA_BYTES + sizeof(double));
    cr_assert_eq(used.allocations, 0);
    cr_assert_leq(used.launches, 2 * BLOCKS + 1);
    cr_assert_leq(used.synchronisations, HALVES + 3);
    cr_assert_leq(used.peak_bytes, MEBIBYTE / 4);
    phi_data_free(data);
    phi_context_free(context);
}

/* ---- The iterations of fits, between the second report of progress and the last */

typedef struct span {
    int64_t reports, first_iteration, iterations;
    phi_emulator_counters used;
} span;

static int count_iterations(const phi_progress *progress, void *state)
{
    span *counted = state;
    if (progress->iterations < 1) return 0;
    if (++counted->reports == 2) {
        counted->first_iteration = progress->iterations;
        CARD(phi_emulator_reset)();
    }
    counted->iterations = progress->iterations - counted->first_iteration;
    counted->used = card_counters();
    return 0;
}

/* On average, for one iteration. Calls are launches and library calls, and bytes go either way. */
typedef struct limits {
    int64_t calls, waits, bytes;
    int64_t growths; /* of the backend's own scratch space: the only allocations, in all */
} limits;

static phi_fit_options options_for(phi_loss loss, phi_solver solver)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.solver = solver;
    options.tolerance = 1e-9;
    return options;
}

static void check_iterations(phi_fit_options options, int64_t row_count, limits most)
{
    const sample rows = make_sample(row_count, 12, 1);
    span counted = {0};
    options.progress = count_iterations;
    options.progress_state = &counted;
    phi_context *context = test_context(ON_EMULATOR, 0);
    phi_model_free(test_fit(context, &rows.x, rows.y, 1, NULL, &options));
    phi_context_free(context);

    const phi_emulator_counters used = counted.used;
    const int64_t steps = counted.iterations, calls = used.launches + used.library_calls;
    const int64_t bytes = used.bytes_to_device + used.bytes_to_host;
    cr_assert(counted.reports > 2 && steps > 0);
    cr_assert(used.allocations <= most.growths && calls <= steps * most.calls &&
                  used.synchronisations <= steps * most.waits && bytes <= steps * most.bytes,
              "%ld iterations took %ld allocations, %ld calls, %ld waits and %ld bytes", steps,
              used.allocations, calls, used.synchronisations, bytes);
}

/* The limits leave the solvers about half as much again. A value for each row is 16,000 bytes. */
enum { FIT_ROWS = 2000 };

Test(costs, newton_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON);
    check_iterations(options, FIT_ROWS, (limits){.calls = 24, .waits = 7, .bytes = 800});
}

Test(costs, newton_cg_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON_CG);
    check_iterations(options, FIT_ROWS, (limits){.calls = 80, .waits = 21, .bytes = 1600});
}

Test(costs, lbfgs_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_LOGISTIC, PHI_SOLVER_LBFGS);
    check_iterations(options, FIT_ROWS, (limits){.calls = 14, .waits = 6, .bytes = 500});
}

Test(costs, hinge_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_HINGE, PHI_SOLVER_NEWTON);
    check_iterations(options, FIT_ROWS, (limits){.calls = 50, .waits = 15, .bytes = 1000});
}

Test(costs, ridge_cg_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_SQUARE, PHI_SOLVER_CG);
    check_iterations(options, FIT_ROWS, (limits){.calls = 33, .waits = 6, .bytes = 200});
}

Test(costs, hinge_cg_iterations)
{
    const phi_fit_options options = options_for(PHI_LOSS_HINGE, PHI_SOLVER_NEWTON_CG);
    check_iterations(options, FIT_ROWS, (limits){.calls = 140, .waits = 40, .bytes = 1900});
}

/* A stronger penalty takes so few steps that the certificates would set their average. */
static const double WEAK_ALPHA = 0.001;

static phi_fit_options kernel_options(phi_loss loss, phi_solver solver, int64_t landmarks)
{
    phi_fit_options options = options_for(loss, solver);
    options.kernel = PHI_KERNEL_RBF;
    options.landmarks = landmarks;
    return options;
}

/* Rows are sampled on the host, so each Gram matrix of the features, or product with it,
 * sends a few values for each row. One falls among these few steps. Far fewer rows would all be
 * in the sample, and take one step. */
Test(costs, nystrom_cg_iterations)
{
    const int64_t rows = 25000;
    const phi_fit_options options = kernel_options(PHI_LOSS_SQUARE, PHI_SOLVER_CG, 200);
    check_iterations(options, rows,
                     (limits){.calls = 85, .waits = 10, .bytes = 4 * rows, .growths = 1});
}

Test(costs, nystrom_newton_iterations)
{
    phi_fit_options options = kernel_options(PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON, 60);
    options.penalty = WEAK_ALPHA;
    check_iterations(options, FIT_ROWS, (limits){.calls = 33, .waits = 8, .bytes = 36000});
}

Test(costs, kernel_ridge_cg_iterations)
{
    phi_fit_options options = kernel_options(PHI_LOSS_SQUARE, PHI_SOLVER_CG, 0);
    options.penalty = 10 * WEAK_ALPHA;
    check_iterations(options, 300, (limits){.calls = 48, .waits = 7, .bytes = 1000});
}

/* A block stays on the device. Only a certificate moves values for each row, and the first
 * one takes scratch space. */
Test(costs, decomposition_iterations)
{
    const phi_fit_options options = kernel_options(PHI_LOSS_HINGE, PHI_SOLVER_DECOMPOSITION, 0);
    check_iterations(options, 1200,
                     (limits){.calls = 67, .waits = 17, .bytes = 27000, .growths = 1});
}

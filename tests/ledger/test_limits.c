/* Whatever fits on the CPU within a limit fits on a GPU within it. */
#include "book.h"

#include "core/data.h"

#include <math.h>

TestSuite(limits, .timeout = LEDGER_TIMEOUT);

static const double tolerance = 1e-2;

typedef enum source { DENSE, SPARSE, CALLBACK, SOURCES } source;

typedef struct fit_kind {
    int64_t rows, columns;
    phi_loss loss;
    phi_solver solver;
    phi_kernel kernel;
    int64_t landmarks, folds;
    bool leaves_one_out, variances;
} fit_kind;

typedef struct trial {
    fit_kind kind;
    source from;
    phi_matrix x;
    double *y, *variances;
} trial;

static trial make_trial(fit_kind kind, source from)
{
    double *cells = test_normals(kind.rows * kind.columns, 1), *y = test_normals(kind.rows, 2);
    for (int64_t i = 0; i < kind.rows; i++) {
        double *row = cells + i * kind.columns;
        for (int64_t j = 1; from == SPARSE && j < kind.columns; j++) row[j] *= (i + j) % 3 == 0;
        y[i] = y[i] + row[0] > 0 ? 1 : -1;
    }
    const phi_matrix dense = phi_dense_f64(cells, kind.rows, kind.columns);
    return (trial){kind, from, from == SPARSE ? test_convert(&dense, PHI_CSR, PHI_F64) : dense, y,
                   test_allocate(kind.rows, sizeof(double))};
}

static phi_fit_options options_of(fit_kind kind)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = kind.loss;
    options.solver = kind.solver;
    options.kernel = kind.kernel;
    options.landmarks = kind.landmarks;
    options.folds = kind.folds;
    options.penalty = 30;
    options.tolerance = tolerance;
    if (kind.leaves_one_out) {
        options.penalty_kind = PHI_PENALTY_AUTO;
        options.criterion = PHI_CRITERION_LOO;
    }
    return options;
}

/* The objective, or NaN if memory is refused. It frees the context. */
static double objective_on(phi_context *context, const trial *work)
{
    const phi_matrix *x = &work->x, y = phi_dense_f64(work->y, x->rows, 1);
    const phi_fit_options options = options_of(work->kind);
    const phi_buffer out = phi_buffer_f64(work->variances, x->rows, 1);
    test_stream stream = {x->values, work->y, NULL, x->rows, x->columns, 1, 500, 0};
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_status status = work->from == CALLBACK ? phi_data_create_streamed(context, test_stream_read,
                                                                          &stream, NULL, &data)
                                               : phi_data_create(context, x, &y, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    if (status == PHI_OK && work->kind.variances)
        status = phi_predict(context, model, x, PHI_OUTPUT_VARIANCE, &out);
    cr_assert(status == PHI_OK || status == PHI_ERROR_MEMORY, "%s", phi_last_error());
    const double objective = status == PHI_OK ? test_report(model, 0).objective : NAN;
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    cr_assert_leq(info.memory_peak, info.memory_limit);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return objective;
}

/* To within a part in 64. *objective is that of a fit. */
static int64_t least_on_cpu(const trial *work, double *objective)
{
    int64_t least = 4096;
    while (isnan(*objective = objective_on(test_context(ON_CPU, least), work))) least *= 2;
    for (int64_t step = least / 4; step > least / 128; step /= 2)
        if (!isnan(objective_on(test_context(ON_CPU, least - step), work))) least -= step;
    return least;
}

static void assert_fits(phi_context *gpu, const trial *work, double expected)
{
    const int64_t limit = gpu->backend.memory_limit;
    const double got = objective_on(gpu, work);
    cr_assert(fabs(got - expected) <= 2 * tolerance * expected, "source %d within %ld: %g; %s",
              work->from, limit, got, phi_last_error());
}

static void assert_parity(fit_kind kind)
{
    for (source from = DENSE; from < SOURCES; from++) {
        const trial work = make_trial(kind, from);
        double expected = 0;
        const int64_t least = least_on_cpu(&work, &expected);
        /* To the limit at which a GPU keeps the rows beside the fit. */
        const int64_t most = 3 * (least + kind.rows * (8 * kind.columns + 100)) / 2;
        for (int64_t limit = least; limit < most; limit += limit / 3)
            assert_fits(ledger_context("rtx4090", limit), &work, expected);
    }
}

#define PARITY(name, ...)                                                                          \
    Test(limits, name)                                                                             \
    {                                                                                              \
        assert_parity((fit_kind){__VA_ARGS__});                                                    \
    }

#define RBF .kernel = PHI_KERNEL_RBF

PARITY(ridge, 400, 60)
PARITY(ridge_by_cholesky, 400, 60, .solver = PHI_SOLVER_CHOLESKY)
PARITY(ridge_by_qr, 400, 60, .solver = PHI_SOLVER_QR)
PARITY(ridge_by_eigen, 400, 60, .solver = PHI_SOLVER_EIGEN)
PARITY(ridge_left_out, 400, 60, .leaves_one_out = true)
PARITY(ridge_in_folds, 1500, 10, .folds = 2)
PARITY(wide_ridge, 30, 600)
PARITY(wide_ridge_by_qr, 30, 600, .solver = PHI_SOLVER_QR)
PARITY(smooth, 1000, 10, PHI_LOSS_LOGISTIC)
PARITY(smooth_by_newton, 300, 60, PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON)
PARITY(smooth_in_folds, 1000, 10, PHI_LOSS_LOGISTIC, .folds = 2)
PARITY(wide_smooth, 30, 600, PHI_LOSS_LOGISTIC)
PARITY(kinked, 1000, 10, PHI_LOSS_HINGE)
PARITY(wide_kinked, 30, 600, PHI_LOSS_HINGE)
PARITY(kernel_ridge, 100, 60, RBF)
PARITY(kernel_ridge_by_cholesky, 100, 60, RBF, .solver = PHI_SOLVER_DUAL_CHOLESKY)
PARITY(kernel_ridge_left_out, 80, 60, RBF, .leaves_one_out = true)
PARITY(kernel_ridge_in_folds, 100, 60, RBF, .folds = 2)
PARITY(wide_kernel_ridge, 30, 600, RBF)
PARITY(variances, 100, 60, RBF, .variances = true)
PARITY(kernel_machine, 100, 60, PHI_LOSS_HINGE, RBF)
PARITY(smooth_kernel_machine, 100, 60, PHI_LOSS_LOGISTIC, RBF)
PARITY(landmarks, 400, 30, RBF, .landmarks = 60)
PARITY(wide_landmarks, 60, 600, RBF, .landmarks = 20)
PARITY(machine_on_landmarks, 400, 30, PHI_LOSS_LOGISTIC, RBF, .landmarks = 60)

Test(limits, the_emulator_needs_no_more_than_the_cpu)
{
    const fit_kind kinds[] = {{.rows = 150, .columns = 40, .solver = PHI_SOLVER_CHOLESKY},
                              {.rows = 60, .columns = 40, RBF, .variances = true},
                              {.rows = 100, .columns = 20, RBF, .landmarks = 40}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        const trial work = make_trial(kinds[i], i == 1 ? SPARSE : DENSE);
        double expected = 0;
        const int64_t least = least_on_cpu(&work, &expected);
        assert_fits(test_context(ON_EMULATOR, least), &work, expected);
    }
}

/* The rows of two handles take 400 KB, and the factor 300 KB. */
Test(limits, rows_leave_the_card_for_a_fit_that_can_use_the_room_and_return)
{
    const trial work =
        make_trial((fit_kind){.rows = 220, .columns = 110, .solver = PHI_SOLVER_CHOLESKY}, DENSE);
    phi_context *context = ledger_context("h100", 640 << 10);
    phi_data *data = test_data(context, &work.x, work.y, 1, NULL);
    phi_data *other = test_data(context, &work.x, work.y, 1, NULL);
    phi_fit_options options = options_of(work.kind), hopeless = PHI_FIT_OPTIONS_INIT;
    hopeless.kernel = PHI_KERNEL_RBF;
    hopeless.landmarks = 2000;
    phi_model *factored = NULL, *iterated = NULL;
    cr_assert_eq(phi_fit(data, &hopeless, &factored), PHI_ERROR_MEMORY);
    cr_assert(data->resident && other->resident);
    ASSERT_OK(phi_fit(data, &options, &factored));
    cr_assert(!data->resident && !other->resident);
    options.solver = PHI_SOLVER_CG;
    ASSERT_OK(phi_fit(other, &options, &iterated));
    cr_assert(other->resident);
    cr_assert_eq(phi_scratch_limit(&context->backend), 80 << 10);
    const double objective = test_report(factored, 0).objective;
    ASSERT_NEAR(test_report(iterated, 0).objective, objective, tolerance * objective);
    phi_model_free(factored);
    phi_model_free(iterated);
    phi_data_free(data);
    phi_data_free(other);
    phi_context_free(context);
}

/* Cancelling in the middle of long operations. The backend's rates are lowered, so that small ones
 * count as long. */
#include "core/context.h"
#include "support/fixtures.h"

#include <math.h>

TestSuite(interrupts, .timeout = 120);

enum { ROWS = 200 };

typedef struct long_fit {
    const char *name;
    phi_loss loss;
    phi_solver solver;
    phi_kernel kernel;
    int64_t columns, landmarks;
    phi_penalty_kind penalty_kind;
    int32_t folds;
} long_fit;

static const long_fit fits[] = {
    {"kernel factor", PHI_LOSS_SQUARE, PHI_SOLVER_DUAL_CHOLESKY, PHI_KERNEL_RBF, 3, 0,
     PHI_PENALTY_MU, 0},
    {"kernel CG", PHI_LOSS_SQUARE, PHI_SOLVER_CG, PHI_KERNEL_RBF, 70, 0, PHI_PENALTY_MU, 0},
    {"landmarks", PHI_LOSS_SQUARE, PHI_SOLVER_AUTO, PHI_KERNEL_RBF, 70, 80, PHI_PENALTY_MU, 0},
    {"ridge", PHI_LOSS_SQUARE, PHI_SOLVER_CHOLESKY, PHI_KERNEL_NONE, 90, 0, PHI_PENALTY_MU, 0},
    {"Newton", PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON, PHI_KERNEL_NONE, 70, 0, PHI_PENALTY_MU, 0},
    /* The emulator takes only those above. */
    {"hinge", PHI_LOSS_HINGE, PHI_SOLVER_NEWTON, PHI_KERNEL_NONE, 70, 0, PHI_PENALTY_MU, 0},
    {"logistic landmarks", PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON, PHI_KERNEL_RBF, 70, 80,
     PHI_PENALTY_MU, 0},
    {"SVM", PHI_LOSS_HINGE, PHI_SOLVER_AUTO, PHI_KERNEL_LAPLACIAN, 70, 0, PHI_PENALTY_MU, 0},
    {"kernel leave-one-out", PHI_LOSS_SQUARE, PHI_SOLVER_EIGEN, PHI_KERNEL_RBF, 3, 0,
     PHI_PENALTY_AUTO, 0},
    {"ridge leave-one-out", PHI_LOSS_SQUARE, PHI_SOLVER_EIGEN, PHI_KERNEL_NONE, 90, 0,
     PHI_PENALTY_AUTO, 0},
    {"ridge by QR", PHI_LOSS_SQUARE, PHI_SOLVER_QR, PHI_KERNEL_NONE, 90, 0, PHI_PENALTY_MU, 0},
    {"ridge on folds", PHI_LOSS_SQUARE, PHI_SOLVER_CHOLESKY, PHI_KERNEL_NONE, 90, 0, PHI_PENALTY_MU,
     2},
};
enum { FITS = sizeof fits / sizeof *fits, EMULATED_FITS = 5 };

typedef struct canceller {
    phi_context *context;
    int64_t pauses, last_pause; /* 0 for never */
    int64_t calls_since;
} canceller;

static int cancel_at_a_pause(const phi_progress *progress, void *state)
{
    canceller *self = state;
    if (self->last_pause > 0 && self->pauses >= self->last_pause) self->calls_since++;
    const bool is_pause = self->context->backend.interrupted && isnan(progress->objective) &&
                          progress->expected_seconds == 0;
    return is_pause && ++self->pauses == self->last_pause;
}

typedef struct outcome {
    phi_report report;
    double risk; /* of the model's own scores */
    int64_t pauses;
} outcome;

static double risk_of(phi_loss loss, const double *scores, const double *y)
{
    double sum = 0;
    for (int64_t i = 0; i < ROWS; i++)
        sum += loss == PHI_LOSS_SQUARE  ? pow(y[i] - scores[i], 2)
               : loss == PHI_LOSS_HINGE ? fmax(1 - y[i] * scores[i], 0)
                                        : log1p(exp(-y[i] * scores[i]));
    return sum / ROWS;
}

static outcome run(test_device device, const long_fit *fit, double flops, int64_t last_pause)
{
    const double *cells = test_normals(ROWS * fit->columns, 1);
    double *y = test_normals(ROWS, 2);
    for (int64_t i = 0; i < ROWS; i++) {
        y[i] += 1 + 2 * cells[i * fit->columns];
        if (fit->loss != PHI_LOSS_SQUARE) y[i] = y[i] > 0 ? 1 : -1;
    }
    const phi_matrix x = phi_dense_f64(cells, ROWS, fit->columns);
    phi_context *context = test_context(device, 0);
    phi_traits *traits = &context->backend.traits;
    if (flops > 0) traits->f32_flops = traits->f64_flops = flops;
    canceller state = {.context = context, .last_pause = last_pause};
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = fit->loss;
    options.solver = fit->solver;
    options.kernel = fit->kernel;
    options.landmarks = fit->landmarks;
    options.penalty_kind = fit->penalty_kind;
    options.penalty = 0.01;
    options.folds = fit->folds;
    options.progress = cancel_at_a_pause;
    options.progress_state = &state;

    phi_data *data = test_data(context, &x, y, 1, NULL);
    const phi_backend_ops *ops = context->backend.ops;
    phi_model *model = NULL;
    const phi_status status = phi_fit(data, &options, &model);
    cr_assert(status == (last_pause > 0 ? PHI_CANCELLED : PHI_OK), "%s, pause %ld: %s", fit->name,
              last_pause, phi_last_error());
    cr_assert(state.calls_since == 0 && context->backend.ops == ops &&
              !context->backend.interrupted);
    const double *scores = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
    const outcome found = {test_report(model, 0), risk_of(fit->loss, scores, y), state.pauses};
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return found;
}

/* Wherever it stops, the model is the one that its report describes, and the gap is true. */
static void check_fit(test_device device, const long_fit *fit)
{
    const double flops = 5e5;
    const int64_t stops = device == ON_CPU ? 6 : 2;
    const outcome best = run(device, fit, flops, 0);
    cr_assert(best.pauses >= 2, "%s has %ld pauses", fit->name, best.pauses);
    if (device == ON_CPU)
        ASSERT_NEAR(run(device, fit, 0, 0).report.objective, best.report.objective,
                    2e-6 * best.report.objective);
    for (int64_t stop = 0; stop < stops; stop++) {
        const int64_t pause = 1 + stop * (best.pauses - 1) / stops;
        const outcome early = run(device, fit, flops, pause);
        const phi_report *report = &early.report;
        cr_assert(fabs(early.risk - report->risk) <= 1e-9, "%s, pause %ld: the risk is %g, not %g",
                  fit->name, pause, early.risk, report->risk);
        cr_assert(report->stop == PHI_STOP_CANCELLED || report->gap <= 1e-6, "%s", fit->name);
        /* Another mu, or fewer landmarks, make another problem. */
        if (report->mu != best.report.mu || (fit->landmarks > 0 && report->iterations == 0))
            continue;
        cr_assert(report->objective * (1 - report->gap) <= best.report.objective * (1 + 1e-12),
                  "%s, pause %ld: the gap %g is too small", fit->name, pause, report->gap);
    }
}

TestOnDevices(interrupts, leave_a_model_with_its_true_gap)
{
    for (int i = 0; i < (device == ON_CPU ? FITS : EMULATED_FITS); i++) check_fit(device, &fits[i]);
}

/* Checks of whole fits, through the public calls. Two devices may take different methods, so their
 * objectives agree to the tolerance, and their scores to about its square root. */
#include "check/checks.h"

enum { ROWS = 120, COLUMNS = 6, LANDMARKS = 16, BATCH_ROWS = 50 };
static const double tolerance = 1e-8, score_bound = 1e-3;

typedef struct fit_case {
    phi_fit_options options;
    phi_shape shape;
    int classes; /* 0 for a regression */
    bool streamed;
    phi_matrix x, y;
} fit_case;

static fit_case case_of(phi_loss loss, phi_kernel kernel)
{
    fit_case made = {.options = PHI_FIT_OPTIONS_INIT,
                     .shape = {ROWS, COLUMNS, PHI_F64, PHI_ROW_MAJOR, 2},
                     .classes = phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN ? 2 : 0};
    made.options.loss = loss;
    made.options.kernel = kernel;
    made.options.tolerance = tolerance;
    return made;
}

/* y is the row's first stored cell plus noise, cut into classes if there are any. */
static phi_matrix draw_targets(phi_trial *trial, const phi_matrix *x, int classes)
{
    double *y = phi_trial_draw(trial, ROWS, 1, -0.5, 0.5).values;
    for (int64_t i = 0; trial->status == PHI_OK && x->values && i < ROWS; i++) {
        const int64_t at = x->layout == PHI_CSR ? ((const int32_t *)x->row_starts)[i] : i * COLUMNS;
        y[i] +=
            x->type == PHI_F32 ? ((const float *)x->values)[at] : ((const double *)x->values)[at];
        if (classes > 0) y[i] = floor((y[i] + 1.5) / 3 * classes);
    }
    return phi_dense_f64(y, ROWS, 1);
}

static phi_status read_batch(void *state, int64_t first_row, phi_matrix *x, phi_matrix *y,
                             phi_matrix *weights)
{
    const fit_case *fit = state;
    const int64_t count = phi_min(BATCH_ROWS, ROWS - first_row);
    (void)weights;
    if (count == 0) return PHI_OK;
    *x = phi_dense_f64((const double *)fit->x.values + first_row * COLUMNS, count, COLUMNS);
    *y = phi_dense_f64((const double *)fit->y.values + first_row, count, 1);
    return PHI_OK;
}

static void show_predictions(phi_trial *trial, const phi_model *model, const phi_matrix *x,
                             phi_output kind, int64_t outputs)
{
    const phi_buffer out =
        phi_buffer_f64(phi_trial_host(trial, PHI_F64, ROWS, outputs).values, ROWS, outputs);
    TRIAL_TRY(trial, phi_predict(trial->context, model, x, kind, &out));
    phi_trial_show_numbers(trial, out.values, ROWS * outputs, score_bound);
}

static void show_model(phi_trial *trial, const fit_case *fit, const phi_model *model)
{
    const int64_t outputs = fit->classes > 2 ? fit->classes : 1;
    trial->input = "the objective";
    for (int64_t output = 0; output < outputs; output++) {
        phi_report report = PHI_REPORT_INIT;
        TRIAL_TRY(trial, phi_model_report(model, output, &report));
        phi_trial_show_numbers(trial, &report.objective, 1, 2 * tolerance);
    }
    trial->input = "the scores";
    show_predictions(trial, model, &fit->x, PHI_OUTPUT_SCORES, outputs);
    if (fit->options.loss != PHI_LOSS_SQUARE || fit->options.kernel == PHI_KERNEL_NONE ||
        fit->options.landmarks > 0)
        return;
    trial->input = "the variances";
    show_predictions(trial, model, &fit->x, PHI_OUTPUT_VARIANCE, outputs);
}

static void show_fit(phi_trial *trial, fit_case fit)
{
    phi_data *data = NULL;
    phi_model *model = NULL;
    fit.x = phi_trial_matrix(trial, fit.shape);
    fit.y = draw_targets(trial, &fit.x, fit.classes);
    if (fit.streamed)
        TRIAL_TRY(trial, phi_data_create_streamed(trial->context, read_batch, &fit, NULL, &data));
    else
        TRIAL_TRY(trial, phi_data_create(trial->context, &fit.x, &fit.y, NULL, &data));
    TRIAL_TRY(trial, phi_fit(data, &fit.options, &model));
    show_model(trial, &fit, model);
    phi_model_free(model);
    phi_data_free(data);
}

/* The candidates are far apart, so that rounding cannot change the winner. */
static fit_case choosing_mu(fit_case fit)
{
    static const double grid[] = {10, 0.01};
    fit.options.penalty_kind = PHI_PENALTY_AUTO;
    fit.options.grid = grid;
    fit.options.grid_count = sizeof grid / sizeof *grid;
    return fit;
}

static fit_case on_landmarks(fit_case fit)
{
    fit.options.landmarks = LANDMARKS;
    return fit;
}

static void ridge(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    fit.options.standardize = 1;
    show_fit(trial, fit);
}

static void streamed_ridge(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    fit.streamed = true;
    fit.options.solver = PHI_SOLVER_QR;
    show_fit(trial, fit);
}

static void chosen_ridge(phi_trial *trial)
{
    show_fit(trial, choosing_mu(case_of(PHI_LOSS_SQUARE, PHI_KERNEL_NONE)));
}

static void logistic(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE);
    fit.shape.type = PHI_F32;
    fit.classes = 3;
    show_fit(trial, fit);
}

static void cross_validated(phi_trial *trial)
{
    fit_case fit = choosing_mu(case_of(PHI_LOSS_HUBER, PHI_KERNEL_NONE));
    fit.options.folds = 2;
    show_fit(trial, fit);
}

static void sparse_hinge(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_HINGE, PHI_KERNEL_NONE);
    fit.shape.layout = PHI_CSR;
    show_fit(trial, fit);
}

static void softmax(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_SOFTMAX, PHI_KERNEL_NONE);
    fit.shape.type = PHI_F32;
    fit.classes = 3;
    show_fit(trial, fit);
}

static void lasso(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    fit.options.penalty = 0;
    fit.options.l1 = 0.02;
    show_fit(trial, fit);
}

static void elastic_softmax(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_SOFTMAX, PHI_KERNEL_NONE);
    fit.shape.layout = PHI_CSR;
    fit.classes = 3;
    fit.options.l1 = 0.01;
    show_fit(trial, fit);
}

static void elastic_quantile(phi_trial *trial)
{
    fit_case fit = case_of(PHI_LOSS_QUANTILE, PHI_KERNEL_NONE);
    fit.options.loss_parameter = 0.81; /* no whole number of rows, so the intercept is unique */
    fit.options.l1 = 0.01;
    show_fit(trial, fit);
}

static void kernel_ridge(phi_trial *trial)
{
    show_fit(trial, case_of(PHI_LOSS_SQUARE, PHI_KERNEL_RBF));
}

static void chosen_kernel_ridge(phi_trial *trial)
{
    show_fit(trial, choosing_mu(case_of(PHI_LOSS_SQUARE, PHI_KERNEL_MATERN32)));
}

static void kernel_svm(phi_trial *trial)
{
    show_fit(trial, case_of(PHI_LOSS_HINGE, PHI_KERNEL_RBF));
}

static void kernel_logistic(phi_trial *trial)
{
    show_fit(trial, case_of(PHI_LOSS_LOGISTIC, PHI_KERNEL_LAPLACIAN));
}

static void nystrom_ridge(phi_trial *trial)
{
    show_fit(trial, on_landmarks(case_of(PHI_LOSS_SQUARE, PHI_KERNEL_RBF)));
}

static void nystrom_logistic(phi_trial *trial)
{
    show_fit(trial, on_landmarks(case_of(PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF)));
}

const phi_check phi_fit_checks[] = {{"ridge", ridge, 0},
                                    {"ridge by QR, streamed", streamed_ridge, 0},
                                    {"ridge, choosing mu", chosen_ridge, 0},
                                    {"logistic, three classes", logistic, 0},
                                    {"huber, cross-validated", cross_validated, 0},
                                    {"hinge, CSR", sparse_hinge, 0},
                                    {"softmax", softmax, 0},
                                    {"lasso", lasso, 0},
                                    {"softmax, elastic net, CSR", elastic_softmax, 0},
                                    {"quantile, elastic net", elastic_quantile, 0},
                                    {"kernel ridge", kernel_ridge, 0},
                                    {"kernel ridge, choosing mu", chosen_kernel_ridge, 0},
                                    {"kernel SVM", kernel_svm, 0},
                                    {"kernel logistic", kernel_logistic, 0},
                                    {"Nystrom ridge", nystrom_ridge, 0},
                                    {"Nystrom logistic", nystrom_logistic, 0},
                                    {0}};

#include "process/fits.h"

enum { ROWS = 1500, COLUMNS = 130, KERNEL_ROWS = 300 };

static double *cells, *labels;

void draw_rows(void)
{
    cells = test_normals(ROWS * COLUMNS, 1);
    labels = test_normals(ROWS, 2);
    for (int64_t i = 0; i < ROWS; i++) {
        double *row = cells + i * COLUMNS;
        row[1] = row[0]; /* so that ridge with no penalty needs the SVD */
        labels[i] = labels[i] + row[0] - row[2] > 0 ? 1 : -1;
    }
}

phi_context *context_of(int64_t threads)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    options.threads = threads;
    phi_context *context = NULL;
    return phi_context_create(&options, &context) == PHI_OK ? context : NULL;
}

static phi_fit_options options_of(int kind)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    if (kind == LOGISTIC) options.loss = PHI_LOSS_LOGISTIC;
    if (kind == HINGE || kind == KERNEL_SVM) options.loss = PHI_LOSS_HINGE;
    if (kind >= KERNEL_RIDGE) options.kernel = PHI_KERNEL_RBF;
    if (kind == NYSTROM) options.landmarks = 100;
    const bool chosen = kind == RIDGE_BY_EIGENVECTORS || kind == KERNEL_RIDGE_BY_EIGENVECTORS;
    options.penalty_kind = chosen ? PHI_PENALTY_AUTO : PHI_PENALTY_MU;
    if (!chosen) options.penalty = kind == RIDGE_BY_QR_AND_SVD ? 0 : 0.01;
    return options;
}

outcome fit_in(phi_context *context, int kind)
{
    const phi_fit_options options = options_of(kind);
    const int64_t rows = kind >= KERNEL_RIDGE && kind != NYSTROM ? KERNEL_ROWS : ROWS;
    const phi_matrix x = phi_dense_f64(cells, rows, COLUMNS), y = phi_dense_f64(labels, rows, 1);
    const phi_matrix scored = phi_dense_f64(cells, SCORED_ROWS, COLUMNS);
    outcome made = {0};
    const phi_buffer out = phi_buffer_f64(made.scores, SCORED_ROWS, 1);
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_status status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    if (status == PHI_OK) status = phi_predict(context, model, &scored, PHI_OUTPUT_SCORES, &out);
    phi_model_free(model);
    phi_data_free(data);
    made.status = status;
    return made;
}

outcome fit_on_threads(int64_t threads, int kind)
{
    phi_context *context = context_of(threads);
    const outcome made = fit_in(context, kind);
    phi_context_free(context);
    return made;
}

bool same_outcome(const outcome *a, const outcome *b)
{
    bool same = a->status == PHI_OK && b->status == PHI_OK;
    for (int i = 0; i < SCORED_ROWS; i++) same &= a->scores[i] == b->scores[i];
    return same;
}

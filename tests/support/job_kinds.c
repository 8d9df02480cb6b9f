/* The kinds of job, and their rows and options. */
#include "support/jobs.h"

#include <stdlib.h>

#define RIDGE .loss = PHI_LOSS_SQUARE
#define RBF .kernel = PHI_KERNEL_RBF

const job_kind job_kinds[] = {
    {"risk", .loss = PHI_LOSS_LOGISTIC, .task = JOB_RISK},
    {"risk-csr-classes", .loss = PHI_LOSS_HINGE, .task = JOB_RISK, .layout = PHI_CSR,
     .flags = JOB_SEVERAL | JOB_WEIGHTED | JOB_DECLARED},
    {"risk-streamed", .loss = PHI_LOSS_HUBER, .task = JOB_RISK,
     .flags = JOB_STREAMED | JOB_SEVERAL | JOB_WEIGHTED},

    {"ridge", RIDGE, .flags = JOB_STANDARDIZE | JOB_DUALS},
    {"ridge-float32", RIDGE, .layout = PHI_COLUMN_MAJOR, .flags = JOB_FLOAT32 | JOB_SEVERAL},
    {"ridge-qr", RIDGE, .solver = PHI_SOLVER_QR, .flags = JOB_WEIGHTED},
    {"ridge-collinear", RIDGE, .flags = JOB_COLLINEAR | JOB_NO_PENALTY},
    {"ridge-cg", RIDGE, .solver = PHI_SOLVER_CG, .layout = PHI_CSR, .flags = JOB_SEVERAL},
    {"ridge-eigen", RIDGE, .solver = PHI_SOLVER_EIGEN, .flags = JOB_NO_INTERCEPT},
    {"ridge-wide", RIDGE, .flags = JOB_WIDE},
    {"ridge-streamed", RIDGE, .flags = JOB_STREAMED | JOB_WEIGHTED},
    {"ridge-loo", RIDGE, .flags = JOB_CHOOSE_MU | JOB_SEVERAL | JOB_WEIGHTED},
    {"ridge-gcv", RIDGE, .flags = JOB_CHOOSE_MU | JOB_STREAMED, .criterion = PHI_CRITERION_GCV},
    {"ridge-folds", RIDGE, .flags = JOB_CHOOSE_MU | JOB_OWN_FOLDS | JOB_STANDARDIZE},
    {"ridge-path", RIDGE, .task = JOB_PATH},
    {"accumulator", RIDGE, .task = JOB_ACCUMULATE, .flags = JOB_SEVERAL | JOB_WEIGHTED},
    {"accumulator-collinear", RIDGE, .task = JOB_ACCUMULATE,
     .flags = JOB_COLLINEAR | JOB_NO_PENALTY},

    {"absolute", .loss = PHI_LOSS_ABSOLUTE, .flags = JOB_WEIGHTED},
    {"eps-insensitive", .loss = PHI_LOSS_EPS_INSENSITIVE, .solver = PHI_SOLVER_NEWTON_CG},
    {"huber", .loss = PHI_LOSS_HUBER, .layout = PHI_COLUMN_MAJOR, .flags = JOB_SEVERAL},
    {"hinge", .loss = PHI_LOSS_HINGE, .flags = JOB_DUALS},
    {"hinge-classes", .loss = PHI_LOSS_HINGE, .layout = PHI_CSR,
     .flags = JOB_SEVERAL | JOB_CLASS_WEIGHTS | JOB_STANDARDIZE},
    {"hinge-streamed", .loss = PHI_LOSS_HINGE, .flags = JOB_STREAMED | JOB_DECLARED},
    {"hinge-path", .loss = PHI_LOSS_HINGE, .task = JOB_PATH},
    {"hinge-descent", .loss = PHI_LOSS_HINGE, .solver = PHI_SOLVER_COORDINATE_DESCENT,
     .layout = PHI_CSR},
    {"squared-hinge", .loss = PHI_LOSS_SQUARED_HINGE, .flags = JOB_FLOAT32 | JOB_NO_INTERCEPT},
    {"smoothed-hinge", .loss = PHI_LOSS_SMOOTHED_HINGE, .solver = PHI_SOLVER_NEWTON_CG,
     .layout = PHI_CSR, .flags = JOB_WIDE},
    {"logistic", .loss = PHI_LOSS_LOGISTIC, .flags = JOB_WEIGHTED | JOB_CLASS_WEIGHTS},
    {"logistic-lbfgs", .loss = PHI_LOSS_LOGISTIC, .solver = PHI_SOLVER_LBFGS,
     .flags = JOB_STANDARDIZE},
    {"logistic-folds", .loss = PHI_LOSS_LOGISTIC, .flags = JOB_CHOOSE_MU | JOB_OWN_FOLDS,
     .criterion = PHI_CRITERION_RISK},
    {"exponential", .loss = PHI_LOSS_EXPONENTIAL, .solver = PHI_SOLVER_NEWTON},
    {"square-margin", .loss = PHI_LOSS_SQUARE_MARGIN, .flags = JOB_SEEDED_FOLDS},

    {"kernel-ridge", RIDGE, RBF, .flags = JOB_STANDARDIZE | JOB_WEIGHTED | JOB_SEVERAL},
    {"kernel-ridge-cg", RIDGE, .kernel = PHI_KERNEL_MATERN32, .solver = PHI_SOLVER_CG,
     .layout = PHI_CSR},
    {"kernel-ridge-loo", RIDGE, RBF, .flags = JOB_CHOOSE_MU | JOB_STREAMED,
     .criterion = PHI_CRITERION_LOO},
    {"kernel-ridge-likelihood", RIDGE, RBF, .flags = JOB_CHOOSE_GAMMA | JOB_NO_INTERCEPT,
     .criterion = PHI_CRITERION_LIKELIHOOD},
    {"kernel-ridge-precomputed", RIDGE, .kernel = PHI_KERNEL_PRECOMPUTED},
    {"kernel-hinge", .loss = PHI_LOSS_HINGE, RBF, .flags = JOB_SEVERAL | JOB_DUALS},
    {"kernel-hinge-path", .loss = PHI_LOSS_HINGE, RBF, .task = JOB_PATH, .layout = PHI_CSR},
    {"kernel-hinge-precomputed", .loss = PHI_LOSS_HINGE, .kernel = PHI_KERNEL_PRECOMPUTED},
    {"kernel-logistic", .loss = PHI_LOSS_LOGISTIC, .kernel = PHI_KERNEL_POLYNOMIAL,
     .flags = JOB_STANDARDIZE | JOB_SEEDED_FOLDS},
    {"kernel-eps-insensitive", .loss = PHI_LOSS_EPS_INSENSITIVE, .kernel = PHI_KERNEL_LAPLACIAN,
     .flags = JOB_FLOAT32 | JOB_WEIGHTED},

    {"nystrom-ridge", RIDGE, RBF, .flags = JOB_LANDMARKS | JOB_STANDARDIZE | JOB_SEVERAL},
    {"nystrom-ridge-cg", RIDGE, RBF, .solver = PHI_SOLVER_CG,
     .flags = JOB_LANDMARKS | JOB_WEIGHTED | JOB_STREAMED},
    {"nystrom-pivoted", RIDGE, .kernel = PHI_KERNEL_LAPLACIAN, .layout = PHI_CSR,
     .flags = JOB_LANDMARKS | JOB_PIVOTED},
    {"nystrom-folds", RIDGE, RBF, .flags = JOB_LANDMARKS | JOB_CHOOSE_MU | JOB_OWN_FOLDS},
    {"nystrom-hinge", .loss = PHI_LOSS_HINGE, RBF, .flags = JOB_LANDMARKS | JOB_FLOAT32},
    {"nystrom-logistic", .loss = PHI_LOSS_LOGISTIC, RBF, .task = JOB_PATH,
     .flags = JOB_LANDMARKS | JOB_CLASS_WEIGHTS},
    {0}};

const job_kind *job_kind_named(const char *name)
{
    for (const job_kind *kind = job_kinds; kind->name; kind++)
        if (strcmp(kind->name, name) == 0) return kind;
    abort();
}

bool job_suits_gpu(const job_kind *kind)
{
    return kind->solver != PHI_SOLVER_COORDINATE_DESCENT;
}

bool job_can_be_shared(const job_kind *kind)
{
    const bool exact_kernel = kind->kernel != PHI_KERNEL_NONE && !(kind->flags & JOB_LANDMARKS);
    return !exact_kernel && kind->solver != PHI_SOLVER_COORDINATE_DESCENT;
}

enum { COLUMNS = 4, LONG_ROW = 64, FOLDS = 2, LANDMARKS = 6 };

static bool classifies(const job_kind *kind)
{
    return phi_loss_properties(kind->loss) & PHI_LOSS_IS_MARGIN;
}

/* One cell in four is 0, and the first column lies far from 0. Float32 holds them all exactly. */
static double *make_cells(const job_kind *kind, int64_t rows, int64_t columns)
{
    double *cells = test_normals(rows * columns, 1);
    for (int64_t i = 0; i < rows; i++) {
        double *row = cells + i * columns;
        for (int64_t j = 0; j < columns; j++)
            row[j] = j == 0 ? (float)(row[j] + 3) : (i + j) % 4 == 0 ? 0 : (float)row[j];
        if (kind->flags & JOB_COLLINEAR) row[columns - 1] = 2 * row[1];
    }
    return cells;
}

static double *make_targets(const job_kind *kind, const double *cells, int64_t rows,
                            int64_t columns, int64_t targets)
{
    double *values = test_normals(rows * targets, 2);
    for (int64_t i = 0; i < rows; i++) {
        const double *row = cells + i * columns;
        for (int64_t k = 0; k < targets; k++) values[i * targets + k] += row[1 + k] - row[0] + 3;
        if (!classifies(kind)) continue;
        const double label = values[i] < 0 ? 1 : values[i] > 1 && kind->flags & JOB_SEVERAL ? 3 : 2;
        values[i] = i < rows / 8 ? 1 : label;
    }
    return values;
}

static double *products_of(const double *cells, int64_t rows, int64_t columns)
{
    double *products = test_allocate(rows * rows, sizeof *products);
    for (int64_t at = 0; at < rows * rows; at++)
        for (int64_t j = 0; j < columns; j++)
            products[at] += cells[at / rows * columns + j] * cells[at % rows * columns + j];
    return products;
}

static void make_rows(job *work, job_shard shard)
{
    const job_kind *kind = work->kind;
    int64_t columns = kind->flags & JOB_LONG_ROWS ? LONG_ROW : COLUMNS;
    if (kind->flags & JOB_WIDE) columns = shard.total + 3;
    const int64_t targets = kind->flags & JOB_SEVERAL && !classifies(kind) ? 2 : 1;
    double *cells = make_cells(kind, shard.total, columns);
    work->targets =
        make_targets(kind, cells, shard.total, columns, targets) + shard.first * targets;
    if (kind->kernel == PHI_KERNEL_PRECOMPUTED) {
        cells = products_of(cells, shard.total, columns);
        columns = shard.total;
    }
    work->cells = cells + shard.first * columns;
    work->x = phi_dense_f64(work->cells, shard.count, columns);
    if (kind->layout != PHI_ROW_MAJOR || kind->flags & JOB_FLOAT32)
        work->x =
            test_convert(&work->x, kind->layout, kind->flags & JOB_FLOAT32 ? PHI_F32 : PHI_F64);
    work->y = phi_dense_f64(work->targets, shard.count, targets);
    work->row_list = test_allocate(shard.count, sizeof *work->row_list);
    for (int64_t i = 0; i < shard.count; i++) work->row_list[i] = shard.count - 1 - i;
    if (!(kind->flags & JOB_WEIGHTED)) return;
    work->weights = test_allocate(shard.count, sizeof *work->weights);
    for (int64_t i = 0; i < shard.count; i++)
        work->weights[i] = (double)((shard.first + i) % 7) / 4;
    work->weight_view = phi_dense_f64(work->weights, shard.count, 1);
}

static void set_selection(phi_fit_options *options, const job_kind *kind, job_shard shard)
{
    static const double grid[] = {1, 1e-2};
    options->criterion = kind->criterion;
    options->select_gamma = (kind->flags & JOB_CHOOSE_GAMMA) != 0;
    if (kind->flags & JOB_CHOOSE_MU) options->penalty_kind = PHI_PENALTY_AUTO;
    if (kind->flags & JOB_SEEDED_FOLDS) options->folds = FOLDS;
    if (!(kind->flags & JOB_OWN_FOLDS)) return;
    int32_t *folds = test_allocate(shard.count, sizeof *folds);
    for (int64_t i = 0; i < shard.count; i++) folds[i] = (int32_t)((shard.first + i) % FOLDS);
    options->fold_of_row = folds;
    options->grid = grid;
    options->grid_count = sizeof grid / sizeof *grid;
}

static phi_fit_options options_of(const job_kind *kind)
{
    static const double reweighted_label = 2, class_weight = 3;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = kind->loss;
    options.solver = kind->solver;
    options.kernel = kind->kernel;
    options.standardize = (kind->flags & JOB_STANDARDIZE) != 0;
    options.intercept = !(kind->flags & JOB_NO_INTERCEPT);
    options.keep_duals = (kind->flags & JOB_DUALS) != 0;
    if (kind->flags & JOB_NO_PENALTY) options.penalty = 0;
    if (kind->flags & JOB_LANDMARKS) options.landmarks = LANDMARKS;
    if (kind->flags & JOB_PIVOTED) options.landmark_rule = PHI_LANDMARKS_PIVOTED;
    if (kind->flags & JOB_CLASS_WEIGHTS) {
        options.class_labels = &reweighted_label;
        options.class_weights = &class_weight;
        options.class_weight_count = 1;
    }
    return options;
}

job *job_prepare(const job_kind *kind, job_shard shard)
{
    static const double classes[] = {1, 2, 3};
    job *work = test_allocate(1, sizeof *work);
    *work = (job){.kind = kind,
                  .data_options = PHI_DATA_OPTIONS_INIT,
                  .options = options_of(kind),
                  .context_options = PHI_CONTEXT_OPTIONS_INIT,
                  .open = phi_context_create};
    work->context_options.device = PHI_DEVICE_CPU;
    work->context_options.threads = 1;
    work->context_options.memory_limit = 64 << 20;
    make_rows(work, shard);
    set_selection(&work->options, kind, shard);
    if (work->weights && !(kind->flags & JOB_STREAMED))
        work->data_options.weights = &work->weight_view;
    if (kind->flags & JOB_DECLARED) {
        work->data_options.classes = classes;
        work->data_options.class_count = kind->flags & JOB_SEVERAL ? 3 : 2;
    }
    return work;
}

/* A job's rows and options. */
#include "support/jobs.h"

enum { COLUMNS = 4, FOLDS = 2, LANDMARKS = 6 };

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
    int64_t columns = kind->columns > 0 ? kind->columns : COLUMNS;
    if (kind->flags & JOB_WIDE) columns = shard.total + 3;
    const int64_t targets = kind->flags & JOB_SEVERAL && !classifies(kind) ? 2 : 1;
    double *cells = make_cells(kind, shard.total, columns);
    work->targets =
        make_targets(kind, cells, shard.total, columns, targets) + shard.first * targets;
    for (int64_t i = 0; kind->flags & JOB_OFFSET && i < shard.total; i++) cells[i * columns] += 1e3;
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
    if (kind->flags & JOB_GRID) {
        options->grid = grid;
        options->grid_count = sizeof grid / sizeof *grid;
    }
    if (!(kind->flags & JOB_OWN_FOLDS)) return;
    int32_t *folds = test_allocate(shard.count, sizeof *folds);
    for (int64_t i = 0; i < shard.count; i++) folds[i] = (int32_t)((shard.first + i) % FOLDS);
    options->fold_of_row = folds;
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
    if (kind->flags & JOB_L1) options.l1 = 0.05;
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
    static const char *const names[] = {"first", "second", "third", "fourth"};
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
        work->data_options.class_names = work->data_options.column_names = names;
        work->data_options.class_count = kind->flags & JOB_SEVERAL ? 3 : 2;
    }
    return work;
}

/* The GPU's benchmarks: a Markdown table, which gpu_peers.py sets beside PyTorch and CuPy.
 *
 * The sizes and the aims are those for an H100. A card with less memory or speed gets fewer rows.
 * All data is on the device before the clock starts. Run on the ledger, it prints the ledger's
 * times for the same work. */
#include "gpu_bench.h"
#include "tests/emulator/ledger/figures.h"

enum { TINY_CELLS = 6000, LEAST_ROWS = 16 };

typedef struct bench {
    phi_context *context;
    bool tiny;
    double share;     /* of an H100's work that suits this card */
    double bandwidth; /* measured */
} bench;

static int64_t rows_for(const bench *run, double full_rows, int64_t columns)
{
    return phi_max(run->tiny ? TINY_CELLS / columns : (int64_t)(run->share * full_rows),
                   LEAST_ROWS);
}

static void print_row(const char *work, const char *form, const phi_matrix *x, double seconds,
                      const char *figure, const char *aim)
{
    printf("| %s | %s | %s | %lld | %lld | %.3e | %s | %s |\n", work, form,
           x->type == PHI_F32 ? "float32" : "float64", (long long)x->rows, (long long)x->columns,
           seconds, figure, aim);
    fflush(stdout);
}

static double clock_of(const bench *run)
{
    const phi_backend *backend = &run->context->backend;
    return is_ledger(backend) ? ledger_seconds(backend) : seconds_now();
}

static void wait_for_device(const bench *run)
{
    require(run->context->backend.ops->fence(&run->context->backend));
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median, after a first round, of the time of one among `calls` that are queued together. */
static double time_queued(const bench *run, int calls, void (*queue)(const void *), const void *job)
{
    enum { ROUNDS = 6 };
    double seconds[ROUNDS];
    const int rounds = run->tiny || is_ledger(&run->context->backend) ? 2 : ROUNDS;
    if (run->tiny) calls = 1;
    for (int round = 0; round < rounds; round++) {
        const double start = clock_of(run);
        for (int call = 0; call < calls; call++) queue(job);
        wait_for_device(run);
        seconds[round] = (clock_of(run) - start) / calls;
    }
    qsort(seconds + 1, (size_t)rounds - 1, sizeof *seconds, compare_doubles);
    return seconds[rounds / 2];
}

/* ---- Risk and gradient */

typedef struct risk_job {
    phi_data *data;
    phi_risk_options options;
    phi_matrix coefficients;
    phi_buffer risk, gradient;
} risk_job;

static void queue_risk(const void *job)
{
    const risk_job *at = job;
    require(phi_risk(at->data, &at->options, &at->coefficients, &at->risk, &at->gradient));
}

static phi_buffer device_row(phi_array column)
{
    phi_buffer buffer = phi_buffer_of(column.type, column.values, 1, column.rows);
    buffer.memory = PHI_MEMORY_DEVICE;
    return buffer;
}

static double time_risk(const bench *run, const phi_matrix *x, const phi_matrix *labels,
                        phi_risk_options options, int calls)
{
    const phi_array room = new_array(run->context, x->type, x->columns + 1, 3);
    RUN(run->context, fill, room, 1 / sqrt((double)x->columns));
    risk_job job = {NULL, options, phi_array_matrix(phi_transposed(phi_column(room, 0))),
                    device_row(phi_block(room, 0, 1, 1, 1)), device_row(phi_column(room, 2))};
    require(phi_data_create(run->context, x, labels, NULL, &job.data));
    const double seconds = time_queued(run, calls, queue_risk, &job);
    phi_data_free(job.data);
    free_array(run->context, room);
    return seconds;
}

static void report_risk(const bench *run, const phi_matrix *x, const phi_matrix *labels,
                        phi_risk_options options, const char *form, double bytes)
{
    enum { CALLS = 4 };
    const double seconds = time_risk(run, x, labels, options, CALLS);
    char work[64], figure[64];
    snprintf(work, sizeof work, "%s risk", phi_loss_name(options.loss));
    snprintf(figure, sizeof figure, "%.2f of the bandwidth", bytes / seconds / run->bandwidth);
    print_row(work, form, x, seconds, figure, strcmp(form, "row-major") == 0 ? "0.85" : "");
}

static phi_risk_options risk_options(phi_loss loss)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = loss;
    return options;
}

static phi_array shuffled_rows(const bench *run, int64_t rows)
{
    int64_t *numbers = new_host(rows, sizeof *numbers);
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i < rows; i++) numbers[i] = i;
    phi_shuffle(&random, numbers, rows);
    const phi_array list = new_array(run->context, PHI_I64, rows, 1);
    RUN(run->context, copy, list, phi_array_of(PHI_MEMORY_HOST, PHI_I64, numbers, rows, 1));
    free(numbers);
    return list;
}

static void other_ways_to_read(const bench *run, const problem *made, double bytes)
{
    phi_risk_options options = risk_options(PHI_LOSS_LOGISTIC);
    phi_matrix by_columns = made->x;
    by_columns.layout = PHI_COLUMN_MAJOR;
    by_columns.stride = 0;
    report_risk(run, &by_columns, &made->labels, options, "column-major", bytes);

    const phi_array list = shuffled_rows(run, made->x.rows);
    options.row_list = list.values;
    options.row_list_memory = PHI_MEMORY_DEVICE;
    options.row_count = list.rows;
    report_risk(run, &made->x, &made->labels, options, "shuffled", bytes);
    free_array(run->context, list);
}

static void dense_risk(const bench *run, phi_type type, int64_t columns)
{
    const double full_bytes = 0x1p31, row_bytes = (double)(columns * phi_type_bytes(type));
    const problem made =
        generate(run->context, type, rows_for(run, full_bytes / row_bytes, columns), columns);
    const double bytes = row_bytes * (double)made.x.rows;
    report_risk(run, &made.x, &made.labels, risk_options(PHI_LOSS_HINGE), "row-major", bytes);
    report_risk(run, &made.x, &made.labels, risk_options(PHI_LOSS_LOGISTIC), "row-major", bytes);
    if (columns == 128) other_ways_to_read(run, &made, bytes);
    free_problem(run->context, &made);
}

/* Each row has one cell in each of `stored` equal runs of columns. */
static void sparse_risk(const bench *run, int64_t columns, int64_t stored)
{
    const int64_t rows = rows_for(run, 1e8 / (double)stored, stored), apart = columns / stored;
    const problem made = generate(run->context, PHI_F32, rows, stored);
    const phi_array indices = new_array(run->context, PHI_I32, rows + 1 + rows * stored, 1);
    int32_t *starts = new_host(indices.rows, sizeof *starts), *numbers = starts + rows + 1;
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i <= rows; i++) starts[i] = (int32_t)(i * stored);
    for (int64_t at = 0; at < rows * stored; at++)
        numbers[at] = (int32_t)(at % stored * apart + phi_random_below(&random, apart));
    RUN(run->context, copy, indices,
        phi_array_of(PHI_MEMORY_HOST, PHI_I32, starts, indices.rows, 1));
    free(starts);

    phi_matrix x = phi_csr(PHI_F32, made.x.values, PHI_I32, indices.values,
                           (int32_t *)indices.values + rows + 1, rows, columns);
    x.memory = PHI_MEMORY_DEVICE;
    report_risk(run, &x, &made.labels, risk_options(PHI_LOSS_LOGISTIC), "CSR",
                (double)(rows * stored) * (sizeof(float) + sizeof(int32_t)));
    free_array(run->context, indices);
    free_problem(run->context, &made);
}

static void small_batch(const bench *run)
{
    enum { ROWS = 1024, COLUMNS = 128, CALLS = 1000 };
    const problem made = generate(run->context, PHI_F32, ROWS, COLUMNS);
    const double seconds =
        time_risk(run, &made.x, &made.labels, risk_options(PHI_LOSS_LOGISTIC), CALLS);
    char figure[64];
    snprintf(figure, sizeof figure, "%.1f microseconds a call", 1e6 * seconds);
    print_row("logistic risk", "row-major", &made.x, seconds, figure, "20");
    free_problem(run->context, &made);
}

/* ---- The Nystrom product */

typedef struct product_job {
    phi_context *context;
    phi_rows rows, landmarks;
    phi_array v, out;
} product_job;

static void queue_product(const void *job)
{
    const product_job *at = job;
    const phi_kernel_function rbf = {PHI_KERNEL_RBF, 0, 1 / (double)at->rows.x.columns, 0};
    RUN(at->context, kernel_product, &rbf, &at->rows, &at->landmarks, at->v, PHI_F32, at->out);
}

static void nystrom_product(const bench *run)
{
    enum { COLUMNS = 9, LANDMARKS = 20000 };
    const int64_t rows = rows_for(run, 5e6, COLUMNS), landmarks = phi_min(LANDMARKS, rows / 8);
    const problem made = generate(run->context, PHI_F32, rows, COLUMNS);
    const phi_array room = new_array(run->context, PHI_F64, landmarks + rows, 1);
    RUN(run->context, fill, room, 1);
    const product_job job = {
        run->context, phi_all_rows(&made.x), phi_some_rows(phi_all_rows(&made.x), 0, landmarks),
        phi_row_range(room, 0, landmarks), phi_row_range(room, landmarks, rows)};
    const double seconds = time_queued(run, 1, queue_product, &job);
    char figure[64];
    snprintf(figure, sizeof figure, "%.2e kernel values a second",
             (double)(rows * landmarks) / seconds);
    print_row("rbf product", "row-major", &made.x, seconds, figure, "1e12");
    free_array(run->context, room);
    free_problem(run->context, &made);
}

/* ---- Fits. A first, short one loads cuBLAS and cuSOLVER. */

static double time_fit(const bench *run, phi_matrix x, phi_matrix y, int64_t rows,
                       const phi_fit_options *options, phi_report *report)
{
    phi_data *data = NULL;
    phi_model *model = NULL;
    x.rows = y.rows = rows;
    require(phi_data_create(run->context, &x, &y, NULL, &data));
    const double start = clock_of(run);
    require(phi_fit(data, options, &model));
    const double seconds = clock_of(run) - start;
    require(phi_model_report(model, 0, report));
    phi_model_free(model);
    phi_data_free(data);
    return seconds;
}

/* For the softmax, the targets are cut into so many classes in their place. */
enum { SOFTMAX_CLASSES = 100 };

static phi_matrix targets_for(const problem *made, phi_loss loss)
{
    if (!(phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN)) return made->targets;
    if (loss != PHI_LOSS_SOFTMAX) return made->labels;
    double *y = (double *)made->targets.values;
    for (int64_t i = 0; i < made->targets.rows; i++)
        y[i] = floor(SOFTMAX_CLASSES * erfc(y[i] / sqrt(2)) / 2);
    return made->targets;
}

static void fit(const bench *run, const char *work, phi_type type, int64_t rows, int64_t columns,
                const phi_fit_options *options, const char *aim)
{
    enum { FIRST_ROWS = 4000 };
    const problem made = generate(run->context, type, rows, columns);
    const phi_matrix y = targets_for(&made, options->loss);
    phi_report report = PHI_REPORT_INIT;
    if (rows > FIRST_ROWS) time_fit(run, made.x, y, FIRST_ROWS, options, &report);
    const double seconds = time_fit(run, made.x, y, rows, options, &report);
    char figure[128];
    snprintf(figure, sizeof figure, "gap %.1e by %s in %.0f passes", report.gap,
             phi_solver_name(report.solver), report.passes);
    print_row(work, "row-major", &made.x, seconds, figure, aim);
    free_problem(run->context, &made);
}

static void fits(const bench *run)
{
    const int64_t narrowing = run->tiny ? 32 : 1, wide = 512 / narrowing, narrow = 256 / narrowing;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    fit(run, "ridge", PHI_F32, rows_for(run, 1e7, wide), wide, &options, "ahead of the peers");

    /* Memory grows with the square of the rows, and a factorisation with the cube. */
    const double h100_f64_flops = 30e12, full_rows = 50000;
    const double by_speed = cbrt(run->context->backend.traits.f64_flops / h100_f64_flops);
    const int64_t rows = run->tiny ? 100 : (int64_t)(full_rows * fmin(sqrt(run->share), by_speed));
    options.kernel = PHI_KERNEL_RBF;
    fit(run, "kernel ridge", PHI_F64, rows, 9, &options, "ahead of the peers");

    options.kernel = PHI_KERNEL_NONE;
    options.loss = PHI_LOSS_HINGE;
    options.penalty_kind = PHI_PENALTY_C;
    options.tolerance = 1e-4;
    fit(run, "hinge fit", PHI_F32, rows_for(run, 1e7, narrow), narrow, &options, "1 s");

    options.loss = PHI_LOSS_SOFTMAX;
    fit(run, "softmax fit", PHI_F32, rows_for(run, 1e6, wide), wide, &options, "");
}

/* Each column is correlated with the targets by about 1 / sqrt(columns). */
static void l1_fits(const bench *run)
{
    const int64_t wide = run->tiny ? 30 : 4096, narrow = run->tiny ? 8 : 64;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 0;
    options.l1 = 2 / sqrt((double)wide);
    fit(run, "lasso", PHI_F32, rows_for(run, 1e6, wide), wide, &options, "");

    options.loss = PHI_LOSS_QUANTILE;
    options.loss_parameter = 0.9;
    options.l1 = 0.01 / sqrt((double)narrow);
    fit(run, "quantile, L1", PHI_F32, rows_for(run, 1e6, narrow), narrow, &options, "");
}

/* The H100's prices add up to 40 s, which leaves a real card some room under a minute.
 * The ledger would compute it on the CPU, for hours. */
static void large_nystrom_fit(const bench *run)
{
    enum { COLUMNS = 9, LANDMARKS = 15000 };
    if (!run->tiny && is_ledger(&run->context->backend)) return;
    const double h100_f64_flops = 30e12;
    const double share = fmin(run->share, run->context->backend.traits.f64_flops / h100_f64_flops);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_RBF;
    options.landmarks = run->tiny ? 20 : (int64_t)(LANDMARKS * cbrt(share));
    const int64_t rows = run->tiny ? 600 : (int64_t)(1e8 * pow(share, 2.0 / 3));
    fit(run, "Nystrom ridge", PHI_F32, rows, COLUMNS, &options, "60 s");
}

int main(int argc, char **argv)
{
    const int64_t widths[] = {16, 32, 128, 1001, 1024, 4096};
    const double h100_bytes = 75e9;
    const bool tiny = wants_tiny_sizes(argc, argv);
    bench run = {.context = open_gpu(), .tiny = tiny};
    const phi_backend *backend = &run.context->backend;
    run.share = fmin((double)backend->memory_limit / h100_bytes, 1);
    require(phi_context_bandwidth(run.context, 8 * rows_for(&run, 0x1p29, 1), &run.bandwidth));
    ledger_print_card(backend);
    printf("%s reads %.4g GB/s.\n\n", backend->traits.name, run.bandwidth / 1e9);
    puts("| Work | Form | Type | Rows | Columns | Seconds | Figure | Aim on an H100 |");
    puts("|---|---|---|---|---|---|---|---|");

    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        dense_risk(&run, PHI_F32, widths[i]);
        dense_risk(&run, PHI_F64, widths[i]);
    }
    sparse_risk(&run, 128, 16);
    sparse_risk(&run, tiny ? 640 : 1 << 17, 64);
    small_batch(&run);
    nystrom_product(&run);
    fits(&run);
    l1_fits(&run);
    large_nystrom_fit(&run);
    phi_context_free(run.context);
    return EXIT_SUCCESS;
}

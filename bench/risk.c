/* How near phi_risk, with its gradient, comes to the speed at which the device can read the rows.
 *
 *     bench_risk [--quick] [TABLE]
 *
 * The tables are row-major, column-major, shuffled, force-f64, candidates and csr. It prints a line
 * of JSON for the machine, one for each case, and a summary of each table. `of_bandwidth` counts
 * the bytes of the rows alone, and `gemv_seconds` is the CPU's time for X w and then X' r. Each
 * case takes turns with a plain read, and each ratio takes the best time on both sides. */
#include "bench/support/measure.h"
#include "core/context.h"
#include "core/random.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEAST_WIDTH = 16, BATCH_ROWS = 256, CANDIDATES = 4, END = -1 };

typedef struct table {
    const char *name;
    const int *widths, *losses; /* each ends with END */
    phi_layout layout;
    bool shuffled, force_f64;
    int candidates;
} table;

static const int all_widths[] = {16, 32, 50, 128, 300, 1024, 1999, 4096, END};
static const int some_widths[] = {32, 128, 1024, END};
static const int fitted_losses[] = {PHI_LOSS_SQUARE,
                                    PHI_LOSS_ABSOLUTE,
                                    PHI_LOSS_EPS_INSENSITIVE,
                                    PHI_LOSS_HUBER,
                                    PHI_LOSS_HINGE,
                                    PHI_LOSS_SQUARED_HINGE,
                                    PHI_LOSS_SMOOTHED_HINGE,
                                    PHI_LOSS_LOGISTIC,
                                    PHI_LOSS_EXPONENTIAL,
                                    PHI_LOSS_SQUARE_MARGIN,
                                    END};
static const int two_losses[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC, END};

/* A CSR row has `width` cells, among SPARSITY times as many columns. */
enum { SPARSITY = 100 };
static const int sparse_widths[] = {16, 100, END};

static const table tables[] = {
    {"row-major", all_widths, fitted_losses, PHI_ROW_MAJOR, false, false, 1},
    {"column-major", some_widths, two_losses, PHI_COLUMN_MAJOR, false, false, 1},
    {"shuffled", some_widths, two_losses, PHI_ROW_MAJOR, true, false, 1},
    {"force-f64", some_widths, two_losses, PHI_ROW_MAJOR, false, true, 1},
    {"candidates", some_widths, two_losses, PHI_ROW_MAJOR, false, false, CANDIDATES},
    {"csr", sparse_widths, two_losses, PHI_CSR, false, false, 1}};

/* Every case reads the same memory, as a matrix of its own shape. */
typedef struct workbench {
    phi_context *context;
    bool quick;
    int calls;
    int64_t bytes;
    void *values[2]; /* by phi_type */
    double *labels;
    void *plain; /* as many bytes in the device's memory */
} workbench;

typedef struct risk_case {
    const table *table;
    phi_matrix x;
    double bytes;
    phi_data *data;
    phi_loss loss;
    int64_t *order;
    void *coefficients, *gradient, *scores;
} risk_case;

typedef struct summary {
    int cases;
    double log_sum, least;
} summary;

static void take_risk(void *state)
{
    const risk_case *run = state;
    const int64_t candidates = run->table->candidates, width = run->x.columns + 1;
    double values[CANDIDATES];
    const phi_matrix coefficients = phi_dense(run->x.type, run->coefficients, candidates, width);
    const phi_buffer risk = phi_buffer_f64(values, candidates, 1);
    const phi_buffer gradient = phi_buffer_of(run->x.type, run->gradient, candidates, width);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = run->loss;
    options.force_f64 = run->table->force_f64;
    const int64_t batch = run->order ? BATCH_ROWS : run->x.rows;
    for (int64_t first = 0; first < run->x.rows; first += batch) {
        options.row_list = run->order ? run->order + first : NULL;
        options.row_count = phi_min(batch, run->x.rows - first);
        bench_check(phi_risk(run->data, &options, &coefficients, &risk, &gradient));
    }
}

static void gemv(const phi_matrix *x, enum CBLAS_TRANSPOSE transposition, const void *in, void *out)
{
    const enum CBLAS_ORDER order = x->layout == PHI_ROW_MAJOR ? CblasRowMajor : CblasColMajor;
    const int n = (int)x->rows, d = (int)x->columns, stride = order == CblasRowMajor ? d : n;
    if (x->type == PHI_F32)
        cblas_sgemv(order, transposition, n, d, 1, x->values, stride, in, 1, 0, out, 1);
    else
        cblas_dgemv(order, transposition, n, d, 1, x->values, stride, in, 1, 0, out, 1);
}

static void take_two_products(void *state)
{
    const risk_case *run = state;
    gemv(&run->x, CblasNoTrans, run->coefficients, run->scores);
    gemv(&run->x, CblasTrans, run->scores, run->gradient);
}

static int64_t *shuffled_rows(int64_t count)
{
    int64_t *order = bench_allocate(count, sizeof *order);
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i < count; i++) order[i] = i;
    phi_shuffle(&random, order, count);
    return order;
}

static risk_case open_case(const workbench *bench, const table *from, phi_type type, int width)
{
    const bool sparse = from->layout == PHI_CSR;
    const int64_t row_bytes =
        width * (phi_type_bytes(type) + (sparse ? (int64_t)sizeof(int32_t) : 0));
    const int64_t rows = bench->bytes / row_bytes;
    risk_case run = {.table = from, .bytes = (double)(rows * row_bytes)};
    run.x = sparse ? bench_sparse_rows(type, bench->values[type], rows, width, SPARSITY)
                   : phi_dense(type, bench->values[type], rows, width);
    run.x.layout = from->layout;
    run.order = from->shuffled ? shuffled_rows(rows) : NULL;
    const int64_t count = CANDIDATES * (run.x.columns + 1);
    run.coefficients = bench_allocate(count, sizeof(double));
    run.gradient = bench_allocate(count, sizeof(double));
    run.scores = bench_allocate(rows, sizeof(double));
    bench_fill_uniform(run.coefficients, type, count, 1);
    const phi_matrix y = phi_dense_f64(bench->labels, rows, 1);
    bench_check(phi_data_create(bench->context, &run.x, &y, NULL, &run.data));
    return run;
}

static void close_case(const risk_case *run)
{
    phi_data_free(run->data);
    free((void *)run->x.row_starts);
    free((void *)run->x.column_indices);
    free(run->order);
    free(run->coefficients);
    free(run->gradient);
    free(run->scores);
}

static void print_case(const risk_case *run, bench_timing time, double bandwidth,
                       double gemv_seconds)
{
    printf("{\"table\": \"%s\", \"loss\": \"%s\", \"type\": \"%s\", \"rows\": %lld, \"columns\": "
           "%lld, "
           "\"candidates\": %d, \"bytes\": %.0f, ",
           run->table->name, phi_loss_name(run->loss), bench_type_name(run->x.type),
           (long long)run->x.rows, (long long)run->x.columns, run->table->candidates, run->bytes);
    printf("\"seconds\": %.4g, \"least_seconds\": %.4g, \"most_seconds\": %.4g, \"of_bandwidth\": "
           "%.3f",
           time.median, time.least, time.most, run->bytes / time.least / bandwidth);
    if (gemv_seconds > 0)
        printf(", \"gemv_seconds\": %.4g, \"times_gemv\": %.2f", gemv_seconds,
               gemv_seconds / time.least);
    printf("}\n");
    fflush(stdout);
}

static void read_plainly(void *state)
{
    const workbench *bench = state;
    phi_backend *backend = &bench->context->backend;
    bench_check(backend->ops->touch(backend, bench->plain, bench->bytes));
    bench_check(backend->ops->fence(backend));
}

/* Gives its share of the bandwidth. */
static double time_case(const workbench *bench, risk_case *run)
{
    enum { RISK, READ, GEMV, SIDES };
    const table *from = run->table;
    const bool like_gemv = from->layout != PHI_CSR && !from->shuffled && !from->force_f64 &&
                           from->candidates == 1 &&
                           (run->loss == PHI_LOSS_HINGE || run->loss == PHI_LOSS_LOGISTIC);
    bench_side sides[SIDES] = {[RISK] = {.work = take_risk, .state = run},
                               [READ] = {.work = read_plainly, .state = (void *)bench},
                               [GEMV] = {.work = take_two_products, .state = run}};
    bench_time_in_turn(sides, like_gemv ? SIDES : GEMV, bench->calls);
    const double bandwidth = (double)bench->bytes / sides[READ].time.least;
    print_case(run, sides[RISK].time, bandwidth, sides[GEMV].time.least);
    return run->bytes / sides[RISK].time.least / bandwidth;
}

static void run_cases(const workbench *bench, const table *from, phi_type type, summary *total)
{
    const bool shortened = bench->quick && from->layout != PHI_CSR;
    for (const int *width = shortened ? some_widths : from->widths; *width != END; width++) {
        risk_case run = open_case(bench, from, type, *width);
        for (const int *loss = shortened ? two_losses : from->losses; *loss != END; loss++) {
            run.loss = (phi_loss)*loss;
            const double share = time_case(bench, &run);
            *total =
                (summary){total->cases + 1, total->log_sum + log(share), fmin(total->least, share)};
        }
        close_case(&run);
    }
}

static void run_table(const workbench *bench, const table *from)
{
    summary total = {.least = INFINITY};
    run_cases(bench, from, PHI_F32, &total);
    if (!from->force_f64) run_cases(bench, from, PHI_F64, &total);
    printf("{\"summary\": \"%s\", \"cases\": %d, \"geometric_mean_of_bandwidth\": %.3f, "
           "\"least_of_bandwidth\": %.3f}\n",
           from->name, total.cases, exp(total.log_sum / total.cases), total.least);
}

static void print_machine(const workbench *bench)
{
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    double bandwidth = 0;
    bench_check(phi_context_describe(bench->context, &info));
    bench_check(phi_context_bandwidth(bench->context, bench->bytes, &bandwidth));
    printf("{\"device\": \"%s\", \"threads\": %lld, \"read_bytes_per_second\": %.4g, "
           "\"cpu_gemm_f32_flops\": %.4g, \"cpu_gemm_f64_flops\": %.4g}\n",
           info.name, (long long)info.threads, bandwidth, bench_gemm_rate(PHI_F32),
           bench_gemm_rate(PHI_F64));
}

static workbench open_workbench(bool quick)
{
    workbench bench = {.quick = quick, .calls = quick ? 5 : 7, .bytes = (quick ? 256 : 512) << 20};
    bench_check(phi_context_create(NULL, &bench.context));
    phi_backend *backend = &bench.context->backend;
    bench_check(phi_allocate(backend, bench.bytes, &bench.plain));
    bench_check(
        backend->ops->fill(backend, phi_vector(bench.context, bench.plain, bench.bytes / 8), 1));
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        bench.values[type] = bench_allocate(bench.bytes, 1);
        bench_fill_uniform(bench.values[type], type, bench.bytes / phi_type_bytes(type), 2);
    }
    const int64_t rows = bench.bytes / LEAST_WIDTH / (int64_t)sizeof(float);
    bench.labels = bench_allocate(rows, sizeof(double));
    bench_fill_uniform(bench.labels, PHI_F64, rows, 3);
    for (int64_t i = 0; i < rows; i++) bench.labels[i] = copysign(1, bench.labels[i]);
    return bench;
}

int main(int argc, char **argv)
{
    enum { TABLES = sizeof tables / sizeof *tables, BAD_USAGE = 2 };
    const bool quick = argc > 1 && strcmp(argv[1], "--quick") == 0;
    const char *only = argv[quick ? 2 : 1];
    int first = 0;
    while (only && first < TABLES && strcmp(only, tables[first].name) != 0) first++;
    if (first == TABLES || argc > 2 + quick) {
        fprintf(stderr, "usage: %s [--quick] [TABLE], where TABLE is one of:", argv[0]);
        for (int k = 0; k < TABLES; k++) fprintf(stderr, " %s", tables[k].name);
        fprintf(stderr, "\n");
        return BAD_USAGE;
    }
    const workbench bench = open_workbench(quick);
    print_machine(&bench);
    for (int k = first; k < (only ? first + 1 : TABLES); k++) run_table(&bench, &tables[k]);
    phi_release(&bench.context->backend, bench.plain, bench.bytes);
    phi_context_free(bench.context);
    free(bench.values[PHI_F64]);
    free(bench.values[PHI_F32]);
    free(bench.labels);
    return EXIT_SUCCESS;
}

/* The CPU's other passes, on which the linear solvers live, beside the machine's limits.
 *
 *     bench_passes
 *
 * It prints a line of JSON for each pass and kind of rows. `of_bandwidth` counts the bytes of the
 * rows alone, and `of_gemm`, for dense Gram matrices, counts n d^2 operations. */
#include "bench/support/measure.h"
#include "core/context.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 256 << 20, CALLS = 5, SPARSITY = 10, SMALL_ROWS = 16, SMALL_CALLS = 1000 };

typedef struct pass_case {
    phi_context *context;
    phi_matrix x;
    phi_data *data;
    double *per_row, *weights, *coefficients, *out;
} pass_case;

#define RUN(run, operation, ...)                                                                   \
    bench_check((run)->context->backend.ops->operation(&(run)->context->backend, __VA_ARGS__))

static void take_scan(void *state)
{
    pass_case *run = state;
    const phi_matrix y = phi_dense_f64(run->weights, run->x.rows, 1);
    phi_data_free(run->data);
    bench_check(phi_data_create(run->context, &run->x, &y, NULL, &run->data));
}

static void take_scores(void *state)
{
    const pass_case *run = state;
    const phi_rows rows = phi_all_rows(&run->x);
    RUN(run, scores, &rows, phi_host_array(run->coefficients, run->x.columns + 1, 1), PHI_F64,
        phi_host_array(run->per_row, run->x.rows, 1));
}

static void take_adjoint(void *state)
{
    const pass_case *run = state;
    const phi_rows rows = phi_all_rows(&run->x);
    RUN(run, adjoint, &rows, phi_host_array(run->per_row, run->x.rows, 1), PHI_F64,
        phi_host_array(run->out, run->x.columns + 1, 1));
}

/* X' diag(weights) X v, as the gradient of a square loss. */
static void take_normal_product(void *state)
{
    const pass_case *run = state;
    const phi_rows rows = phi_all_rows(&run->x);
    const phi_row_function square = {.loss = {.form = PHI_FORM_QUADRATIC,
                                              .low = -INFINITY,
                                              .high = INFINITY,
                                              .inverse_width = 1},
                                     .weights = run->weights};
    RUN(run, risk, &rows, &square, phi_host_array(run->coefficients, run->x.columns + 1, 1),
        PHI_F64, true, false, phi_host_array(run->out, run->x.columns + PHI_EXTRA_SUMS, 1),
        phi_no_array());
}

static void take_gram(void *state)
{
    const pass_case *run = state;
    const phi_rows rows = phi_all_rows(&run->x);
    RUN(run, gram, &rows, run->weights, phi_no_array(), run->x.type,
        phi_host_array(run->out, run->x.columns + 1, run->x.columns + 1));
}

static void take_small_risks(void *state)
{
    const pass_case *run = state;
    const phi_matrix coefficients = phi_dense_f64(run->coefficients, 1, run->x.columns + 1);
    const phi_buffer gradient = phi_buffer_f64(run->out, 1, run->x.columns + 1);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.row_count = SMALL_ROWS;
    for (int call = 0; call < SMALL_CALLS; call++)
        bench_check(phi_risk(run->data, &options, &coefficients, NULL, &gradient));
}

static void time_passes(pass_case *run, double bytes, double bandwidth, double gemm_rate)
{
    static const struct {
        const char *name;
        void (*work)(void *);
    } passes[] = {{"scan", take_scan},       {"scores", take_scores},
                  {"adjoint", take_adjoint}, {"normal", take_normal_product},
                  {"gram", take_gram},       {"small-risk", take_small_risks}};
    const bool sparse = run->x.layout == PHI_CSR;
    const double flops = (double)run->x.rows * pow((double)run->x.columns, 2);
    for (size_t k = 0; k < sizeof passes / sizeof *passes; k++) {
        const bool small = passes[k].work == take_small_risks;
        const double seconds = bench_time(passes[k].work, run, CALLS).least;
        printf("{\"pass\": \"%s\", \"layout\": \"%s\", \"type\": \"%s\", \"rows\": %lld, "
               "\"columns\": %lld, \"seconds\": %.4g",
               passes[k].name, sparse ? "csr" : "row-major", bench_type_name(run->x.type),
               (long long)(small ? SMALL_ROWS : run->x.rows), (long long)run->x.columns,
               small ? seconds / SMALL_CALLS : seconds);
        if (!small) printf(", \"of_bandwidth\": %.3f", bytes / seconds / bandwidth);
        if (passes[k].work == take_gram && !sparse)
            printf(", \"of_gemm\": %.3f", flops / seconds / gemm_rate);
        printf("}\n");
    }
}

static double *uniform_doubles(int64_t count, uint64_t seed)
{
    double *values = bench_allocate(count, sizeof *values);
    bench_fill_uniform(values, PHI_F64, count, seed);
    return values;
}

static void time_rows(phi_context *context, const phi_matrix *x, double bytes, double gemm_rate)
{
    const int64_t width = x->columns + PHI_EXTRA_SUMS;
    pass_case run = {.context = context,
                     .x = *x,
                     .per_row = uniform_doubles(x->rows, 1),
                     .weights = uniform_doubles(x->rows, 2),
                     .coefficients = uniform_doubles(width, 3),
                     .out = uniform_doubles(width * width, 4)};
    for (int64_t i = 0; i < x->rows; i++) run.weights[i] += 2;
    double bandwidth = 0;
    bench_check(phi_context_bandwidth(context, BYTES, &bandwidth));
    time_passes(&run, bytes, bandwidth, gemm_rate);
    phi_data_free(run.data);
    free(run.per_row);
    free(run.weights);
    free(run.coefficients);
    free(run.out);
}

int main(void)
{
    static const int widths[] = {32, 128}, sparse_cells = 16;
    phi_context *context = bench_cpu_context();
    void *values = bench_allocate(BYTES, 1);
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        const int64_t cells = BYTES / phi_type_bytes(type);
        const double gemm_rate = bench_gemm_rate(type);
        bench_fill_uniform(values, type, cells, 0);
        for (size_t k = 0; k < sizeof widths / sizeof *widths; k++) {
            phi_matrix x = phi_dense(type, values, cells / widths[k], widths[k]);
            x.stride = x.columns;
            time_rows(context, &x, BYTES, gemm_rate);
        }
        const int64_t row_bytes = sparse_cells * (phi_type_bytes(type) + (int64_t)sizeof(int32_t));
        const phi_matrix x =
            bench_sparse_rows(type, values, BYTES / row_bytes, sparse_cells, SPARSITY);
        time_rows(context, &x, BYTES, gemm_rate);
        free((void *)x.row_starts);
        free((void *)x.column_indices);
    }
    free(values);
    phi_context_free(context);
    return EXIT_SUCCESS;
}

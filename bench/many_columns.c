/* The CPU's passes with many vectors, on which fits of many classes live.
 *
 *     bench_many_columns
 *
 * It prints a line of JSON for each pass, shape and arithmetic. `of_gemm` counts two operations for
 * each cell, vector and product, and `of_bandwidth` the bytes of the rows alone. */
#include "bench/support/measure.h"
#include "core/context.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 2, BANDWIDTH_BYTES = 256 << 20 };

typedef struct block_case {
    phi_backend *backend;
    phi_rows rows;
    phi_row_function function;
    phi_type arithmetic;
    phi_array coefficients, per_row, sums;
} block_case;

typedef struct block_shape {
    phi_type type;
    int64_t rows, cells, sparsity, vectors;
} block_shape;

static void take_risk(block_case *run, phi_loss_form form)
{
    run->function.loss = (phi_loss_shape){.form = form, .margin = true, .high = 1};
    bench_check(run->backend->ops->risk(run->backend, &run->rows, &run->function, run->coefficients,
                                        run->arithmetic, true, false, run->sums, phi_no_array()));
}

static void take_softmax(void *state)
{
    take_risk(state, PHI_FORM_SOFTMAX);
}

static void take_logistic(void *state)
{
    take_risk(state, PHI_FORM_LOGISTIC);
}

static void take_scores(void *state)
{
    const block_case *run = state;
    bench_check(run->backend->ops->scores(run->backend, &run->rows, run->coefficients,
                                          run->arithmetic, run->per_row));
}

static void take_adjoint(void *state)
{
    const block_case *run = state;
    bench_check(run->backend->ops->adjoint(run->backend, &run->rows, run->per_row, run->arithmetic,
                                           phi_row_range(run->sums, 0, run->coefficients.rows)));
}

static void time_passes(block_case *run, block_shape shape, double gemm_rate, double bandwidth)
{
    static const struct {
        const char *name;
        void (*work)(void *);
        double products;
    } passes[] = {{"softmax risk", take_softmax, 2},
                  {"logistic risk", take_logistic, 2},
                  {"scores", take_scores, 1},
                  {"adjoint", take_adjoint, 1}};
    const double cells = (double)(shape.rows * shape.cells);
    for (size_t k = 0; k < sizeof passes / sizeof *passes; k++) {
        const double seconds = bench_time(passes[k].work, run, CALLS).least;
        printf("{\"pass\": \"%s\", \"layout\": \"%s\", \"type\": \"%s\", \"arithmetic\": \"%s\", "
               "\"rows\": %lld, \"columns\": %lld, \"vectors\": %lld, \"seconds\": %.4g, "
               "\"of_gemm\": %.3f, \"of_bandwidth\": %.3f}\n",
               passes[k].name, shape.sparsity > 1 ? "csr" : "row-major",
               bench_type_name(shape.type), bench_type_name(run->arithmetic), (long long)shape.rows,
               (long long)run->rows.x.columns, (long long)shape.vectors, seconds,
               2 * passes[k].products * cells * (double)shape.vectors / seconds / gemm_rate,
               cells * (double)phi_type_bytes(shape.type) / seconds / bandwidth);
        fflush(stdout);
    }
}

static phi_array uniform_array(int64_t rows, int64_t columns, double size)
{
    double *values = bench_allocate(rows * columns, sizeof *values);
    bench_fill_uniform(values, PHI_F64, rows * columns, (uint64_t)rows);
    for (int64_t i = 0; i < rows * columns; i++) values[i] *= size;
    return phi_host_array(values, rows, columns);
}

/* Dense rows are centred, as in a fit. */
static void time_shape(phi_context *context, block_shape shape, const double *gemm_rates,
                       double bandwidth)
{
    const int64_t n = shape.rows, d = shape.cells * shape.sparsity, k = shape.vectors;
    const bool sparse = shape.sparsity > 1;
    void *values = bench_allocate(n * shape.cells, (size_t)phi_type_bytes(shape.type));
    double *labels = bench_allocate(phi_max(n, k), sizeof *labels);
    bench_fill_uniform(values, shape.type, n * shape.cells, 0);
    for (int64_t i = 0; i < phi_max(n, k); i++) labels[i] = (double)(i % k);
    phi_matrix x =
        sparse ? bench_sparse_rows(shape.type, values, n, (int)shape.cells, (int)shape.sparsity)
               : phi_dense(shape.type, values, n, d);
    if (!sparse) x.stride = d;
    const phi_array shift = uniform_array(d, 1, 1);
    block_case run = {.backend = &context->backend,
                      .rows = phi_all_rows(&x),
                      .function = {.targets = labels, .positives = labels},
                      .coefficients = uniform_array(d + 1, k, 3 / sqrt((double)shape.cells)),
                      .per_row = uniform_array(n, k, 1),
                      .sums = uniform_array(d + PHI_EXTRA_SUMS, k, 1)};
    run.rows.shift = sparse ? NULL : shift.values;
    for (run.arithmetic = PHI_F64; run.arithmetic <= (sparse ? PHI_F64 : PHI_F32); run.arithmetic++)
        time_passes(&run, shape, gemm_rates[run.arithmetic], bandwidth);
    void *owned[] = {values,
                     labels,
                     shift.values,
                     run.coefficients.values,
                     run.per_row.values,
                     run.sums.values,
                     (void *)x.row_starts,
                     (void *)x.column_indices};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

int main(void)
{
    static const block_shape shapes[] = {{PHI_F64, 60000, 784, 1, 10},
                                         {PHI_F32, 60000, 784, 1, 10},
                                         {PHI_F64, 15000, 16, 1, 26},
                                         {PHI_F64, 6412, 160, 345, 105},
                                         {PHI_F32, 10000, 512, 1, 1000}};
    phi_context *context = bench_cpu_context();
    const double gemm_rates[] = {
        [PHI_F64] = bench_gemm_rate(PHI_F64), [PHI_F32] = bench_gemm_rate(PHI_F32)};
    double bandwidth = 0;
    bench_check(phi_context_bandwidth(context, BANDWIDTH_BYTES, &bandwidth));
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        time_shape(context, shapes[i], gemm_rates, bandwidth);
    phi_context_free(context);
    return EXIT_SUCCESS;
}

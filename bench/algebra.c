/* The CPU's own dense algebra beside OpenBLAS, on shapes that fits use.
 *
 *     [LD_PRELOAD=another/libopenblas.so.0] bench_algebra [OPERATION...]
 *
 * OMP_NUM_THREADS sets the threads, PHIRISK_ISA the library's instruction set, and
 * OPENBLAS_CORETYPE OpenBLAS's. Each line of JSON has the library's least time, and two more as
 * multiples of it:
 *
 *     pooled   the library without its micro-kernels: its threads make serial calls of OpenBLAS
 *     direct   one call of OpenBLAS, on OpenBLAS's own threads
 */
#include "bench/support/measure.h"
#include "core/context.h"
#include "host/host.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 3 };
static const double min_seconds = 0.04; /* short calls are repeated for so long */

/* out (m x n) is overwritten; a (m x k) and b (k x n) are read. All are packed by columns. */
typedef struct operands {
    phi_array out, a, b;
    int m, n, k;
} operands;

#define RUN(backend, operation, ...) bench_check((backend)->ops->operation(backend, __VA_ARGS__))
#define BLAS(type, routine, ...)                                                                   \
    ((type) == PHI_F32 ? cblas_s##routine(CblasColMajor, __VA_ARGS__)                              \
                       : cblas_d##routine(CblasColMajor, __VA_ARGS__))

static void require(bool success)
{
    if (success) return;
    (void)fprintf(stderr, "a factorisation failed\n");
    exit(EXIT_FAILURE);
}

/* Each operation runs on the backend, or directly in OpenBLAS if that is NULL. */

static void gemm(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, gemm, x->out, 1, x->a, x->b, 0);
    else
        BLAS(x->a.type, gemm, CblasNoTrans, CblasNoTrans, x->m, x->n, x->k, 1, x->a.values, x->m,
             x->b.values, x->k, 0, x->out.values, x->m);
}

static void syrk(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, syrk, x->out, 1, x->a, 1);
    else
        BLAS(x->a.type, syrk, CblasLower, CblasNoTrans, x->m, x->k, 1, x->a.values, x->m, 1,
             x->out.values, x->m);
}

/* The direct call neither packs the rows nor keeps float64 sums, so it is a lower bound. */
static void gram(phi_backend *backend, const operands *x)
{
    if (!backend) {
        syrk(NULL, x);
        return;
    }
    phi_matrix matrix = phi_dense(x->a.type, x->a.values, x->k, x->m - 1);
    matrix.stride = x->m;
    const phi_rows rows = phi_all_rows(&matrix);
    RUN(backend, gram, &rows, NULL, phi_no_array(), x->a.type,
        phi_host_array(x->out.values, x->m, x->m));
}

static void symv(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, symm, x->out, 1, x->a, x->b, 0);
    else
        BLAS(x->a.type, symv, CblasLower, x->m, 1, x->a.values, x->m, x->b.values, 1, 0,
             x->out.values, 1);
}

static void trsm(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, solve_triangular, x->a, false, x->out);
    else
        BLAS(x->a.type, trsm, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, x->m, x->n, 1,
             x->a.values, x->m, x->out.values, x->m);
}

static void cholesky(phi_backend *backend, const operands *x)
{
    bool factored = false;
    if (backend)
        RUN(backend, cholesky, x->out, &factored);
    else if (x->out.type == PHI_F32)
        factored = LAPACKE_spotrf_work(LAPACK_COL_MAJOR, 'L', x->m, x->out.values, x->m) == 0;
    else
        factored = LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', x->m, x->out.values, x->m) == 0;
    require(factored);
}

static void qr(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, qr, x->out);
    else
        require(LAPACKE_dgeqrf(LAPACK_COL_MAJOR, x->m, x->n, x->out.values, x->m, x->b.values) ==
                0);
}

static void eigen(phi_backend *backend, const operands *x)
{
    if (backend)
        RUN(backend, eigen, x->out, phi_column(x->b, 0));
    else
        require(LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', x->m, x->out.values, x->m,
                               x->b.values) == 0);
}

static void svd(phi_backend *backend, const operands *x)
{
    double *values = bench_allocate(x->n, sizeof *values);
    if (backend)
        RUN(backend, svd, x->out, x->a, phi_host_array(values, x->n, 1), x->b);
    else
        require(LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', x->m, x->n, x->out.values, x->m, values,
                               x->a.values, x->m, x->b.values, x->n) == 0);
    free(values);
}

typedef struct algebra_case {
    const char *name;
    void (*run)(phi_backend *, const operands *);
    int m, n, k;
    bool float64_only;
} algebra_case;

static const algebra_case cases[] = {
    {"gemm", gemm, 1024, 1024, 768, false},
    {"gemm", gemm, 288, 288, 128, false},   /* a tile of a kernel matrix */
    {"gemm", gemm, 4096, 10, 784, false},   /* the scores of ten outputs */
    {"syrk", syrk, 2048, 2048, 256, false}, /* a trailing update in Cholesky */
    {"gram", gram, 32, 32, 200000, false},
    {"gram", gram, 128, 128, 40000, false},
    {"gram", gram, 785, 785, 2048, false},
    {"symv", symv, 3000, 1, 3000, false},
    {"trsm", trsm, 1024, 1024, 1024, false},
    {"trsm", trsm, 2048, 10, 2048, false},
    {"cholesky", cholesky, 300, 300, 1, false},
    {"cholesky", cholesky, 2000, 2000, 1, false},
    {"qr", qr, 8192, 200, 1, true},
    {"eigen", eigen, 1000, 1000, 1000, true},
    {"svd", svd, 784, 784, 784, true},
};

/* Uniform cells, with a diagonal that makes a square's lower triangle positive definite. */
static phi_array random_array(phi_type type, int rows, int columns)
{
    void *values = bench_allocate((int64_t)rows * columns, sizeof(double));
    memset(values, 0, (size_t)rows * columns * sizeof(double));
    bench_fill_uniform(values, type, (int64_t)rows * columns, (uint64_t)rows);
    const phi_array a = phi_array_of(PHI_MEMORY_HOST, type, values, rows, columns);
    for (int i = 0; rows == columns && i < rows; i++) phi_set_element(a, i, i, 2 * sqrt(rows));
    return a;
}

static double least_time(const algebra_case *test, phi_backend *backend, const operands *x,
                         phi_array original)
{
    double least = INFINITY, total = 0;
    for (int call = 0; call < CALLS || total < min_seconds; call++) {
        memcpy(x->out.values, original.values, (size_t)x->m * x->n * sizeof(double));
        const double start = bench_seconds();
        test->run(backend, x);
        const double seconds = bench_seconds() - start;
        least = fmin(least, seconds);
        total += seconds;
    }
    return least;
}

static void time_case(const algebra_case *test, phi_type type, phi_backend *own,
                      phi_backend *pooled)
{
    const int m = test->m, n = test->n, k = test->k;
    const operands x = {
        random_array(type, m, n), random_array(type, m, k), random_array(type, k, n), m, n, k};
    const phi_array original = random_array(type, m, n);
    openblas_set_num_threads(1);
    const double seconds = least_time(test, own, &x, original);
    const double by_pool = least_time(test, pooled, &x, original);
    openblas_set_num_threads((int)own->traits.threads);
    const double direct = least_time(test, NULL, &x, original);
    printf("{\"operation\": \"%s\", \"type\": \"%s\", \"shape\": [%d, %d, %d], \"seconds\": %.3g, "
           "\"pooled\": %.2f, \"direct\": %.2f}\n",
           test->name, bench_type_name(type), m, n, k, seconds, by_pool / seconds,
           direct / seconds);
    free(x.out.values);
    free(x.a.values);
    free(x.b.values);
    free(original.values);
}

static void small_syrk_by_blas(const phi_syrk_job *job, phi_type type)
{
    const int stride = (int)job->stride;
    omp_set_num_threads(1); /* OpenBLAS's OpenMP build has a count for each calling thread */
    BLAS(type, syrk, CblasUpper, CblasNoTrans, (int)job->order, (int)job->rows, 1, job->panel,
         stride, 1, job->out, stride);
}

static void small_syrk_f32(const phi_syrk_job *job)
{
    small_syrk_by_blas(job, PHI_F32);
}

static void small_syrk_f64(const phi_syrk_job *job)
{
    small_syrk_by_blas(job, PHI_F64);
}

/* For a backend that has done no work yet. */
static void disable_micro_kernels(phi_backend *backend)
{
    static phi_simd f32, f64;
    static phi_host_state state = {.f32 = &f32, .f64 = &f64};
    f32 = *phi_host_simd(backend, PHI_F32);
    f64 = *phi_host_simd(backend, PHI_F64);
    f32.use_micro_kernels = f64.use_micro_kernels = false;
    f32.small_syrk = small_syrk_f32;
    f64.small_syrk = small_syrk_f64;
    backend->state = &state;
}

static bool is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0) return true;
    return argc == 1;
}

int main(int argc, char **argv)
{
    phi_context *own = bench_cpu_context(), *pooled = bench_cpu_context();
    disable_micro_kernels(&pooled->backend);
    printf("{\"openblas\": \"%s\", \"isa\": \"%s\", \"threads\": %lld}\n", openblas_get_config(),
           own->backend.traits.name, (long long)own->backend.traits.threads);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (!is_chosen(cases[i].name, argc, argv)) continue;
        time_case(&cases[i], PHI_F64, &own->backend, &pooled->backend);
        if (!cases[i].float64_only) time_case(&cases[i], PHI_F32, &own->backend, &pooled->backend);
    }
    phi_context_free(own);
    phi_context_free(pooled);
    return EXIT_SUCCESS;
}

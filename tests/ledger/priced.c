#include "priced.h"

#include "core/data.h"
#include "emulator/emulator.h"

#include <dlfcn.h>
#include <math.h>

#define RUN(operation, ...)                                                                        \
    ASSERT_OK(context->backend.ops->operation(&context->backend, __VA_ARGS__))

/* Arrays enough for any operation on the work's shape. */
typedef struct operands {
    phi_work work;
    phi_rows rows, others;
    phi_array per_row, more_per_row; /* n x k */
    phi_array per_column, sums;      /* (d + 1) x k, (d + PHI_EXTRA_SUMS) x max(k, PHI_MOMENTS) */
    phi_array per_other, more_per_other; /* (m + 1) x k */
    phi_array gram, tile;
    phi_array a, b, out; /* in the type of the arithmetic */
    phi_array list;
    void *host;
} operands;

static phi_array seeded(phi_context *context, phi_type type, int64_t rows, int64_t columns)
{
    phi_array a;
    ASSERT_OK(phi_arena_array(&context->scratch, type, rows, columns, &a));
    ASSERT_OK(phi_upload(context, a, test_normals(rows * columns, 7)));
    return a;
}

/* A CSR row stores cells_a_row cells, which must be a whole number. */
static phi_rows seeded_rows(phi_context *context, phi_shape shape)
{
    const int64_t d = shape.columns;
    const int64_t stored = shape.layout == PHI_CSR ? (int64_t)shape.cells_a_row : d;
    double *cells = test_normals(shape.rows * d, (uint64_t)shape.rows);
    for (int64_t i = 0; i < shape.rows; i++)
        for (int64_t j = stored; j < d; j++) cells[i * d + (i * 7 + j) % d] = 0;
    const phi_matrix dense = phi_dense_f64(cells, shape.rows, d);
    phi_matrix x = test_convert(&dense, shape.layout, shape.type);
    if (x.stride == 0) x.stride = shape.layout == PHI_COLUMN_MAJOR ? shape.rows : d;
    phi_rows rows;
    ASSERT_OK(phi_place_rows(context, &x, &context->scratch, &rows));
    const int64_t bytes = context->backend.ops->index_bytes(&context->backend, &rows.x, rows.cells);
    if (bytes == 0) return rows;
    phi_array index;
    ASSERT_OK(phi_arena_array(&context->scratch, PHI_I64, bytes / 8 + 1, 1, &index));
    RUN(index_rows, &rows.x, rows.cells, index.values);
    rows.index = index.values;
    return rows;
}

static operands operands_for(phi_context *context, phi_work work)
{
    const int64_t n = work.x.rows, d = work.x.columns, k = phi_max(work.vectors, 1);
    const int64_t m = work.others, side = work.operation == PHI_OP_GRAM ? d + 1 + work.vectors : 0;
    const bool sparse = work.x.layout == PHI_CSR;
    phi_shape other_shape = work.x;
    other_shape.rows = m;
    operands made = {.work = work,
                     .rows = seeded_rows(context, work.x),
                     .others = seeded_rows(context, other_shape),
                     .per_row = seeded(context, PHI_F64, n, k),
                     .more_per_row = seeded(context, PHI_F64, n, k),
                     .per_column = seeded(context, PHI_F64, d + 1, k),
                     .sums = seeded(context, PHI_F64, d + PHI_EXTRA_SUMS, phi_max(k, PHI_MOMENTS)),
                     .per_other = seeded(context, PHI_F64, m + 1, k),
                     .more_per_other = seeded(context, PHI_F64, m + 1, k),
                     .gram = seeded(context, PHI_F64, side, side),
                     .tile =
                         seeded(context, work.arithmetic, n, work.operation == PHI_OP_SYRK ? n : m),
                     .a = seeded(context, work.arithmetic, n, d),
                     .b = seeded(context, work.arithmetic, d, k),
                     .out = seeded(context, work.arithmetic, n, k),
                     .host = test_allocate(sparse ? 0 : n * d + 1, sizeof(double))};
    ASSERT_OK(phi_arena_array(&context->scratch, PHI_I64, n, 1, &made.list));
    /* A heavy diagonal keeps a positive definite through two factorisations. */
    RUN(fill, phi_diagonal(made.a), 1e4 * (double)(n * n));
    return made;
}

static void run_pass(phi_context *context, const operands *o)
{
    const phi_work *work = &o->work;
    const int64_t d = work->x.columns, k = work->vectors;
    const phi_row_function function = {
        .loss = {.form = work->loss, .high = 1, .inverse_width = 1},
        .targets = o->per_row.values,
        .positives = work->loss == PHI_FORM_SOFTMAX ? o->per_column.values : NULL};
    phi_fault fault;
    switch (work->operation) {
    case PHI_OP_FIND_FAULT: RUN(find_fault, &o->rows.x, false, &fault); break;
    case PHI_OP_INDEX_ROWS:
        RUN(index_rows, &o->rows.x, o->rows.cells, (void *)o->rows.index);
        break;
    case PHI_OP_MOMENTS:
        RUN(moments, &o->rows, NULL, phi_block(o->sums, 0, 0, d, PHI_MOMENTS));
        break;
    case PHI_OP_RISK:
        RUN(risk, &o->rows, &function, o->per_column, work->arithmetic, true, false,
            phi_column_range(o->sums, 0, k), phi_no_array());
        break;
    case PHI_OP_SCORES: RUN(scores, &o->rows, o->per_column, work->arithmetic, o->per_row); break;
    case PHI_OP_ADJOINT: RUN(adjoint, &o->rows, o->per_row, work->arithmetic, o->per_column); break;
    case PHI_OP_GRAM:
        RUN(gram, &o->rows, NULL, k > 0 ? o->per_row : phi_no_array(), work->arithmetic, o->gram);
        break;
    default: RUN(gather, &o->rows, o->a);
    }
}

static void run_on_scores(phi_context *context, const operands *o)
{
    const phi_row_function function = {
        .loss = {.form = o->work.loss, .high = 1, .inverse_width = 1},
        .positives = o->per_column.values};
    const phi_array scores = o->per_row, more = o->more_per_row, none = phi_no_array();
    const phi_softmax_dual dual = {.shrink = 1};
    const double *steps = test_allocate(scores.columns, sizeof *steps);
    void *sums = test_allocate(scores.columns, sizeof(phi_dual_sums));
    int64_t selected;
    switch (o->work.operation) {
    case PHI_OP_ROW_MAP: RUN(block_map, &function, scores, none, more, none, none, none); break;
    case PHI_OP_LINE_PROBE: RUN(block_probe, &function, scores, more, steps, sums); break;
    case PHI_OP_DUAL_SUMS:
        if (o->work.loss == PHI_FORM_SOFTMAX)
            RUN(softmax_dual_sums, &function, scores, &dual, none, more, sums);
        else
            RUN(block_dual_sums, &function, scores, more, NULL, more, none, sums);
        break;
    default: RUN(select, scores.values, scores.rows, o->list.values, &selected);
    }
}

static void run_kernel(phi_context *context, const operands *o)
{
    const phi_work *work = &o->work;
    const phi_kernel_function kernel = {
        .kind = work->kernel, .degree = 3, .gamma = 1 / (double)work->x.columns};
    const phi_rows *left = &o->rows, *right = work->symmetric ? left : &o->others;
    const phi_array v = phi_row_range(o->per_other, 0, work->others), none = phi_no_array();
    switch (work->operation) {
    case PHI_OP_KERNEL_TILE:
        RUN(kernel_tile, &kernel, left, right, work->symmetric, o->tile);
        break;
    case PHI_OP_KERNEL_DIAGONAL:
        RUN(kernel_diagonal, &kernel, left, phi_column(o->per_row, 0));
        break;
    case PHI_OP_KERNEL_PRODUCT:
        RUN(kernel_product, &kernel, left, right, v, work->arithmetic, o->per_row);
        break;
    default:
        RUN(kernel_normal, &kernel, left, right, NULL, o->per_other, none, work->arithmetic,
            o->more_per_other, none);
    }
}

static void run_algebra(phi_context *context, const operands *o)
{
    const int64_t n = o->a.columns;
    const phi_array values = phi_block(o->sums, 0, 0, n, 1);
    const phi_array host = phi_array_of(PHI_MEMORY_HOST, o->a.type, o->host, o->a.rows, n);
    bool factored = false;
    switch (o->work.operation) {
    case PHI_OP_UPLOAD: RUN(copy, o->a, host); break;
    case PHI_OP_DOWNLOAD: RUN(copy, host, o->a); break;
    case PHI_OP_ELEMENTWISE: RUN(combine, o->a, 1, o->a, 1, o->a); break;
    case PHI_OP_DOTS: RUN(dots, phi_transposed(values), o->a, o->a); break;
    case PHI_OP_GEMM: RUN(gemm, o->out, 1, o->a, o->b, 0); break;
    case PHI_OP_SYRK: RUN(syrk, o->tile, 1, o->a, 0); break;
    case PHI_OP_SYMM: RUN(symm, o->out, 1, o->a, o->b, 0); break;
    case PHI_OP_CHOLESKY: RUN(cholesky, o->a, &factored); break;
    case PHI_OP_SOLVE_TRIANGULAR: RUN(solve_triangular, o->a, false, o->b); break;
    case PHI_OP_CHOLESKY_EACH:
        RUN(cholesky_each, o->tile, test_allocate(o->work.vectors, sizeof(bool)));
        break;
    case PHI_OP_SOLVE_EACH:
        RUN(solve_each, o->a, test_allocate(o->work.vectors, sizeof(int64_t)), o->per_row);
        break;
    case PHI_OP_QR: RUN(qr, o->a); break;
    case PHI_OP_EIGEN: RUN(eigen, o->a, values); break;
    case PHI_OP_SVD: RUN(svd, o->a, o->tile, values, o->b); break;
    default: cr_assert_fail("operation %d has no run here", o->work.operation);
    }
}

static void run_work(phi_context *context, void *state)
{
    const operands *o = state;
    const phi_operation operation = o->work.operation;
    if (operation >= PHI_OP_FIND_FAULT && operation <= PHI_OP_GATHER)
        run_pass(context, o);
    else if (operation >= PHI_OP_ROW_MAP && operation <= PHI_OP_SELECT)
        run_on_scores(context, o);
    else if (operation >= PHI_OP_KERNEL_TILE && operation <= PHI_OP_KERNEL_NORMAL)
        run_kernel(context, o);
    else
        run_algebra(context, o);
}

static void *control(const char *name)
{
    void *module = dlopen(getenv("PHIRISK_TEST_EMULATOR"), RTLD_NOW);
    cr_assert_not_null(module, "%s", dlerror());
    return dlsym(module, name);
}
#define CONTROL(function) (__extension__(__typeof__(function) *) control(#function))

phi_price count_on_emulator(phi_context *context, counted_calls *calls, void *state)
{
    phi_backend *backend = &context->backend;
    calls(context, state);
    ASSERT_OK(backend->ops->fence(backend));
    CONTROL(phi_emulator_reset)();
    calls(context, state);
    ASSERT_OK(backend->ops->fence(backend));
    phi_emulator_counters counted;
    CONTROL(phi_emulator_get_counters)(&counted);
    return (phi_price){.f32_flops = counted.f32_flops,
                       .f64_flops = counted.f64_flops,
                       .bytes_copied = (double)(counted.bytes_to_device + counted.bytes_to_host),
                       .launches = (double)(counted.launches + counted.library_calls),
                       .waits = (double)(counted.synchronisations - 1)};
}

#define ASSERT_COUNT(field, share)                                                                 \
    cr_assert(fabs(price.field - counted.field) <= (share)*counted.field,                          \
              "operation %d on %ld x %ld, layout %d, %ld vectors, %ld others, type %d: " #field    \
              " is priced at %.0f, and counted as %.0f",                                           \
              work.operation, work.x.rows, work.x.columns, work.x.layout, work.vectors,            \
              work.others, work.arithmetic, price.field, counted.field)

void assert_same_counts(phi_price price, phi_price counted, phi_work work)
{
    /* A plan knows the mean length of CSR rows, and not which tiles a diagonal cuts. */
    const double flop_share = 0.05;
    ASSERT_COUNT(f32_flops, flop_share);
    ASSERT_COUNT(f64_flops, flop_share);
    ASSERT_COUNT(launches, 0);
    ASSERT_COUNT(waits, 0);
    ASSERT_COUNT(bytes_copied, 0);
}

phi_price assert_priced(phi_context *context, phi_work work)
{
    phi_backend *backend = &context->backend;
    ASSERT_OK(phi_enter(context));
    operands made = operands_for(context, work);
    const phi_price price = phi_price_of(context, work);
    const int64_t before = backend->memory_peak = backend->memory_used;
    assert_same_counts(price, count_on_emulator(context, run_work, &made), work);
    cr_assert((double)(backend->memory_peak - before) <=
              price.workspace + (double)phi_scratch_limit(backend));
    cr_assert(price.seconds > 0 && isfinite(price.seconds));
    phi_leave(context, PHI_OK);
    return price;
}

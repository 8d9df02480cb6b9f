/* The ledger's table. Its "device memory" is the host's, so the CPU backend can work in it. */
#include "core/one_column.h"
#include "ledger.h"

#include <math.h>
#include <stddef.h>
#include <time.h>

/* The calling thread's own time, which other work on the machine does not lengthen. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Scratch space is the CUDA backend's own, inside an operation, and is never read. */
static bool is_inside_an_operation(const phi_backend *backend)
{
    return ledger_of(backend)->current != NULL;
}

static ledger_entry *entry_at(ledger *book, size_t offset)
{
    return &book->entries[offset / sizeof(void (*)(void))];
}

static void begin_entry(phi_backend *backend, size_t offset, const char *name)
{
    ledger *book = ledger_of(backend);
    ledger_entry *entry = entry_at(book, offset);
    entry->name = name;
    entry->calls++;
    if (book->gpu.depth > 0) entry->host_seconds += now() - book->clock;
    book->current = entry;
    book->gpu.dry_run = &entry->price;
}

static phi_status end_entry(phi_backend *backend, phi_status status)
{
    ledger *book = ledger_of(backend);
    ledger_entry *entry = book->current;
    entry->peak_bytes =
        phi_max(entry->peak_bytes, backend->memory_used + (int64_t)entry->price.workspace);
    entry->price.workspace = 0;
    book->current = NULL;
    book->gpu.dry_run = &book->between;
    book->clock = now();
    return status;
}

#define BEGIN(name) begin_entry(backend, offsetof(phi_backend_ops, name), #name)

/* The body of an operation: its dry run, and then its arithmetic. */
#define ACCOUNT(name, ...)                                                                         \
    BEGIN(name);                                                                                   \
    const phi_status priced = gpu_operations.name(backend, __VA_ARGS__);                           \
    return end_entry(                                                                              \
        backend, priced == PHI_OK ? backend->host->ops->name(backend->host, __VA_ARGS__) : priced)

/* ---- The device */

/* Time outside the library's calls is the caller's, and is left out. */
static phi_status enter(phi_backend *backend)
{
    ledger *book = ledger_of(backend);
    if (book->gpu.depth++ > 0) return PHI_OK;
    gpu_trim_scratch(backend);
    book->clock = now();
    return PHI_OK;
}

static void leave(phi_backend *backend)
{
    BEGIN(leave);
    end_entry(backend, PHI_OK);
    ledger_of(backend)->gpu.depth--;
}

static phi_status allocate(phi_backend *backend, int64_t bytes, void **block)
{
    if (is_inside_an_operation(backend)) return gpu_allocate(backend, bytes, block);
    BEGIN(allocate);
    return end_entry(backend, backend->host->ops->allocate(backend->host, bytes, block));
}

/* cudaFree waits for the device. */
static void release(phi_backend *backend, void *block)
{
    if (block == gpu_dummy_pointer()) {
        gpu_count_wait(backend);
        return;
    }
    BEGIN(release);
    gpu_count_wait(backend);
    backend->host->ops->release(backend->host, block);
    end_entry(backend, PHI_OK);
}

static phi_status fence(phi_backend *backend)
{
    BEGIN(fence);
    return end_entry(backend, gpu_fence(backend));
}

static phi_status check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                                const char *name)
{
    (void)backend, (void)pointer, (void)memory, (void)name;
    return PHI_OK;
}

static phi_status copy(phi_backend *backend, phi_array to, phi_array from)
{
    ACCOUNT(copy, to, from);
}

static phi_status stage(phi_backend *backend, int slot, phi_array to, phi_array from)
{
    BEGIN(stage);
    const phi_status priced = gpu_stage(backend, slot, to, from);
    phi_backend *host = backend->host;
    return end_entry(backend, priced == PHI_OK ? host->ops->copy(host, to, from) : priced);
}

static phi_status touch(phi_backend *backend, const void *block, int64_t bytes)
{
    ACCOUNT(touch, block, bytes);
}

/* ---- Passes over rows */

static phi_status find_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                             phi_fault *fault)
{
    ACCOUNT(find_fault, x, refuse_negative, fault);
}

/* The CPU backend runs only on sound rows, which leave nothing to mark. */
/* The CPU backend only finds a first fault, so it is asked again after each. */
static phi_status mark_on_host(phi_backend *host, const phi_rows *rows, phi_array out)
{
    for (int64_t done = 0; done < rows->count;) {
        phi_matrix rest = rows->x;
        const int64_t first = rows->first + done;
        rest.rows -= first;
        if (rest.layout == PHI_CSR)
            rest.row_starts =
                (const char *)rest.row_starts + first * phi_type_bytes(rest.index_type);
        else
            rest.values = phi_row_range(phi_matrix_array(&rows->x), first, rest.rows).values;
        phi_fault fault;
        PHI_TRY(host->ops->find_fault(host, &rest, false, &fault));
        done += fault.row;
        if (fault.kind == PHI_FAULT_NONE || done >= rows->count) break;
        PHI_TRY(host->ops->fill(host, phi_row_range(out, done++, 1), NAN));
    }
    return PHI_OK;
}

static phi_status mark_faults(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    BEGIN(mark_faults);
    const phi_status priced = gpu_mark_faults(backend, rows, out);
    return end_entry(backend, priced == PHI_OK ? mark_on_host(backend->host, rows, out) : priced);
}

/* The CPU backend reads no index. */
static phi_status index_rows(phi_backend *backend, const phi_matrix *x, int64_t stored_cells,
                             void *index)
{
    BEGIN(index_rows);
    return end_entry(backend, gpu_index_rows(backend, x, stored_cells, index));
}

static phi_status moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                          phi_array out)
{
    ledger *book = ledger_of(backend);
    if (!book->has_rows)
        book->upload_seconds = entry_at(book, offsetof(phi_backend_ops, copy))->price.seconds;
    book->has_rows = true;
    ACCOUNT(moments, rows, weights, out);
}

static phi_status risk(phi_backend *backend, const phi_rows *rows, const phi_row_function *function,
                       phi_array coefficients, phi_type arithmetic, bool gradient, bool accumulate,
                       phi_array sums, phi_array row_scores)
{
    ACCOUNT(risk, rows, function, coefficients, arithmetic, gradient, accumulate, sums, row_scores);
}

static phi_status risk_means(phi_backend *backend, phi_array sums, phi_array mean,
                             phi_array gradient)
{
    ACCOUNT(risk_means, sums, mean, gradient);
}

static phi_status scores(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                         phi_type arithmetic, phi_array out)
{
    ACCOUNT(scores, rows, coefficients, arithmetic, out);
}

static phi_status adjoint(phi_backend *backend, const phi_rows *rows, phi_array factors,
                          phi_type arithmetic, phi_array out)
{
    ACCOUNT(adjoint, rows, factors, arithmetic, out);
}

/* The work on CSR rows grows with the shifts that are not 0, which the CUDA backend selects. */
static phi_status gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                       phi_array extra, phi_type arithmetic, phi_array out)
{
    gpu_state *gpu = gpu_of(backend);
    gpu->dry_selected = 0;
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++)
        gpu->dry_selected += rows->shift[j] != 0;
    ACCOUNT(gram, rows, weights, extra, arithmetic, out);
}

static phi_status gather(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    ACCOUNT(gather, rows, out);
}

/* ---- On cached scores */

static phi_status block_map(phi_backend *backend, const phi_row_function *function, phi_array block,
                            phi_array direction, phi_array duals, phi_array weighted_duals,
                            phi_array curvatures, phi_array sums)
{
    ACCOUNT(block_map, function, block, direction, duals, weighted_duals, curvatures, sums);
}

static phi_status block_probe(phi_backend *backend, const phi_row_function *function,
                              phi_array block, phi_array direction, const double *steps,
                              phi_probe *probes)
{
    ACCOUNT(block_probe, function, block, direction, steps, probes);
}

static phi_status block_dual_sums(phi_backend *backend, const phi_row_function *function,
                                  phi_array block, phi_array given, const double *shrinks,
                                  phi_array duals, phi_array weighted_duals, phi_dual_sums *sums)
{
    ACCOUNT(block_dual_sums, function, block, given, shrinks, duals, weighted_duals, sums);
}

static phi_status softmax_dual_sums(phi_backend *backend, const phi_row_function *function,
                                    phi_array block, const phi_softmax_dual *dual, phi_array duals,
                                    phi_array weighted_duals, phi_dual_sums *sums)
{
    ACCOUNT(softmax_dual_sums, function, block, dual, duals, weighted_duals, sums);
}

static phi_status select_rows(phi_backend *backend, const double *values, int64_t count,
                              int64_t *list, int64_t *selected)
{
    ACCOUNT(select, values, count, list, selected);
}

static phi_status take(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    ACCOUNT(take, out, from, list);
}

static phi_status scatter(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    ACCOUNT(scatter, out, from, list);
}

static phi_status link_scores(phi_backend *backend, const phi_loss_shape *loss, phi_output kind,
                              const double *classes, phi_array row_scores, phi_array out)
{
    ACCOUNT(link, loss, kind, classes, row_scores, out);
}

/* ---- Kernels */

static phi_status kernel_tile(phi_backend *backend, const phi_kernel_function *kernel,
                              const phi_rows *left, const phi_rows *right, bool lower,
                              phi_array out)
{
    ACCOUNT(kernel_tile, kernel, left, right, lower, out);
}

static phi_status kernel_diagonal(phi_backend *backend, const phi_kernel_function *kernel,
                                  const phi_rows *rows, phi_array out)
{
    ACCOUNT(kernel_diagonal, kernel, rows, out);
}

static phi_status kernel_product(phi_backend *backend, const phi_kernel_function *kernel,
                                 const phi_rows *left, const phi_rows *right, phi_array v,
                                 phi_type arithmetic, phi_array out)
{
    ACCOUNT(kernel_product, kernel, left, right, v, arithmetic, out);
}

static phi_status kernel_normal(phi_backend *backend, const phi_kernel_function *kernel,
                                const phi_rows *left, const phi_rows *right, const double *weights,
                                phi_array v, phi_array targets, phi_type arithmetic, phi_array out,
                                phi_array squares)
{
    ACCOUNT(kernel_normal, kernel, left, right, weights, v, targets, arithmetic, out, squares);
}

/* ---- On the dual of a kernel machine */

static phi_status dual_survey(phi_backend *backend, const phi_dual_problem *problem, double *slopes,
                              phi_dual_survey *survey)
{
    ACCOUNT(dual_survey, problem, slopes, survey);
}

static phi_status working_set(phi_backend *backend, const phi_dual_problem *problem, int64_t size,
                              bool hold_free, uint64_t seed, void *room, int64_t *list)
{
    ACCOUNT(working_set, problem, size, hold_free, seed, room, list);
}

/* Only the arithmetic tells how many runs there are to price. */
static phi_status pair_steps(phi_backend *backend, const phi_dual_problem *problem,
                             phi_array kernel, const phi_pair_goal *goal, double *room,
                             phi_pair_result *result)
{
    BEGIN(pair_steps);
    phi_backend *host = backend->host;
    const phi_status status = host->ops->pair_steps(host, problem, kernel, goal, room, result);
    if (status != PHI_OK) return end_entry(backend, status);
    phi_pair_goal taken = *goal;
    phi_pair_result unused;
    taken.runs = gpu_divide_up(result->steps, PHI_PAIR_RUN);
    return end_entry(backend, gpu_pair_steps(backend, problem, kernel, &taken, room, &unused));
}

/* ---- Element by element */

static phi_status fill(phi_backend *backend, phi_array out, double value)
{
    ACCOUNT(fill, out, value);
}

static phi_status combine(phi_backend *backend, phi_array out, double alpha, phi_array a,
                          double beta, phi_array b)
{
    ACCOUNT(combine, out, alpha, a, beta, b);
}

static phi_status map(phi_backend *backend, phi_map kind, phi_array out, phi_array a, phi_array b)
{
    ACCOUNT(map, kind, out, a, b);
}

static phi_status dots(phi_backend *backend, phi_array out, phi_array a, phi_array b)
{
    ACCOUNT(dots, out, a, b);
}

static phi_status fill_upper(phi_backend *backend, phi_array a, bool mirror)
{
    ACCOUNT(fill_upper, a, mirror);
}

/* ---- Dense algebra */

static phi_status gemm(phi_backend *backend, phi_array out, double alpha, phi_array a, phi_array b,
                       double beta)
{
    ACCOUNT(gemm, out, alpha, a, b, beta);
}

static phi_status syrk(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta)
{
    ACCOUNT(syrk, out, alpha, a, beta);
}

static phi_status symm(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                       phi_array b, double beta)
{
    ACCOUNT(symm, out, alpha, symmetric, b, beta);
}

static phi_status cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    ACCOUNT(cholesky, a, factored);
}

static phi_status solve_triangular(phi_backend *backend, phi_array lower, bool transposed,
                                   phi_array b)
{
    ACCOUNT(solve_triangular, lower, transposed, b);
}

static phi_status cholesky_each(phi_backend *backend, phi_array a, bool *factored)
{
    ACCOUNT(cholesky_each, a, factored);
}

static phi_status solve_each(phi_backend *backend, phi_array factors, const int64_t *which,
                             phi_array b)
{
    ACCOUNT(solve_each, factors, which, b);
}

static phi_status qr(phi_backend *backend, phi_array a)
{
    ACCOUNT(qr, a);
}

static phi_status eigen(phi_backend *backend, phi_array a, phi_array values)
{
    ACCOUNT(eigen, a, values);
}

static phi_status svd(phi_backend *backend, phi_array a, phi_array u, phi_array values,
                      phi_array vt)
{
    ACCOUNT(svd, a, u, values, vt);
}

const phi_backend_ops ledger_operations = {
    .enter = enter,
    .leave = leave,
    .close = ledger_close,
    .allocate = allocate,
    .release = release,
    .fence = fence,
    .check_pointer = check_pointer,
    .copy = copy,
    .stage = stage,
    .price = gpu_price,
    .touch = touch,

    .find_fault = find_fault,
    .mark_faults = mark_faults,
    .index_bytes = gpu_index_bytes,
    .index_rows = index_rows,
    .moments = moments,
    .risk = risk,
    .risk_means = risk_means,
    .scores = scores,
    .adjoint = adjoint,
    .gram = gram,
    .gather = gather,

    .row_map = phi_column_map,
    .line_probe = phi_column_probe,
    .dual_sums = phi_column_dual_sums,
    .block_map = block_map,
    .block_probe = block_probe,
    .block_dual_sums = block_dual_sums,
    .softmax_dual_sums = softmax_dual_sums,
    .select = select_rows,
    .take = take,
    .scatter = scatter,
    .link = link_scores,

    .kernel_tile = kernel_tile,
    .kernel_diagonal = kernel_diagonal,
    .kernel_product = kernel_product,
    .kernel_normal = kernel_normal,

    .dual_survey = dual_survey,
    .working_set = working_set,
    .pair_steps = pair_steps,

    .fill = fill,
    .combine = combine,
    .map = map,
    .dots = dots,
    .fill_upper = fill_upper,

    .gemm = gemm,
    .syrk = syrk,
    .symm = symm,
    .cholesky = cholesky,
    .solve_triangular = solve_triangular,
    .cholesky_each = cholesky_each,
    .solve_each = solve_each,
    .qr = qr,
    .eigen = eigen,
    .svd = svd,
};

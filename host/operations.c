/* The CPU backend's table, and the operations on the device itself. */
#include "core/one_column.h"
#include "host/host.h"

#include <stdlib.h>

/* Every operation is complete on return. */
static phi_status nothing_to_wait_for(phi_backend *backend)
{
    (void)backend;
    return PHI_OK;
}

static void nothing_to_restore(phi_backend *backend)
{
    (void)backend;
}

static void close_backend(phi_backend *backend)
{
    phi_release_scratch(backend);
    phi_close_blas(backend);
}

static phi_status allocate(phi_backend *backend, int64_t bytes, void **block)
{
    if (posix_memalign(block, PHI_CACHE_LINE, bytes) == 0) return PHI_OK;
    *block = NULL;
    backend->set_message("the system has no memory for %lld more bytes", (long long)bytes);
    return PHI_ERROR_MEMORY;
}

static void release(phi_backend *backend, void *block)
{
    (void)backend;
    free(block);
}

static phi_status check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                                const char *name)
{
    (void)pointer;
    if (memory == PHI_MEMORY_HOST) return PHI_OK;
    backend->set_message("%s is marked as device memory, but the context runs on the CPU", name);
    return PHI_ERROR_ARGUMENT;
}

const phi_backend_ops phi_host_operations = {
    .enter = nothing_to_wait_for,
    .leave = nothing_to_restore,
    .close = close_backend,
    .drop_scratch = phi_release_scratch,
    .allocate = allocate,
    .release = release,
    .fence = nothing_to_wait_for,
    .check_pointer = check_pointer,
    .copy = phi_host_copy,
    .price = phi_host_price,
    .touch = phi_host_touch,
    .find_fault = phi_host_find_fault,
    .moments = phi_host_moments,
    .risk = phi_host_risk,
    .risk_means = phi_host_risk_means,
    .scores = phi_host_scores,
    .adjoint = phi_host_adjoint,
    .gram = phi_host_gram,
    .gather = phi_host_gather,
    .row_map = phi_column_map,
    .line_probe = phi_column_probe,
    .dual_sums = phi_column_dual_sums,
    .block_map = phi_host_block_map,
    .block_probe = phi_host_block_probe,
    .block_dual_sums = phi_host_block_dual_sums,
    .softmax_dual_sums = phi_host_softmax_dual_sums,
    .select = phi_host_select,
    .take = phi_host_take,
    .scatter = phi_host_scatter,
    .link = phi_host_link,
    .kernel_tile = phi_host_kernel_tile,
    .kernel_diagonal = phi_host_kernel_diagonal,
    .kernel_product = phi_host_kernel_product,
    .kernel_normal = phi_host_kernel_normal,
    .dual_survey = phi_host_dual_survey,
    .working_set = phi_host_working_set,
    .pair_steps = phi_host_pair_steps,

    .fill = phi_host_fill,
    .combine = phi_host_combine,
    .map = phi_host_map,
    .dots = phi_host_dots,
    .fill_upper = phi_host_fill_upper,
    .gemm = phi_host_gemm,
    .syrk = phi_host_syrk,
    .symm = phi_host_symm,
    .cholesky = phi_host_cholesky,
    .solve_triangular = phi_host_solve_triangular,
    .cholesky_each = phi_host_cholesky_each,
    .solve_each = phi_host_solve_each,
    .qr = phi_host_qr,
    .eigen = phi_host_eigen,
    .svd = phi_host_svd,
    .dual_sweeps = phi_host_dual_sweeps,
};

#include "solvers/linalg/cholesky.h"

#include <float.h>
#include <math.h>

/* Faster growth saves attempts, and leaves a worse preconditioner. */
static const double JITTER_GROWTH = 30;

static phi_status attempt(phi_context *context, const phi_factor_request *request, double jitter,
                          phi_array lower, bool *factored)
{
    if (request->form) PHI_TRY(request->form(request->state, lower));
    if (jitter > 0)
        PHI_TRY(phi_triangle_shift(context, lower, request->scale > 0 ? 1 : 1 + jitter,
                                   jitter * request->scale));
    PHI_TRY(phi_triangle_cholesky(context, lower, factored));
    double failed = !*factored;
    if (!request->alone) PHI_TRY(phi_reduce_host(context, &failed, 1, PHI_REDUCE_MAX));
    *factored = failed == 0;
    return PHI_OK;
}

phi_status phi_factorise(phi_context *context, const phi_factor_request *request, phi_array lower,
                         double *jitter)
{
    const double unit = lower.type == PHI_F32 ? FLT_EPSILON : DBL_EPSILON;
    bool factored = false;
    *jitter = request->first_jitter;
    PHI_TRY(attempt(context, request, *jitter, lower, &factored));
    while (!factored && *jitter < request->most_jitter) {
        *jitter = fmax(JITTER_GROWTH * fmax(*jitter, unit), request->second_jitter);
        PHI_TRY(attempt(context, request, *jitter, lower, &factored));
    }
    if (!factored) *jitter = INFINITY;
    return PHI_OK;
}

phi_status phi_cholesky_new(phi_context *context, phi_type type, int64_t size, int64_t columns,
                            phi_cholesky *cholesky)
{
    *cholesky = (phi_cholesky){.context = context};
    PHI_TRY(phi_arena_array(&context->scratch, type, size, size, &cholesky->factor));
    if (type == PHI_F64) return PHI_OK;
    PHI_TRY(phi_arena_array(&context->scratch, type, size, columns, &cholesky->narrowed));
    return phi_new_array(context, 1, columns, &cholesky->norms);
}

phi_status phi_solve_factored(phi_context *context, phi_array factor, phi_array b)
{
    PHI_TRY(phi_triangle_solve(context, factor, false, b));
    return phi_triangle_solve(context, factor, true, b);
}

phi_status phi_cholesky_solve(void *cholesky, phi_array in, phi_array out)
{
    const phi_cholesky *system = cholesky;
    phi_context *context = system->context;
    if (system->factor.type == PHI_F64) {
        PHI_RUN(context, copy, out, in);
        return phi_solve_factored(context, system->factor, out);
    }
    /* Residuals shrink out of the range of float32. */
    const phi_array narrowed = phi_column_range(system->narrowed, 0, in.columns);
    const phi_array norms = phi_column_range(system->norms, 0, in.columns);
    PHI_RUN(context, dots, norms, in, in);
    PHI_RUN(context, map, PHI_MAP_ROOT, norms, norms, norms);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, narrowed, in, phi_repeated(norms, in));
    PHI_TRY(phi_solve_factored(context, system->factor, narrowed));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, narrowed, phi_repeated(norms, in));
    return PHI_OK;
}

#include "solvers/linalg/cholesky.h"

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
    PHI_RUN(context, solve_triangular, factor, false, b);
    PHI_RUN(context, solve_triangular, factor, true, b);
    return PHI_OK;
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

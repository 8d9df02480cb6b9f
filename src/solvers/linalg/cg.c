#include "solvers/linalg/cg.h"

#include <math.h>

phi_status phi_cg_create(phi_context *context, int64_t size, int64_t columns, phi_linear_map matrix,
                         phi_linear_map preconditioner, phi_cg *cg)
{
    *cg = (phi_cg){.context = context, .matrix = matrix, .preconditioner = preconditioner};
    PHI_TRY(phi_new_zeros(context, size, columns, &cg->solution));
    PHI_TRY(phi_new_array(context, size, columns, &cg->residual));
    PHI_TRY(phi_new_array(context, size, columns, &cg->preconditioned));
    PHI_TRY(phi_new_array(context, size, columns, &cg->direction));
    PHI_TRY(phi_new_array(context, size, columns, &cg->product));
    PHI_TRY(phi_new_array(context, 1, columns, &cg->scalars));
    PHI_TRY(PHI_NEW_HOST(context, columns, &cg->energy));
    PHI_TRY(PHI_NEW_HOST(context, columns, &cg->decrease));
    return PHI_NEW_HOST(context, columns, &cg->work);
}

void phi_cg_use_columns(phi_cg *cg, int64_t columns)
{
    cg->solution.columns = cg->residual.columns = cg->preconditioned.columns = columns;
    cg->direction.columns = cg->product.columns = cg->scalars.columns = columns;
}

static phi_status shared_dots(phi_cg *cg, phi_array a, phi_array b, double *dots)
{
    PHI_RUN(cg->context, dots, cg->scalars, a, b);
    PHI_TRY(phi_download(cg->context, dots, cg->scalars));
    return phi_share_host(cg->context, dots, a.columns * (int64_t)sizeof *dots);
}

/* out = a + sign b, with each column of b times its own factor from cg->work. */
static phi_status add_scaled(phi_cg *cg, phi_array out, phi_array a, double sign, phi_array b)
{
    phi_context *context = cg->context;
    if (out.columns == 1) {
        PHI_RUN(context, combine, out, 1, a, sign * cg->work[0], b);
        return PHI_OK;
    }
    PHI_TRY(phi_upload(context, cg->scalars, cg->work));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, cg->product, b, phi_repeated(cg->scalars, b));
    PHI_RUN(context, combine, out, 1, a, sign, cg->product);
    return PHI_OK;
}

/* Directions are made of these alone, so sharing them keeps the ranks' vectors together. */
static phi_status precondition(phi_cg *cg, double *energy)
{
    PHI_TRY(cg->preconditioner.apply(cg->preconditioner.state, cg->residual, cg->preconditioned));
    PHI_TRY(phi_share(cg->context, cg->preconditioned));
    return shared_dots(cg, cg->residual, cg->preconditioned, energy);
}

phi_status phi_cg_start(phi_cg *cg)
{
    PHI_TRY(precondition(cg, cg->energy));
    memset(cg->decrease, 0, (size_t)cg->solution.columns * sizeof *cg->decrease);
    PHI_RUN(cg->context, copy, cg->direction, cg->preconditioned);
    return PHI_OK;
}

static double ratio_or_zero(double top, double bottom)
{
    return top > 0 && bottom > 0 && isfinite(top / bottom) ? top / bottom : 0;
}

phi_status phi_cg_step(phi_cg *cg)
{
    const int64_t columns = cg->solution.columns;
    PHI_TRY(cg->matrix.apply(cg->matrix.state, cg->direction, cg->product));
    PHI_TRY(shared_dots(cg, cg->direction, cg->product, cg->work));
    for (int64_t k = 0; k < columns; k++) {
        cg->work[k] = ratio_or_zero(cg->energy[k], cg->work[k]);
        cg->decrease[k] = cg->work[k] > 0 ? cg->work[k] * cg->energy[k] : 0;
    }
    PHI_TRY(add_scaled(cg, cg->residual, cg->residual, -1, cg->product));
    PHI_TRY(add_scaled(cg, cg->solution, cg->solution, 1, cg->direction));
    PHI_TRY(precondition(cg, cg->work));
    for (int64_t k = 0; k < columns; k++) {
        const double energy = cg->work[k];
        cg->work[k] = cg->decrease[k] > 0 ? ratio_or_zero(energy, cg->energy[k]) : 0;
        cg->energy[k] = energy;
    }
    return add_scaled(cg, cg->direction, cg->preconditioned, 1, cg->direction);
}

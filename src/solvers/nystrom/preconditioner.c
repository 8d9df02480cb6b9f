/* The preconditioner of Nystrom ridge: its normal matrix, from a sample of the rows. */
#include "solvers/nystrom/nystrom.h"

#include <float.h>
#include <math.h>

/* The sample is given about the time of SETUP_STEPS, or more where many penalties will share it,
 * within these rows for each landmark. */
enum { SETUP_STEPS = 8, SHARED_SETUP_STEPS = 64, LEAST_SAMPLE = 2, MOST_SAMPLE = 64 };

static phi_status sample_gram(const phi_nystrom *fit, phi_type type)
{
    const phi_problem *problem = fit->problem;
    phi_nystrom_setup *setup = fit->setup;
    if (setup->gram.values && (setup->gram.type == PHI_F64 || type == PHI_F32)) return PHI_OK;
    const double size = (double)fit->width + 1, rows = (double)problem->moments.weighted_rows;
    const double step = phi_kernel_seconds(&fit->evaluator, rows * size, type);
    const double steps = problem->watch->selecting ? SHARED_SETUP_STEPS : SETUP_STEPS;
    const double affordable = steps * step / phi_nystrom_gram_seconds(fit, 1, type);
    double sample = fmin(fmax(affordable, LEAST_SAMPLE * size), MOST_SAMPLE * size);
    PHI_TRY(phi_share_host(fit->context, &sample, sizeof sample));
    setup->threshold = 3 * sample > 2 * rows ? 0 : problem->moments.total_weight / sample;
    const phi_gram_request request = {.threshold = setup->threshold, .arithmetic = type};
    if (!setup->gram.values)
        PHI_TRY(phi_arena_array(&problem->watch->kept, PHI_F64, fit->width + 1, fit->width + 1,
                                &setup->gram));
    setup->gram.type = type; /* float32 leaves half of the room untouched */
    return phi_nystrom_gram(fit, request, setup->gram, &setup->share);
}

static phi_status try_factor(const phi_nystrom *fit, double lambda, double jitter, phi_array factor,
                             bool *factored)
{
    phi_context *context = fit->context;
    const phi_array diagonal = phi_diagonal(factor);
    const phi_array penalised = phi_row_range(diagonal, 0, fit->width);
    PHI_RUN(context, copy, factor, phi_block(fit->setup->gram, 0, 0, factor.rows, factor.rows));
    PHI_RUN(context, combine, diagonal, 1 + jitter, diagonal, 0, phi_no_array());
    PHI_RUN(context, combine, penalised, 1, penalised, lambda, phi_no_array());
    PHI_RUN(context, cholesky, factor, factored);
    double failed = !*factored;
    PHI_TRY(phi_reduce_host(context, &failed, 1, PHI_REDUCE_MAX));
    *factored = failed == 0;
    return PHI_OK;
}

phi_status phi_nystrom_precondition(const phi_nystrom *fit, double lambda, phi_type type,
                                    int64_t columns, phi_cholesky *inverse)
{
    const double growth = 30;
    const phi_nystrom_setup *setup = fit->setup;
    const int64_t unknowns = fit->width + (fit->problem->options.intercept != 0);
    bool factored = false;
    PHI_TRY(sample_gram(fit, type));
    const bool wide = setup->gram.type == PHI_F64;
    PHI_TRY(phi_cholesky_new(fit->context, setup->gram.type, unknowns, columns, inverse));
    PHI_TRY(try_factor(fit, lambda, 0, inverse->factor, &factored));
    double jitter = wide ? DBL_EPSILON : FLT_EPSILON;
    while (!factored && jitter < (wide ? 1 : FLT_EPSILON * growth)) {
        jitter *= growth;
        PHI_TRY(try_factor(fit, lambda, jitter, inverse->factor, &factored));
    }
    if (!factored) inverse->factor = phi_no_array();
    return PHI_OK;
}

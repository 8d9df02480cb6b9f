/* The preconditioner of Nystrom ridge: its normal matrix, from a sample of the rows. */
#include "solvers/operators/nystrom/nystrom.h"

#include <float.h>
#include <math.h>

/* The sample is given about the time of SETUP_STEPS, or more where many penalties will share it,
 * within these rows for each landmark. */
enum { SETUP_STEPS = 4, SHARED_SETUP_STEPS = 32, LEAST_SAMPLE = 2, MOST_SAMPLE = 64 };

/* Rows of high leverage can defeat a sample. The next is this much larger, with steps left. */
enum { SAMPLE_GROWTH = 5, STEPS_AFTER_GROWTH = 15 };

static double rows_of(const phi_nystrom *fit)
{
    return (double)fit->problem->moments.weighted_rows;
}

/* A sample that is most of the rows becomes all of them. */
static double rounded_up(const phi_nystrom *fit, double sample)
{
    return 3 * sample > 2 * rows_of(fit) ? rows_of(fit) : sample;
}

/* The time that one row of a sample takes, in steps; the same on every rank. */
static phi_status row_cost(const phi_nystrom *fit, phi_type type, double *steps)
{
    enum { PRICED_ROWS = 4096 }; /* at which launches count for little */
    *steps = phi_nystrom_gram_seconds(fit, PRICED_ROWS, type) / PRICED_ROWS /
             phi_nystrom_seconds(fit, PHI_OP_KERNEL_NORMAL, (int64_t)rows_of(fit),
                                 fit->problem->outputs, type);
    return phi_share_host(fit->context, steps, sizeof *steps);
}

phi_status phi_nystrom_affordable_steps(const phi_nystrom *fit, phi_type type, double *steps)
{
    const phi_nystrom_setup *setup = fit->setup;
    *steps = 0;
    if (setup->threshold == 0) return PHI_OK;
    PHI_TRY(row_cost(fit, type, steps));
    *steps = *steps * rounded_up(fit, SAMPLE_GROWTH * setup->sample) + STEPS_AFTER_GROWTH;
    return PHI_OK;
}

static phi_status size_sample(const phi_nystrom *fit, phi_type type, bool larger)
{
    phi_nystrom_setup *setup = fit->setup;
    const double size = (double)fit->width + 1;
    const double steps = fit->problem->watch->selecting ? SHARED_SETUP_STEPS : SETUP_STEPS;
    double cost = 0;
    PHI_TRY(row_cost(fit, type, &cost));
    const double usual = fmin(fmax(steps / cost, LEAST_SAMPLE * size), MOST_SAMPLE * size);
    setup->sample = rounded_up(fit, fmax(usual, (larger ? SAMPLE_GROWTH : 1) * setup->sample));
    setup->threshold =
        setup->sample == rows_of(fit) ? 0 : fit->problem->moments.total_weight / setup->sample;
    return PHI_OK;
}

phi_status phi_nystrom_sample(const phi_nystrom *fit, int64_t output, phi_type type, bool larger)
{
    phi_nystrom_setup *setup = fit->setup;
    if (!larger && setup->gram.values && (setup->gram.type == PHI_F64 || type == PHI_F32))
        return PHI_OK;
    PHI_TRY(size_sample(fit, type, larger));
    if (!setup->gram.values)
        PHI_TRY(phi_arena_array(&fit->problem->watch->kept, PHI_F64, fit->width + 1, fit->width + 1,
                                &setup->gram));
    setup->gram.type = type; /* float32 leaves half of the room untouched */
    const phi_arena_block *mark = fit->context->scratch.newest;
    phi_gram_room room;
    PHI_TRY(phi_gram_room_new(fit, &room));
    const phi_gram_request request = {
        .room = &room, .output = output, .threshold = setup->threshold, .arithmetic = type};
    PHI_TRY(phi_nystrom_gram(fit, request, setup->gram, &setup->share));
    phi_arena_rewind(&fit->context->scratch, mark);
    return PHI_OK;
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

phi_status phi_nystrom_precondition(const phi_nystrom *fit, double lambda, int64_t columns,
                                    phi_cholesky *inverse)
{
    const double growth = 30;
    const phi_nystrom_setup *setup = fit->setup;
    const int64_t unknowns = fit->width + (fit->problem->options.intercept != 0);
    bool factored = false;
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

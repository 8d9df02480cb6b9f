#include "solvers/methods/nystrom_ridge/preconditioner.h"

#include "solvers/driver/budget.h"

#include <float.h>
#include <math.h>

/* The sample is given about the time of SETUP_STEPS, or more where many penalties will share it,
 * within these rows for each landmark. A larger one costs more and leaves fewer steps. */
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

phi_status phi_sampled_factor_allocate(const phi_nystrom *fit, int64_t columns,
                                       phi_sampled_factor *factor)
{
    phi_context *context = fit->context;
    phi_arena *kept = &fit->problem->watch->kept;
    const int64_t size = fit->width + 1;
    const bool counting = context->backend.counting;
    phi_cholesky *inverse = &factor->inverse;
    phi_array gram = fit->setup->gram;
    *factor = (phi_sampled_factor){.fit = fit, .inverse.context = context};
    if (!gram.values) PHI_TRY(phi_arena_array(kept, PHI_F64, size, size, &gram));
    if (!counting) fit->setup->gram = gram;
    PHI_TRY(phi_new_array(context, size, size, &inverse->factor));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_F32, size, columns, &inverse->narrowed));
    PHI_TRY(phi_new_array(context, 1, columns, &inverse->norms));
    phi_gram_room room;
    return counting ? phi_gram_room_new(fit, &room) : PHI_OK;
}

static phi_status take_sample(const phi_nystrom *fit, phi_type type, double cost, bool larger)
{
    phi_nystrom_setup *setup = fit->setup;
    const double size = (double)fit->width + 1;
    const double steps = fit->problem->watch->selecting ? SHARED_SETUP_STEPS : SETUP_STEPS;
    const double usual = fmin(fmax(steps / cost, LEAST_SAMPLE * size), MOST_SAMPLE * size);
    const double sample =
        rounded_up(fit, fmax(usual, (larger ? SAMPLE_GROWTH : 1) * setup->sample));
    setup->sample = 0;
    setup->threshold = sample == rows_of(fit) ? 0 : fit->problem->moments.total_weight / sample;
    setup->gram.type = type; /* float32 leaves half of the room untouched */

    phi_arena *scratch = &fit->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    phi_gram_room room;
    PHI_TRY(phi_gram_room_new(fit, &room));
    const phi_gram_request request = {
        .room = &room, .threshold = setup->threshold, .arithmetic = type};
    PHI_TRY(phi_nystrom_gram(fit, request, setup->gram, &setup->share));
    phi_arena_rewind(scratch, mark);
    setup->sample = sample;
    return PHI_OK;
}

static phi_status form(void *state, phi_array lower)
{
    const phi_sampled_factor *factor = state;
    const phi_nystrom *fit = factor->fit;
    const phi_array penalised = phi_row_range(phi_diagonal(lower), 0, fit->width);
    PHI_RUN(fit->context, copy, lower, phi_block(fit->setup->gram, 0, 0, lower.rows, lower.rows));
    PHI_RUN(fit->context, combine, penalised, 1, penalised, factor->lambda, phi_no_array());
    return PHI_OK;
}

phi_status phi_sampled_factor_update(phi_sampled_factor *factor, phi_type type, bool larger)
{
    const double most_f32_jitter = 30 * FLT_EPSILON; /* with more, a float64 sample pays */
    const phi_nystrom *fit = factor->fit;
    const phi_nystrom_setup *setup = fit->setup;
    double cost = 0, jitter = 0;
    factor->factored = false;
    PHI_TRY(row_cost(fit, type, &cost));
    if (larger || setup->sample == 0 || (setup->gram.type == PHI_F32 && type == PHI_F64))
        PHI_TRY(take_sample(fit, type, cost, larger));
    factor->affordable_steps =
        setup->threshold > 0
            ? cost * rounded_up(fit, SAMPLE_GROWTH * setup->sample) + STEPS_AFTER_GROWTH
            : INFINITY;

    const int64_t unknowns = fit->width + (fit->problem->options.intercept != 0);
    phi_array *lower = &factor->inverse.factor;
    *lower = phi_array_of(lower->memory, setup->gram.type, lower->values, unknowns, unknowns);
    factor->inverse.narrowed.rows = unknowns;
    const phi_factor_request request = {
        .form = form, .state = factor, .most_jitter = lower->type == PHI_F64 ? 1 : most_f32_jitter};
    PHI_TRY(phi_factorise(fit->context, &request, *lower, &jitter));
    factor->factored = isfinite(jitter);
    return PHI_OK;
}

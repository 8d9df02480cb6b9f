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

/* A triangle for B, or for its sum, with the work space that making it takes. */
typedef struct triangle_request {
    const phi_nystrom *fit;
    phi_arena *arena;
    phi_type type;
    phi_array *lower;
} triangle_request;

static phi_status allocate_triangle(void *state)
{
    const triangle_request *request = state;
    const int64_t size = request->fit->width + 1;
    phi_array lower;
    phi_gram_room room;
    PHI_TRY(phi_triangle_new(request->arena, request->type, size, size, &lower));
    if (request->fit->context->backend.counting) return phi_gram_room_new(request->fit, &room);
    *request->lower = lower;
    return PHI_OK;
}

phi_status phi_sampled_factor_allocate(const phi_nystrom *fit, int64_t columns,
                                       phi_sampled_factor *factor)
{
    phi_context *context = fit->context;
    phi_cholesky *inverse = &factor->inverse;
    *factor = (phi_sampled_factor){.fit = fit, .inverse.context = context};
    PHI_TRY(
        phi_arena_array(&context->scratch, PHI_F32, fit->width + 1, columns, &inverse->narrowed));
    PHI_TRY(phi_new_array(context, 1, columns, &inverse->norms));
    factor->mark = context->scratch.newest;
    return allocate_triangle(&(triangle_request){fit, &context->scratch, PHI_F32, &factor->room});
}

/* The plan has only a float32 factor. A float64 one, and then a copy of the sum for further
 * attempts and penalties, take what it leaves. */
static phi_status make_room(phi_sampled_factor *factor, phi_type type)
{
    const phi_nystrom *fit = factor->fit;
    phi_nystrom_setup *setup = fit->setup;
    phi_arena *scratch = &fit->context->scratch;
    triangle_request request = {fit, scratch, type, &factor->room};
    bool allocated = true;
    if (type != factor->room.type) {
        phi_arena_rewind(scratch, factor->mark);
        PHI_TRY(phi_allocate_if_room(fit->problem, allocate_triangle, &request, 0, &allocated));
        request.type = PHI_F32;
        if (!allocated) PHI_TRY(allocate_triangle(&request));
    }
    if (setup->gram.values && (setup->gram.type == PHI_F64 || factor->room.type == PHI_F32))
        return PHI_OK;
    setup->gram = phi_no_array();
    setup->summed = false;
    request = (triangle_request){fit, &fit->problem->watch->kept, factor->room.type, &setup->gram};
    return phi_allocate_if_room(fit->problem, allocate_triangle, &request, 0, &allocated);
}

static void choose_sample(const phi_nystrom *fit, phi_type type, double cost, bool larger)
{
    phi_nystrom_setup *setup = fit->setup;
    const double size = (double)fit->width + 1;
    const double steps = fit->problem->watch->selecting ? SHARED_SETUP_STEPS : SETUP_STEPS;
    const double usual = fmin(fmax(steps / cost, LEAST_SAMPLE * size), MOST_SAMPLE * size);
    setup->sample = rounded_up(fit, fmax(usual, (larger ? SAMPLE_GROWTH : 1) * setup->sample));
    setup->threshold =
        setup->sample == rows_of(fit) ? 0 : fit->problem->moments.total_weight / setup->sample;
    setup->arithmetic = type;
    setup->summed = false;
}

static phi_status sum_sample(const phi_nystrom *fit, phi_array out)
{
    phi_nystrom_setup *setup = fit->setup;
    phi_arena *scratch = &fit->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    phi_gram_room room;
    PHI_TRY(phi_gram_room_new(fit, &room));
    const phi_gram_request request = {
        .room = &room, .threshold = setup->threshold, .arithmetic = setup->arithmetic};
    const phi_status status = phi_nystrom_gram(fit, request, out, &setup->share);
    phi_arena_rewind(scratch, mark);
    return status;
}

static phi_status form(void *state, phi_array lower)
{
    const phi_sampled_factor *factor = state;
    const phi_nystrom *fit = factor->fit;
    phi_nystrom_setup *setup = fit->setup;
    const bool kept = setup->gram.values;
    if (!setup->summed) PHI_TRY(sum_sample(fit, kept ? setup->gram : factor->room));
    setup->summed = kept;
    if (kept) PHI_TRY(phi_triangle_copy(fit->context, lower, phi_leading(setup->gram, lower.rows)));
    return phi_triangle_shift(fit->context, phi_leading(lower, fit->width), 1, factor->lambda);
}

phi_status phi_sampled_factor_update(phi_sampled_factor *factor, phi_type type, bool larger)
{
    const double f32_jitter = 30 * FLT_EPSILON; /* with more, a float64 sample pays */
    const phi_nystrom *fit = factor->fit;
    const phi_nystrom_setup *setup = fit->setup;
    double cost = 0, jitter = 0;
    factor->factored = false;
    PHI_TRY(row_cost(fit, type, &cost));
    if (setup->sample > 0 && setup->arithmetic == PHI_F64) type = PHI_F64;
    if (larger || setup->sample == 0 || type != setup->arithmetic)
        choose_sample(fit, type, cost, larger);
    factor->affordable_steps =
        setup->threshold > 0
            ? cost * rounded_up(fit, SAMPLE_GROWTH * setup->sample) + STEPS_AFTER_GROWTH
            : INFINITY;
    PHI_TRY(make_room(factor, type));

    const int64_t unknowns = fit->width + (fit->problem->options.intercept != 0);
    factor->inverse.factor = phi_leading(factor->room, unknowns);
    factor->inverse.narrowed.rows = unknowns;
    /* With no copy of the sum, a second attempt would make it again. */
    const bool at_once = factor->room.type == PHI_F32 && !setup->gram.values;
    const phi_factor_request request = {.form = form,
                                        .state = factor,
                                        .first_jitter = at_once ? f32_jitter : 0,
                                        .most_jitter = type == PHI_F64 ? 1 : f32_jitter};
    PHI_TRY(phi_factorise(fit->context, &request, factor->inverse.factor, &jitter));
    factor->factored = isfinite(jitter);
    return PHI_OK;
}

#include "solvers/methods/nystrom_ridge/preconditioner.h"

#include "solvers/driver/budget.h"

#include <float.h>
#include <math.h>

/* The smallest sample, in rows for each landmark; and the fits that a search shares one among. */
enum { LEAST_SAMPLE = 2, SHARING_FITS = 8 };

/* Rows of high leverage can defeat a sample. The next is this much larger. */
enum { SAMPLE_GROWTH = 5 };

static double rows_of(const phi_nystrom *fit)
{
    return (double)fit->problem->moments.weighted_rows;
}

/* A sample that is most of the rows becomes all of them. */
static double rounded_up(const phi_nystrom *fit, double sample)
{
    return 3 * sample > 2 * rows_of(fit) ? rows_of(fit) : sample;
}

/* The time that one row of a sample takes, in steps: for B, for the start and for the bound. It is
 * the same on every rank. */
static phi_status row_cost(const phi_nystrom *fit, phi_type type, double *steps)
{
    enum { PRICED_ROWS = 4096 }; /* at which launches count for little */
    const int64_t outputs = fit->problem->outputs;
    const double seconds =
        phi_nystrom_gram_seconds(fit, PRICED_ROWS, type) +
        phi_nystrom_seconds(fit, PHI_OP_KERNEL_NORMAL, PRICED_ROWS, outputs, type) +
        phi_nystrom_seconds(fit, PHI_OP_KERNEL_NORMAL, PRICED_ROWS, outputs, PHI_F64);
    *steps = seconds / PRICED_ROWS /
             phi_nystrom_seconds(fit, PHI_OP_KERNEL_NORMAL, (int64_t)rows_of(fit), outputs, type);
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

/* With m rows for M unknowns the spectrum of inverse(B) H has the Marchenko-Pastur law, under which
 * each step of CG cuts the excess by about M / m. The bound on it is loose by about n / m. */
static double steps_left_by(const phi_nystrom *fit, double sample)
{
    const double uneven_leverage = 1.5, size = (double)fit->width + 1;
    const double fall = (sample + size) / (uneven_leverage * size);
    const double tolerance = fmax(fit->problem->options.tolerance, DBL_EPSILON);
    return sample == rows_of(fit) ? 1 : log(rows_of(fit) / sample / tolerance) / log(fall);
}

/* The sample for which its own time and that of the steps are least. */
static double quickest_sample(const phi_nystrom *fit, double cost)
{
    const double growth = 1.25, fits = fit->problem->watch->selecting ? SHARING_FITS : 1;
    double best = 0, least = INFINITY, sample = LEAST_SAMPLE * ((double)fit->width + 1);
    for (bool last = false; !last;) {
        sample = rounded_up(fit, sample);
        last = sample == rows_of(fit);
        const double steps = cost * sample + fits * steps_left_by(fit, sample);
        if (steps < least) best = sample;
        least = fmin(least, steps);
        sample *= growth;
    }
    return best;
}

static void choose_sample(const phi_nystrom *fit, phi_type type, double cost, bool larger)
{
    phi_nystrom_setup *setup = fit->setup;
    const double usual = quickest_sample(fit, cost);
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
    const double next = rounded_up(fit, SAMPLE_GROWTH * setup->sample);
    factor->affordable_steps =
        setup->threshold > 0 ? cost * next + steps_left_by(fit, next) : INFINITY;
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

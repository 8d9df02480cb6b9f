#include "solvers/methods/block/block.h"

#include <float.h>

/* A step must gain this share of what its slope promised. Where rounding hides the gain, it may
 * instead end on a rise of this share of that slope (Hager and Zhang 2005). */
static const double LEAST_GAIN = 1e-4, MOST_RISE = 0.8;
/* A step that fails is cut to a share between these. */
static const double DEEPEST_CUT = 0.1, SLIGHTEST_CUT = 0.5;
enum { MOST_CUTS = 30 };

enum { SUMS = sizeof(phi_block_sums) / sizeof(double) };

/* The next rows of the store, with a column for each output; packed, for a softmax. */
static phi_array carve(const phi_block_iterate *iterate, int64_t rows, int64_t *taken)
{
    const phi_array store = iterate->store;
    const int64_t first = *taken, outputs = iterate->block.outputs;
    *taken += rows;
    if (!iterate->block.joint) return phi_row_range(store, first, rows);
    return phi_array_of(store.memory, PHI_F64, phi_row_range(store, first * outputs, 0).values,
                        rows, outputs);
}

/* Gives the rows that the store needs. */
static int64_t lay_out(phi_block_iterate *iterate)
{
    phi_lbfgs_block *lbfgs = &iterate->lbfgs;
    const int64_t size = iterate->block.primal.width + 1;
    int64_t taken = 0;
    iterate->point = carve(iterate, size, &taken);
    iterate->gradient = carve(iterate, size, &taken);
    iterate->trial = carve(iterate, size, &taken);
    iterate->guess.work = carve(iterate, size, &taken);
    iterate->guess.means = carve(iterate, size - 1, &taken);
    iterate->guess.factors = carve(iterate, PHI_SHARED_FACTORS, &taken);
    lbfgs->shares = carve(iterate, lbfgs->capacity + 1, &taken);
    lbfgs->steps[lbfgs->capacity] = carve(iterate, size, &taken);
    for (int pair = 0; pair < lbfgs->capacity; pair++) {
        lbfgs->steps[pair] = carve(iterate, size, &taken);
        lbfgs->changes[pair] = carve(iterate, size, &taken);
        lbfgs->inverses[pair] = carve(iterate, 1, &taken);
    }
    return taken;
}

phi_status phi_block_iterate_create(phi_operator *features, int64_t widest, int pairs,
                                    phi_block_iterate *iterate)
{
    phi_context *context = features->problem->context;
    PHI_TRY(phi_block_create(features, widest, &iterate->block));
    const bool joint = iterate->block.joint;
    iterate->lbfgs = (phi_lbfgs_block){.context = context, .joint = joint, .capacity = pairs};
    const int64_t rows = lay_out(iterate);
    PHI_TRY(
        phi_new_array(context, joint ? rows * widest : rows, joint ? 1 : widest, &iterate->store));
    lay_out(iterate);
    PHI_TRY(phi_new_array(context, SUMS, widest, &iterate->results));
    PHI_TRY(PHI_NEW_HOST(context, widest, &iterate->at));
    PHI_TRY(PHI_NEW_HOST(context, widest, &iterate->ahead));
    PHI_TRY(PHI_NEW_HOST(context, widest, &iterate->numbers));
    return phi_guess_create(&iterate->block, &iterate->guess);
}

double phi_block_noise(const phi_block_iterate *iterate)
{
    return iterate->rough ? FLT_EPSILON : 64 * DBL_EPSILON;
}

#define RESULT(iterate, field)                                                                     \
    phi_block((iterate)->results, offsetof(phi_block_sums, field) / sizeof(double), 0, 1,          \
              (iterate)->block.count)

static phi_status find_gradient(phi_block_iterate *iterate, phi_array point, phi_array gradient)
{
    phi_block_primal *block = &iterate->block;
    phi_operator *features = block->primal.features;
    const int64_t width = features->width;
    const phi_array intercepts = phi_row_range(gradient, width, 1);
    features->rough = iterate->rough;
    const phi_status status =
        features->ops->risk(features, &block->function, point, block->sums, block->scores);
    features->rough = false;
    PHI_TRY(status);
    iterate->passes++;
    PHI_RUN(block->context, combine, gradient, 1, phi_row_range(block->sums, 0, width + 1),
            phi_penalty_curvature(&block->primal.penalty), point);
    if (features->problem->options.intercept)
        PHI_RUN(block->context, copy, intercepts, phi_row_range(block->sums, width, 1));
    else
        PHI_RUN(block->context, fill, intercepts, 0);
    return PHI_OK;
}

static void add_up(phi_block_sums *sums, int64_t count)
{
    phi_block_sums total = {0};
    for (int64_t k = 0; k < count; k++) {
        total.loss += sums[k].loss;
        total.squares += sums[k].squares;
        total.gradient_squares += sums[k].gradient_squares;
        total.start_descent += sums[k].start_descent;
        total.descent += sums[k].descent;
    }
    for (int64_t k = 0; k < count; k++) {
        total.intercept_slope = sums[k].intercept_slope;
        sums[k] = total;
    }
}

/* One pass, with one wait. The descents are those that are already in the results. */
static phi_status evaluate(phi_block_iterate *iterate, phi_array point, phi_array gradient,
                           phi_array direction, phi_block_sums *sums)
{
    const phi_block_primal *block = &iterate->block;
    phi_context *context = block->context;
    const int64_t width = block->primal.width;
    const phi_array w = phi_row_range(point, 0, width), g = phi_row_range(gradient, 0, width);
    PHI_TRY(find_gradient(iterate, point, gradient));
    PHI_RUN(context, copy, phi_block(iterate->results, 0, 0, 2, block->count),
            phi_row_range(block->sums, width + PHI_SUM_INTERCEPT, 2));
    PHI_RUN(context, dots, RESULT(iterate, squares), w, w);
    PHI_RUN(context, dots, RESULT(iterate, gradient_squares), g, g);
    if (direction.columns > 0) {
        PHI_RUN(context, dots, RESULT(iterate, start_descent), phi_used(block, iterate->gradient),
                direction);
        PHI_RUN(context, dots, RESULT(iterate, descent), gradient, direction);
    }
    PHI_TRY(phi_download(context, &sums->intercept_slope, phi_used(block, iterate->results)));
    if (block->joint) add_up(sums, block->count);
    return phi_share_host(context, sums, block->count * (int64_t)sizeof *sums);
}

phi_status phi_block_restart(phi_block_iterate *iterate)
{
    const phi_block_primal *block = &iterate->block;
    iterate->lbfgs.count = 0;
    PHI_RUN(block->context, fill, iterate->results, 0);
    return evaluate(iterate, phi_used(block, iterate->point), phi_used(block, iterate->gradient),
                    phi_no_array(), iterate->at);
}

/* The share of its step that a column is to try next: 1 if the step stands, and 0 to give up. */
static double judge_step(const phi_block_iterate *iterate, int64_t k, int cuts)
{
    const phi_block_sums *end = &iterate->ahead[k];
    const double promise = end->start_descent;
    const double objective = phi_block_objective(iterate, &iterate->at[k]);
    const double gain = objective - phi_block_objective(iterate, end);
    if (promise == 0 || cuts > MOST_CUTS) return 1;
    if (!(promise > 0 && isfinite(promise)) || cuts == MOST_CUTS) return 0;
    if (!isfinite(gain + end->descent + end->gradient_squares)) return DEEPEST_CUT;
    const bool hidden = fabs(gain) <= phi_block_noise(iterate) * objective;
    if (end->descent >= 0 ||
        (hidden ? -end->descent <= MOST_RISE * promise : gain >= LEAST_GAIN * promise))
        return 1;
    /* The least of the parabola through the two slopes, or through the two values. */
    const double least = promise / (hidden ? promise - end->descent : 2 * (promise - gain));
    return fmin(fmax(least, DEEPEST_CUT), SLIGHTEST_CUT);
}

static phi_status cut_steps(phi_block_iterate *iterate, phi_array direction, int cuts, bool *cut)
{
    const phi_block_primal *block = &iterate->block;
    const phi_array shares = block->row;
    *cut = false;
    for (int64_t k = 0; k < block->count; k++) {
        iterate->numbers[k] = judge_step(iterate, k, cuts);
        *cut |= iterate->numbers[k] < 1;
        if (iterate->numbers[k] == 0) PHI_RUN(block->context, fill, phi_column(direction, k), 0);
    }
    if (!*cut) return PHI_OK;
    PHI_TRY(phi_upload(block->context, shares, iterate->numbers));
    PHI_RUN(block->context, map, PHI_MAP_PRODUCT, direction, direction,
            phi_repeated(shares, direction));
    return PHI_OK;
}

/* Adding one vector to every class of a softmax only raises the penalty, so it is taken out. */
static phi_status centre(const phi_block_iterate *iterate, phi_array direction)
{
    const phi_block_primal *block = &iterate->block;
    const phi_array means = block->primal.coefficients, present = iterate->guess.present;
    double count = 0;
    for (int64_t k = 0; k < block->count; k++) count += !phi_is_absent(block, k);
    PHI_RUN(block->context, gemm, means, 1 / count, direction, present, 0);
    PHI_RUN(block->context, gemm, direction, -1, means, phi_transposed(present), 1);
    return PHI_OK;
}

phi_status phi_block_step(phi_block_iterate *iterate)
{
    const phi_block_primal *block = &iterate->block;
    const phi_linear_map guess = {phi_guess_apply, &iterate->guess};
    const phi_array point = phi_used(block, iterate->point),
                    trial = phi_used(block, iterate->trial);
    phi_array direction;
    iterate->gradient.columns = block->count;
    PHI_TRY(
        phi_lbfgs_block_direction(&iterate->lbfgs, guess, iterate->gradient, trial, &direction));
    if (block->joint) PHI_TRY(centre(iterate, direction));
    PHI_TRY(phi_share(block->context, direction));
    const phi_array gradient = phi_lbfgs_block_room(&iterate->lbfgs, block->count);
    bool cut = true;
    for (int cuts = 0; cut; cuts++) {
        PHI_RUN(block->context, combine, trial, 1, point, -1, direction);
        PHI_TRY(evaluate(iterate, trial, gradient, direction, iterate->ahead));
        PHI_TRY(cut_steps(iterate, direction, cuts, &cut));
    }
    iterate->point = trial;
    iterate->trial = point;
    for (int64_t k = 0; k < block->count; k++) {
        iterate->at[k] = iterate->ahead[k];
        iterate->numbers[k] = iterate->at[k].start_descent - iterate->at[k].descent;
    }
    return phi_lbfgs_block_remember(&iterate->lbfgs, iterate->numbers, &iterate->gradient);
}

phi_status phi_block_drop(phi_block_iterate *iterate, int64_t column)
{
    phi_block_primal *block = &iterate->block;
    const int64_t last = --block->count;
    if (column == last) return PHI_OK;
    iterate->at[column] = iterate->at[last];
    block->places[column] = block->places[last];
    PHI_RUN(block->context, copy, phi_column(iterate->store, column),
            phi_column(iterate->store, last));
    PHI_RUN(block->context, copy, phi_column(block->scores, column),
            phi_column(block->scores, last));
    return PHI_OK;
}

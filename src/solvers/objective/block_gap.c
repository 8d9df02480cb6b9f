/* The duality gap of a block: slack + mismatch, as in duality_gap.h, with one product each way for
 * all its outputs.
 *
 * An intercept needs sum s a = 0 in every column. Moving the intercepts towards their best leaves a
 * small imbalance r_k = sum s a_k. Against the rest, the duals of the heavier sign then shrink. A
 * softmax's duals are a = Y - Q, for the labels Y as 0 and 1, and its slack is sum s KL(Q, R), for
 * the model's probabilities R. With m_k = sum s R_k,
 *
 *     Q = (1 - t) R + (r + t m) / S,    t = max(-r_k / m_k),
 *
 * has rows on the simplex, and is balanced. */
#include "solvers/linalg/lbfgs.h"
#include "solvers/objective/block_primal.h"

#include <float.h>
#include <math.h>

/* The share of the allowance that the imbalance may cost. Less takes more reads of the scores. */
static const double IMBALANCE_SHARE = 0.1;
/* Far from the best intercepts, or at their rounding, further steps would not repay their cost. */
enum { MOST_STEPS = 40, IDLE_STEPS = 4 };
/* The usual error of a long sum of either sign, in roundings of the sum of its sizes. */
static const double SUM_ROUNDING = 0.1;

typedef struct phi_block_certificate {
    phi_array backend_offsets, backend_sums;
    double *sums; /* host: those of `block_map` */
    /* On the host, one for each output */
    double *offsets, *best_offsets, *imbalances, *earlier_imbalances, *curvatures, *direction;
    double *lengths; /* of the columns of s a */
    double *shrinks; /* two for each */
    phi_dual_sums *dual_sums;
    phi_lbfgs lbfgs;
} certificate;

phi_status phi_block_gap_create(phi_block_primal *block)
{
    phi_context *context = block->context;
    PHI_TRY(PHI_NEW_HOST(context, 1, &block->certificate));
    certificate *self = block->certificate;
    double **vectors[] = {&self->offsets,    &self->best_offsets, &self->imbalances,
                          &self->curvatures, &self->direction,    &self->earlier_imbalances,
                          &self->lengths};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        PHI_TRY(PHI_NEW_HOST(context, block->outputs, vectors[i]));
    PHI_TRY(PHI_NEW_HOST(context, 2 * block->outputs, &self->shrinks));
    PHI_TRY(PHI_NEW_HOST(context, block->outputs, &self->dual_sums));
    PHI_TRY(PHI_NEW_HOST(context, PHI_BLOCK_SUMS * block->outputs, &self->sums));
    PHI_TRY(phi_new_array(context, PHI_BLOCK_SUMS, block->outputs, &self->backend_sums));
    PHI_TRY(phi_lbfgs_create(context, block->outputs, &self->lbfgs));
    return phi_new_array(context, 1, block->outputs, &self->backend_offsets);
}

static double total_weight(const phi_block_primal *block)
{
    return block->primal.problem.moments.total_weight;
}

/* out = the dots of the columns, over all ranks. */
static phi_status dot_columns(phi_block_primal *block, phi_array a, phi_array b, double *out)
{
    const phi_array result = block->row;
    PHI_RUN(block->context, dots, result, a, b);
    PHI_TRY(phi_download(block->context, out, result));
    return phi_reduce_host(block->context, out, block->count, PHI_REDUCE_SUM);
}

/* ---- The intercepts */

static phi_row_function offset_function(const phi_block_primal *block)
{
    phi_row_function function = block->function;
    if (block->primal.problem.options.intercept)
        function.offsets = block->certificate->backend_offsets.values;
    return function;
}

/* Set the sums, the imbalances and the curvatures, at the scores plus the offsets. */
static phi_status sum_columns(phi_block_primal *block)
{
    phi_context *context = block->context;
    const certificate *self = block->certificate;
    const phi_row_function function = offset_function(block);
    const phi_array none = phi_no_array(), sums = phi_used(block, self->backend_sums);
    PHI_TRY(phi_upload(context, phi_used(block, self->backend_offsets), self->offsets));
    PHI_RUN(context, block_map, &function, block->scores, none, none, none, none, sums);
    PHI_TRY(phi_download(context, self->sums, sums));
    PHI_TRY(phi_reduce_host(context, self->sums, PHI_BLOCK_SUMS * block->count, PHI_REDUCE_SUM));
    for (int64_t k = 0; k < block->count; k++) {
        const double *own = self->sums + k * PHI_BLOCK_SUMS;
        self->imbalances[k] = own[PHI_BLOCK_POSITIVE] - own[PHI_BLOCK_NEGATIVE];
        self->curvatures[k] = fmax(own[PHI_BLOCK_CURVATURE], fabs(self->imbalances[k]) + DBL_MIN);
    }
    return PHI_OK;
}

/* The t of the softmax's Q. */
static double least_mix(const phi_block_primal *block, const double *imbalances)
{
    double mix = 0;
    for (int64_t k = 0; k < block->count; k++)
        if (imbalances[k] < 0 && !phi_is_absent(block, k))
            mix = fmax(mix, -imbalances[k] / (block->class_weights[k] - imbalances[k]));
    return mix;
}

/* About the slack that the imbalances would cause, in allowances. A softmax's is S t times the
 * usual `spread` of ln R. */
static double imbalance_cost(const phi_block_primal *block, const double *allowances, double spread)
{
    const certificate *self = block->certificate;
    if (block->joint) return least_mix(block, self->imbalances) * spread / allowances[0];
    double cost = 0;
    for (int64_t k = 0; k < block->count; k++)
        cost = fmax(cost, pow(self->imbalances[k], 2) / self->curvatures[k] / allowances[k]);
    return cost / total_weight(block);
}

static phi_status find_spread(phi_block_primal *block, double *spread)
{
    double *squares = block->host_row, sum = 0;
    PHI_TRY(dot_columns(block, block->scores, block->scores, squares));
    for (int64_t k = 0; k < block->count; k++)
        if (!phi_is_absent(block, k)) sum = fmax(sum, squares[k]);
    *spread =
        log((double)block->count) + 2 * sqrt(sum / (double)block->primal.problem.data->total_rows);
    return PHI_OK;
}

/* A step of L-BFGS, which moves no score by more than 1. Its gradient is minus the imbalance, and
 * both signs are turned, which leaves the pairs as they are. */
static phi_status step_intercepts(phi_block_primal *block)
{
    certificate *self = block->certificate;
    const int64_t count = block->count;
    double longest = 1;
    phi_copy_vector(self->earlier_imbalances, self->imbalances, count);
    phi_copy_vector(self->direction, self->imbalances, count);
    phi_lbfgs_descend(&self->lbfgs, self->direction);
    phi_lbfgs_guess(&self->lbfgs, self->curvatures, self->direction);
    phi_lbfgs_ascend(&self->lbfgs, self->direction);
    for (int64_t k = 0; k < count; k++) longest = fmax(longest, fabs(self->direction[k]));
    phi_add_multiple(self->offsets, 1 / longest, self->direction, count);
    PHI_TRY(phi_share_host(block->context, self->offsets, count * (int64_t)sizeof(double)));
    PHI_TRY(sum_columns(block));
    phi_lbfgs_remember(&self->lbfgs, -1 / longest, self->direction, self->earlier_imbalances,
                       self->imbalances);
    return PHI_OK;
}

/* Set the offsets, and the imbalances that they leave. */
static phi_status search_intercepts(phi_block_primal *block, const double *allowances)
{
    certificate *self = block->certificate;
    const int64_t count = self->lbfgs.size = block->count;
    double spread = 0;
    self->lbfgs.count = 0;
    if (block->joint) PHI_TRY(find_spread(block, &spread));
    PHI_TRY(sum_columns(block));
    double least = imbalance_cost(block, allowances, spread);
    phi_copy_vector(self->best_offsets, self->offsets, count);
    int idle = 0;
    for (int step = 0; step < MOST_STEPS && idle < IDLE_STEPS && least > IMBALANCE_SHARE; step++) {
        PHI_TRY(step_intercepts(block));
        const double cost = imbalance_cost(block, allowances, spread);
        const bool finite = isfinite(phi_dot(self->imbalances, self->imbalances, count));
        idle = finite && cost < least ? 0 : idle + 1;
        if (idle > 0) continue;
        least = cost;
        phi_copy_vector(self->best_offsets, self->offsets, count);
    }
    if (idle == 0) return PHI_OK;
    phi_copy_vector(self->offsets, self->best_offsets, count);
    return sum_columns(block);
}

static phi_status move_intercepts(phi_block_primal *block, const double *allowances)
{
    certificate *self = block->certificate;
    const int64_t size = block->primal.width + 1;
    memset(self->offsets, 0, (size_t)block->count * sizeof(double));
    memset(self->imbalances, 0, (size_t)block->count * sizeof(double));
    if (!block->primal.problem.options.intercept) return PHI_OK;
    PHI_TRY(search_intercepts(block, allowances));
    for (int64_t k = 0; k < block->count; k++)
        block->host_points[(k + 1) * size - 1] += self->offsets[k];
    return PHI_OK;
}

/* ---- The slack. Each form replaces the scores by feasible duals, and sets self->dual_sums. */

static phi_status sum_over_ranks(const phi_block_primal *block, int64_t count)
{
    enum { VALUES = sizeof(phi_dual_sums) / sizeof(double) };
    return phi_reduce_host(block->context, &block->certificate->dual_sums->loss, VALUES * count,
                           PHI_REDUCE_SUM);
}

static phi_status find_softmax_duals(phi_block_primal *block)
{
    const certificate *self = block->certificate;
    const phi_row_function function = offset_function(block);
    const double mix = least_mix(block, self->imbalances);
    phi_softmax_dual dual = {.shift = block->host_row, .shrink = 1};
    for (int64_t k = 0; k < block->count; k++) {
        const double imbalance = self->imbalances[k], mass = block->class_weights[k] - imbalance;
        block->host_row[k] = fmax(imbalance + mix * mass, 0) / total_weight(block);
        dual.mix = fmin(dual.mix + block->host_row[k], 1);
    }
    PHI_RUN(block->context, softmax_dual_sums, &function, block->scores, &dual, block->scores,
            phi_no_array(), self->dual_sums);
    return sum_over_ranks(block, 1);
}

static phi_status find_duals_against_rest(phi_block_primal *block)
{
    const certificate *self = block->certificate;
    const phi_row_function function = offset_function(block);
    for (int64_t k = 0; function.offsets && k < block->count; k++) {
        const double positive = self->sums[k * PHI_BLOCK_SUMS + PHI_BLOCK_POSITIVE];
        const double negative = self->sums[k * PHI_BLOCK_SUMS + PHI_BLOCK_NEGATIVE];
        self->shrinks[2 * k] = positive > negative ? negative / positive : 1;
        self->shrinks[2 * k + 1] = negative > positive ? positive / negative : 1;
    }
    PHI_RUN(block->context, block_dual_sums, &function, block->scores, phi_no_array(),
            function.offsets ? self->shrinks : NULL, block->scores, phi_no_array(),
            self->dual_sums);
    return sum_over_ranks(block, block->count);
}

/* ---- The mismatch */

/* Set block->correlations and self->lengths. */
static phi_status correlate(phi_block_primal *block)
{
    phi_context *context = block->context;
    phi_operator *features = block->primal.features;
    const phi_array duals = block->scores;
    phi_array weights =
        phi_repeated(phi_vector(context, block->function.weights, duals.rows), duals);
    weights.column_step = block->function.weight_step;
    const phi_array products = phi_block_products(block);
    if (weights.values) PHI_RUN(context, map, PHI_MAP_PRODUCT, duals, duals, weights);
    PHI_TRY(dot_columns(block, duals, duals, block->certificate->lengths));
    for (int64_t k = 0; k < block->count; k++)
        block->certificate->lengths[k] = sqrt(block->certificate->lengths[k]);
    PHI_TRY(features->ops->adjoint(features, duals, products));
    if (weights.values) PHI_RUN(context, map, PHI_MAP_QUOTIENT, duals, duals, weights);
    if (block->correlations == products.values) return PHI_OK;
    return phi_download(context, block->correlations, products);
}

/* primal->host_point = how far rounding may move each of A' s a, for s a of length 1. CSR rows are
 * shifted only after they are summed, so large means cost digits too. */
static void find_correlation_errors(phi_block_primal *block)
{
    const phi_primal *primal = &block->primal;
    const phi_problem *problem = &primal->problem;
    const double *shift = problem->data->sparse ? problem->host_shift : NULL;
    const double summed = SUM_ROUNDING * sqrt((double)problem->moments.weighted_rows);
    for (int64_t j = 0; j < primal->width; j++) {
        double size = primal->features->own_columns ? phi_column_size(problem, j) : 0;
        if (shift) size += summed * phi_problem_scale(problem, j) * fabs(shift[j]);
        primal->host_point[j] = DBL_EPSILON * size;
    }
}

/* primal->host_sums = an output's correlations, each moved by its error to the worse side. Returns
 * what those errors may hide through v.w, where l1 makes the mismatch linear. */
static double widen_correlations(const phi_block_primal *block, int64_t k)
{
    const phi_primal *primal = &block->primal;
    const double *v = block->correlations + k * (primal->width + 1);
    const double *w = block->host_points + k * (primal->width + 1);
    const double length = block->certificate->lengths[k];
    const double ridge = phi_penalty_curvature(&primal->penalty);
    double hidden = 0;
    for (int64_t j = 0; j < primal->width; j++) {
        const double error = length * primal->host_point[j];
        primal->host_sums[j] = v[j] + copysign(error, v[j] - ridge * w[j]);
        hidden += 2 * error * fabs(w[j]);
    }
    return primal->penalty.l1 > 0 ? hidden : 0;
}

static double mismatch_at(const phi_block_primal *block, int64_t first, int64_t end, double share)
{
    const phi_primal *primal = &block->primal;
    double mismatch = 0;
    for (int64_t k = first; k < end; k++) {
        mismatch += widen_correlations(block, k);
        mismatch +=
            phi_penalty_mismatch_at(&primal->penalty, block->host_points + k * (primal->width + 1),
                                    primal->host_sums, share);
    }
    return mismatch;
}

/* With l1, scale one problem's duals until the conjugate of the penalty is 0, if that proves more.
 * The slack is convex in the duals, and is the loss where they are 0. */
static phi_status scale_duals(phi_block_primal *block, int64_t first, int64_t end,
                              phi_gap_terms *terms)
{
    const phi_primal *primal = &block->primal;
    const phi_array duals = phi_column_range(block->scores, first, end - first);
    double share = 1;
    for (int64_t k = first; k < end; k++) {
        widen_correlations(block, k);
        share = fmin(share, phi_penalty_feasible_share(&primal->penalty, primal->host_sums));
    }
    const double slack = share * terms->slack + (1 - share) * terms->loss;
    const double mismatch = mismatch_at(block, first, end, share);
    if (terms->slack + terms->mismatch <= slack + mismatch) return PHI_OK;
    terms->slack = slack;
    terms->mismatch = mismatch;
    PHI_RUN(block->context, combine, duals, share, duals, 0, phi_no_array());
    return PHI_OK;
}

/* ---- The bounds */

/* Turn an output's point into its coefficients. *error gets at least how far the rounding of its
 * scores, and of its raw intercept, may move them. */
static phi_status convert(phi_block_primal *block, int64_t k, double *error)
{
    phi_primal *primal = &block->primal;
    double *point = block->host_points + k * (primal->width + 1), usual;
    PHI_TRY(primal->features->ops->rounding(primal->features, point, &usual, phi_no_array()));
    PHI_TRY(phi_primal_to_model(primal, point, point));
    *error = fmax(*error, usual + DBL_EPSILON / 2 * fabs(point[primal->width]));
    return PHI_OK;
}

/* The outputs from `first` to `end` are one problem, with these sums. */
static phi_status bound_problem(phi_block_primal *block, int64_t first, int64_t end,
                                const phi_dual_sums *sums, phi_bound *bounds)
{
    const phi_primal *primal = &block->primal;
    phi_gap_terms terms = {
        .loss = sums->loss, .slack = sums->slack, .mismatch = mismatch_at(block, first, end, 1)};
    double error = 0;
    if (primal->penalty.l1 > 0) PHI_TRY(scale_duals(block, first, end, &terms));
    for (int64_t k = first; k < end; k++) {
        terms.penalty +=
            phi_penalty_value(&primal->penalty, block->host_points + k * (primal->width + 1));
        PHI_TRY(convert(block, k, &error));
    }
    /* No loss here bends by more than 2, or than its own value. */
    terms.hidden = fmax(2 * total_weight(block), terms.loss) * error * error;
    terms.noise = terms.hidden + error * (sums->positive + sums->negative) /
                                     sqrt((double)primal->problem.moments.weighted_rows);
    bool zero_duals;
    phi_bound bound = phi_bound_of(&terms, total_weight(block), &zero_duals);
    if (!isfinite(bound.objective)) bound = (phi_bound){INFINITY, INFINITY, INFINITY, 0, 0};
    for (int64_t k = first; k < end; k++) bounds[k] = bound;
    if (zero_duals)
        PHI_RUN(block->context, fill, phi_column_range(block->scores, first, end - first), 0);
    return PHI_OK;
}

static void centre_intercepts(const phi_block_primal *block, phi_array coefficients)
{
    double *intercepts = block->host_points + coefficients.rows - 1, mean = 0;
    for (int64_t k = 0; k < block->count; k++) mean += intercepts[k * coefficients.rows];
    mean /= (double)block->count;
    for (int64_t k = 0; k < block->count; k++) intercepts[k * coefficients.rows] -= mean;
}

phi_status phi_block_gap(phi_block_primal *block, phi_array point, const double *allowances,
                         phi_proof *proof)
{
    phi_operator *features = block->primal.features;
    const int64_t together = block->joint ? block->outputs : 1;
    PHI_TRY(phi_block_use_all(block));
    PHI_TRY(phi_download(block->context, block->host_points, point));
    PHI_TRY(features->ops->scores(features, point, block->scores));
    PHI_TRY(move_intercepts(block, allowances));
    PHI_TRY(block->joint ? find_softmax_duals(block) : find_duals_against_rest(block));
    PHI_TRY(correlate(block));
    find_correlation_errors(block);
    for (int64_t k = 0; k < block->outputs; k += together)
        PHI_TRY(bound_problem(block, k, k + together, &block->certificate->dual_sums[k],
                              proof->bounds));
    proof->coefficients = phi_host_array(block->host_points, point.rows, point.columns);
    proof->duals = block->scores;
    if (block->joint) centre_intercepts(block, proof->coefficients);
    return PHI_OK;
}

#include "reference.h"

#include <math.h>

/* A few operations, among them exp or log1p, which vector libraries get within 4 units. */
enum { FORMULA_STEPS = 12 };

/* A loss of the margin or the residual. `dual` is minus its derivative in the score, for y = 1. */
typedef struct plain_terms {
    long double value, dual, curvature;
    long double magnitude; /* of the terms that make up the value, if they may cancel */
} plain_terms;

static long double clip(long double x, long double low, long double high)
{
    return fminl(fmaxl(x, low), high);
}

static plain_terms family_terms(const phi_loss_shape *loss, long double r, long double multiplier)
{
    const long double width = (long double)loss->smoothing + loss->tau;
    const long double pull = r + loss->tau * multiplier;
    const long double excess = copysignl(fmaxl(fabsl(pull) - loss->epsilon, 0), pull);
    const long double free_maximiser = excess == 0 ? 0 : excess / width;
    const long double a = clip(free_maximiser, loss->low, loss->high);
    const long double size = fabsl(a), reach = size + fabsl(multiplier);
    const bool moves = width > 0 && fabsl(pull) >= loss->epsilon && loss->low < free_maximiser &&
                       free_maximiser < loss->high;
    return (plain_terms){
        .value = a * r - loss->epsilon * size - loss->smoothing * a * a / 2 -
                 loss->tau * (a - multiplier) * (a - multiplier) / 2,
        .dual = a,
        .curvature = moves ? 1 / width : 0,
        .magnitude =
            size * (fabsl(r) + loss->epsilon + loss->smoothing * size) + loss->tau * reach * reach,
    };
}

static long double sigmoid(long double u)
{
    return 1 / (1 + expl(-u));
}

static plain_terms terms_at(const phi_loss_shape *loss, long double target, long double u,
                            long double multiplier)
{
    switch (loss->form) {
    case PHI_FORM_LOGISTIC:
        return (plain_terms){log1pl(expl(-u)), sigmoid(-u), sigmoid(u) * sigmoid(-u), 0};
    case PHI_FORM_EXPONENTIAL: return (plain_terms){expl(-u), expl(-u), expl(-u), 0};
    case PHI_FORM_ZERO_ONE: return (plain_terms){u <= 0, 0, 0, 0};
    case PHI_FORM_SIGMOID:
        return (plain_terms){2 * sigmoid(-2 * u), 4 * sigmoid(2 * u) * sigmoid(-2 * u), 0, 0};
    case PHI_FORM_RAMP: return (plain_terms){clip(1 - u, 0, 1), u > 0 && u < 1, 0, 0};
    default: return family_terms(loss, target - u, multiplier);
    }
}

double weight_of(const double *weights, int64_t row)
{
    return weights ? weights[row] : 1;
}

double target_of(const phi_row_function *function, int64_t row)
{
    const double target = function->targets ? function->targets[row] : 0;
    if (!function->loss.margin) return target;
    return target == function->positive ? 1 : -1;
}

static double sign_of(const phi_row_function *function, int64_t row)
{
    return function->loss.margin ? target_of(function, row) : 1;
}

static bounded after_formula(bounded x, long double magnitude)
{
    x.error += rounding(FORMULA_STEPS, fabsl(x.value) + x.error + magnitude);
    return x;
}

/* A backend's result is the exact one at a score nearby, rounded. Near a kink that is either
 * side's. */
loss_at_row reference_loss(const phi_row_function *function, int64_t row, bounded score)
{
    const phi_loss_shape *loss = &function->loss;
    const double sign = sign_of(function, row);
    const double target = loss->margin ? loss->kink : target_of(function, row);
    const double multiplier = function->multipliers ? sign * function->multipliers[row] : 0;
    const long double u = sign * score.value;
    const long double operands =
        fabsl(u) + fabs(target) + fabs(loss->tau * multiplier) + loss->epsilon;
    const double doubt = score.error + rounding(4, operands);

    const plain_terms middle = terms_at(loss, target, u, multiplier);
    const plain_terms below = terms_at(loss, target, u - doubt, multiplier);
    const plain_terms above = terms_at(loss, target, u + doubt, multiplier);
    return (loss_at_row){
        after_formula(spanning(middle.value, below.value, above.value), middle.magnitude),
        after_formula(spanning(sign * middle.dual, sign * below.dual, sign * above.dual), 0),
        after_formula(spanning(middle.curvature, below.curvature, above.curvature), 0),
    };
}

table reference_row_map(const phi_row_function *function, int64_t count, const double *scores,
                        const double *direction)
{
    const table out = zeros(count, MAPPED_COLUMNS);
    for (int64_t i = 0; i < count; i++) {
        const bounded weight = exactly(weight_of(function->weights, i));
        if (weight.value == 0) continue;
        const loss_at_row loss = reference_loss(function, i, exactly(scores[i]));
        bounded dual = loss.dual;
        if (direction) {
            const double sign = sign_of(function, i);
            dual = plus(dual, times(loss.curvature, exactly(-direction[i])));
            dual.value = sign * clip(sign * dual.value, function->loss.low, function->loss.high);
        }
        *at(out, i, MAPPED_DUAL) = dual;
        *at(out, i, MAPPED_WEIGHTED_DUAL) = times(weight, dual);
        *at(out, i, MAPPED_CURVATURE) = times(weight, loss.curvature);
    }
    return out;
}

table reference_line_probe(const phi_row_function *function, int64_t count, const double *scores,
                           const double *direction, const double *steps, int step_count)
{
    const table out = zeros(sizeof(phi_probe) / sizeof(double), step_count);
    for (int t = 0; t < step_count; t++) {
        running_sum value = {0}, slope = {0}, curvature = {0};
        for (int64_t i = 0; i < count; i++) {
            const bounded weight = exactly(weight_of(function->weights, i));
            if (weight.value == 0) continue;
            const bounded q = exactly(direction ? direction[i] : 0);
            const bounded score = plus(exactly(scores[i]), times(exactly(steps[t]), q));
            const loss_at_row loss = reference_loss(function, i, score);
            add_term(&value, times(weight, loss.value));
            add_term(&slope, times(times(weight, q), negated(loss.dual)));
            add_term(&curvature, times(times(weight, q), times(q, loss.curvature)));
        }
        *at(out, 0, t) = total_of(value);
        *at(out, 1, t) = total_of(slope);
        *at(out, 2, t) = total_of(curvature);
    }
    return out;
}

static long double x_log_x(long double x)
{
    return x > 0 ? x * logl(x) : 0;
}

/* The Fenchel-Young bound: -a u less the loss's conjugate at -a. */
static bounded lower_bound(const phi_row_function *function, int64_t row, double score, double dual)
{
    const phi_loss_shape *loss = &function->loss;
    const long double a = sign_of(function, row) * dual, u = sign_of(function, row) * score;
    const long double target = loss->margin ? loss->kink : target_of(function, row);
    long double terms[] = {-a * u, a * target,
                           -loss->epsilon * fabsl(a) - loss->smoothing * a * a / 2};
    if (loss->form == PHI_FORM_LOGISTIC || loss->form == PHI_FORM_EXPONENTIAL) {
        terms[1] = -x_log_x(a);
        terms[2] = loss->form == PHI_FORM_LOGISTIC ? -x_log_x(1 - a) : a;
    }
    return after_formula(exactly(terms[0] + terms[1] + terms[2]),
                         fabsl(terms[0]) + fabsl(terms[1]) + fabsl(terms[2]));
}

table reference_dual_sums(const phi_row_function *function, int64_t count, const double *scores,
                          const double *duals)
{
    enum { LOSS, SLACK, POSITIVE, NEGATIVE, SUMS };
    running_sum sums[SUMS] = {0};
    for (int64_t i = 0; i < count; i++) {
        const bounded weight = exactly(weight_of(function->weights, i));
        if (weight.value == 0) continue;
        const bounded loss = reference_loss(function, i, exactly(scores[i])).value;
        const bounded slack = plus(loss, negated(lower_bound(function, i, scores[i], duals[i])));
        add_term(&sums[LOSS], times(weight, loss));
        add_term(&sums[SLACK], times(weight, slack));
        add_term(&sums[duals[i] > 0 ? POSITIVE : NEGATIVE], times(weight, exactly(fabs(duals[i]))));
    }
    const table out = zeros(SUMS, 1);
    for (int k = 0; k < SUMS; k++) *at(out, k, 0) = total_of(sums[k]);
    return out;
}

table reference_labels(const double *classes, table scores)
{
    const table out = zeros(scores.rows, 1);
    for (int64_t i = 0; i < scores.rows; i++) {
        int64_t best = 0;
        for (int64_t k = 1; k < scores.columns; k++)
            if (at(scores, i, k)->value > at(scores, i, best)->value) best = k;
        *at(out, i, 0) = exactly(classes[scores.columns == 1 ? at(scores, i, 0)->value > 0 : best]);
    }
    return out;
}

/* The chance p that makes f stationary: p loss'(f) = (1 - p) loss'(-f). */
static long double chance_at(const phi_loss_shape *loss, long double f)
{
    const long double against = fmaxl(terms_at(loss, loss->kink, f, 0).dual, 0);
    const long double in_favour = fmaxl(terms_at(loss, loss->kink, -f, 0).dual, 0);
    return in_favour / (in_favour + against);
}

static bounded chance(const phi_loss_shape *loss, long double f)
{
    const double doubt = rounding(4, fabsl(f) + loss->kink);
    return after_formula(
        spanning(chance_at(loss, f), chance_at(loss, f - doubt), chance_at(loss, f + doubt)), 0);
}

static bounded share_of_largest(table scores, int64_t row, int64_t column)
{
    int ties = 0;
    for (int64_t k = 0; k < scores.columns; k++) {
        if (at(scores, row, k)->value > at(scores, row, column)->value) return exactly(0);
        ties += at(scores, row, k)->value == at(scores, row, column)->value;
    }
    return after_formula(exactly(1.0L / ties), 0);
}

table reference_probabilities(const phi_loss_shape *loss, table scores)
{
    const table out = zeros(scores.rows, scores.columns);
    for (int64_t i = 0; i < out.rows; i++) {
        running_sum sum = {0};
        for (int64_t k = 0; k < out.columns; k++) {
            *at(out, i, k) = chance(loss, at(scores, i, k)->value);
            add_term(&sum, *at(out, i, k));
        }
        const bounded total = total_of(sum);
        const bounded inverse = spanning(1 / total.value, 1 / (total.value - total.error),
                                         1 / (total.value + total.error));
        for (int64_t k = 0; k < out.columns && out.columns > 1; k++)
            *at(out, i, k) =
                total.value == 0 ? share_of_largest(scores, i, k) : times(*at(out, i, k), inverse);
    }
    return out;
}

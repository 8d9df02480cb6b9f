#include "reference.h"

#include <math.h>

/* An exponential, a division and a few products. */
enum { FORMULA_STEPS = 12 };

static int64_t top_of(table scores, int64_t row)
{
    int64_t top = 0;
    for (int64_t k = 1; k < scores.columns; k++)
        if (at(scores, row, k)->value > at(scores, row, top)->value) top = k;
    return top;
}

static bounded sum_without(table t, int64_t column)
{
    running_sum sum = {0};
    for (int64_t k = 0; k < t.columns; k++)
        if (k != column) add_term(&sum, *at(t, 0, k));
    return total_of(sum);
}

/* Every bound is relative, so that a backend must keep the digits of a tiny loss. */
softmax_at_row reference_softmax(table scores, int64_t row, const double *classes, double label)
{
    const int64_t count = scores.columns, top = top_of(scores, row);
    const long double largest = at(scores, row, top)->value;
    softmax_at_row out = {.label = -1, .top = top, .chances = zeros(1, count)};
    long double rest = 0;
    double doubt = 0;
    for (int64_t k = 0; k < count; k++) {
        const bounded score = *at(scores, row, k);
        if (k != top) rest += expl(score.value - largest);
        if (isfinite(score.value)) doubt = fmax(doubt, score.error);
        if (classes[k] == label) out.label = k;
    }
    for (int64_t k = 0; k < count; k++) {
        const long double distance = fminl(largest - at(scores, row, k)->value, 2e4);
        const long double chance = expl(-distance) / (1 + rest);
        const double slip = 2 * doubt + rounding(2, distance + FORMULA_STEPS + 2.0 * (double)count);
        *at(out.chances, 0, k) = (bounded){chance, (double)chance * expm1(slip) + rounding(1, 0)};
    }
    out.duals = zeros(1, count);
    out.curvatures = zeros(1, count);
    for (int64_t k = 0; k < count; k++) {
        const bounded chance = *at(out.chances, 0, k);
        const bounded others =
            k == top ? sum_without(out.chances, k) : plus(exactly(1), negated(chance));
        *at(out.duals, 0, k) = k == out.label ? others : negated(chance);
        *at(out.curvatures, 0, k) = times(chance, others);
    }
    if (out.label < 0) return out;
    out.loss.value = largest - at(scores, row, out.label)->value + log1pl(rest);
    out.loss.error =
        2 * sum_without(out.chances, out.label).error + rounding(FORMULA_STEPS, out.loss.value);
    return out;
}

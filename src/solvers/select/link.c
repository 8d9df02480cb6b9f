/* Platt scaling (Platt 1999), for any number of classes. With z_k = a f_k + b_k, L-BFGS minimises
 *
 *     sum s (log sum_k exp z_k - sum_k t_k z_k) / S   over a >= 0 and b.
 *
 * One output is the second of two classes, and the first has z = 0. A row's t is 1 at its class,
 * less a share 2 / (classes (rows of the class + 2)) that goes evenly to the others. So separable
 * scores, and a class with no rows, have a finite link. For two classes these are Platt's targets;
 * a share that did not fall with the classes would flatten the links of many. */
#include "solvers/select/link.h"

#include "solvers/linalg/host_vector.h"
#include "solvers/linalg/lbfgs.h"

#include <math.h>

/* Scores that differ by less than about one over this are taken for the noise of their fits. A
 * smaller one would flatten the link of a very strong penalty. */
static const double STEEP_SLOPE = 1e4;
/* A step that promises less of the log loss is the last. Each tenth costs about one more pass. */
static const double LEAST_GAIN = 1e-9;
enum { MOST_PASSES = 200 };

/* Vectors have an entry for each output's offset, then one for the slope. The scores are centred.
 */
typedef struct link_fit {
    phi_context *context;
    const phi_link_sample *sample;
    int64_t size;
    double total, prior; /* S, and the weight of a^2 / 2 in the objective */
    double *means, *z;
    double *wanted;              /* the means of t_k, of t . f, and of the t of other classes */
    double *gradient, *diagonal; /* side by side, and then the objective */
} link_fit;

/* The output that scores a row's class; -1 for the first of two classes. */
static int64_t output_of(const phi_link_sample *sample, int64_t row)
{
    return phi_class_index(sample->labels, sample->targets[row]) - (sample->outputs == 1);
}

static phi_status sum_over_ranks(phi_context *context, double *sums, int64_t count)
{
    PHI_TRY(phi_reduce_host(context, sums, count, PHI_REDUCE_SUM));
    return phi_share_host(context, sums, count * (int64_t)sizeof *sums);
}

/* `counts` has one for each class, and `means` follows it. */
static phi_status find_means(link_fit *fit, double *counts)
{
    const phi_link_sample *sample = fit->sample;
    const int64_t outputs = sample->outputs, classes = sample->labels->class_count;
    double rows = 0;
    for (int64_t i = 0; i < sample->rows; i++) {
        if (!(sample->weights[i] > 0)) continue;
        counts[phi_class_index(sample->labels, sample->targets[i])]++;
        phi_add_multiple(fit->means, sample->weights[i], sample->scores + i * outputs, outputs);
        fit->means[outputs] += sample->weights[i];
    }
    PHI_TRY(sum_over_ranks(fit->context, counts, classes + fit->size));
    fit->total = fit->means[outputs];
    for (int64_t k = 0; k < outputs; k++) fit->means[k] /= fit->total;
    for (int64_t c = 0; c < classes; c++) rows += counts[c];
    fit->prior = 1 / (STEEP_SLOPE * STEEP_SLOPE * rows);
    return PHI_OK;
}

static phi_status smooth_targets(link_fit *fit, const double *counts)
{
    const phi_link_sample *sample = fit->sample;
    const int64_t outputs = sample->outputs;
    const double classes = (double)sample->labels->class_count;
    for (int64_t i = 0; i < sample->rows; i++) {
        if (!(sample->weights[i] > 0)) continue;
        const int64_t own = output_of(sample, i);
        const double share = 2 / (classes * (counts[own + (outputs == 1)] + 2));
        const double weight = sample->weights[i] / fit->total;
        const double other = weight * share / (classes - 1);
        for (int64_t k = 0; k < outputs; k++) {
            const double t = k == own ? weight * (1 - share) : other;
            fit->wanted[k] += t;
            fit->wanted[outputs] += t * (sample->scores[i * outputs + k] - fit->means[k]);
        }
        fit->wanted[fit->size] += other;
    }
    return sum_over_ranks(fit->context, fit->wanted, fit->size + 1);
}

/* Add a row's log sum exp, its gradient and the diagonal of its Hessian. */
static void add_row(const link_fit *fit, const double *point, const double *scores, double weight)
{
    const int64_t outputs = fit->size - 1;
    double *z = fit->z, top = outputs == 1 ? 0 : -INFINITY, mean = 0, square = 0;
    for (int64_t k = 0; k < outputs; k++) {
        z[k] = point[outputs] * (scores[k] - fit->means[k]) + point[k];
        if (z[k] > top) top = z[k];
    }
    double sum = outputs > 1 ? 0 : top > 0 ? exp(-top) : 1;
    for (int64_t k = 0; k < outputs; k++) sum += z[k] = z[k] == top ? 1 : exp(z[k] - top);
    for (int64_t k = 0; k < outputs; k++) {
        const double p = z[k] / sum, f = scores[k] - fit->means[k];
        fit->gradient[k] += weight * p;
        fit->diagonal[k] += weight * p * (1 - p);
        mean += p * f;
        square += p * f * f;
    }
    fit->gradient[outputs] += weight * mean;
    fit->diagonal[outputs] += weight * fabs(square - mean * mean);
    fit->diagonal[fit->size] += weight * (top + log(sum));
}

static phi_status evaluate(const link_fit *fit, const double *point, double *objective)
{
    const phi_link_sample *sample = fit->sample;
    const int64_t slope = sample->outputs;
    memset(fit->gradient, 0, (size_t)(2 * fit->size + 1) * sizeof(double));
    for (int64_t i = 0; i < sample->rows; i++)
        if (sample->weights[i] > 0)
            add_row(fit, point, sample->scores + i * slope, sample->weights[i] / fit->total);
    PHI_TRY(sum_over_ranks(fit->context, fit->gradient, 2 * fit->size + 1));
    *objective = fit->diagonal[fit->size] + fit->prior * point[slope] * point[slope] / 2;
    for (int64_t k = 0; k < fit->size; k++) {
        *objective -= fit->wanted[k] * point[k];
        fit->gradient[k] -= fit->wanted[k];
        /* Far below its optimum an offset has no curvature, and a step must stay near 1. */
        fit->diagonal[k] += k < slope ? fit->wanted[fit->size] : fit->prior;
    }
    fit->gradient[slope] += fit->prior * point[slope];
    return PHI_OK;
}

/* From the best link of slope 0, which stands if the objective rises with the slope. */
static phi_status minimise(const link_fit *fit, double *point)
{
    const int64_t size = fit->size;
    phi_lbfgs lbfgs;
    double *trial = NULL, objective = 0, value = 0;
    PHI_TRY(phi_lbfgs_create(fit->context, size, &lbfgs));
    PHI_TRY(PHI_NEW_HOST(fit->context, 3 * size, &trial));
    double *direction = trial + size, *gradient = direction + size;
    PHI_TRY(evaluate(fit, point, &objective));
    if (!(fit->gradient[size - 1] < 0)) return PHI_OK;
    for (int passes = 0; passes < MOST_PASSES;) {
        phi_copy_vector(gradient, fit->gradient, size);
        for (int64_t k = 0; k < size; k++) direction[k] = -gradient[k];
        phi_lbfgs_descend(&lbfgs, direction);
        for (int64_t k = 0; k < size; k++) direction[k] /= fit->diagonal[k];
        phi_lbfgs_ascend(&lbfgs, direction);
        double promise = 0, length = 2;
        for (int64_t k = 0; k < size; k++) promise -= gradient[k] * direction[k];
        do {
            length /= 2;
            if (!(length * promise > LEAST_GAIN * objective)) return PHI_OK;
            for (int64_t k = 0; k < size; k++) trial[k] = point[k] + length * direction[k];
            PHI_TRY(evaluate(fit, trial, &value));
            passes++;
        } while (!(value < objective));
        phi_lbfgs_remember(&lbfgs, length, direction, gradient, fit->gradient);
        phi_copy_vector(point, trial, size);
        objective = value;
    }
    return PHI_OK;
}

phi_status phi_fit_link(phi_context *context, const phi_link_sample *sample, double *link)
{
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t outputs = sample->outputs, classes = sample->labels->class_count;
    link_fit fit = {.context = context, .sample = sample, .size = outputs + 1};
    double *counts = NULL;
    PHI_TRY(PHI_NEW_HOST(context, classes + fit.size, &counts));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &fit.z));
    PHI_TRY(PHI_NEW_HOST(context, fit.size + 1, &fit.wanted));
    PHI_TRY(PHI_NEW_HOST(context, 2 * fit.size + 1, &fit.gradient));
    fit.means = counts + classes;
    fit.diagonal = fit.gradient + fit.size;
    PHI_TRY(find_means(&fit, counts));
    PHI_TRY(smooth_targets(&fit, counts));
    link[outputs] = 0;
    for (int64_t k = 0; k < outputs; k++)
        link[k] = log(fit.wanted[k] / (outputs == 1 ? 1 - fit.wanted[k] : 1));
    PHI_TRY(minimise(&fit, link));
    link[outputs] = fmax(link[outputs], 0);
    for (int64_t k = 0; k < outputs; k++) link[k] -= link[outputs] * fit.means[k];
    phi_arena_rewind(&context->scratch, mark);
    return phi_share_host(context, link, fit.size * (int64_t)sizeof *link);
}

double phi_link_loss(const phi_link_sample *sample, const double *link, int64_t row)
{
    const int64_t outputs = sample->outputs, own = output_of(sample, row);
    const double *scores = sample->scores + row * outputs, slope = link[outputs];
    double top = outputs == 1 ? 0 : -INFINITY;
    for (int64_t k = 0; k < outputs; k++) top = fmax(top, slope * scores[k] + link[k]);
    double sum = outputs == 1 ? exp(-top) : 0;
    for (int64_t k = 0; k < outputs; k++) sum += exp(slope * scores[k] + link[k] - top);
    return log(sum) + (top - (own < 0 ? 0 : slope * scores[own] + link[own]));
}

/* The area under the ROC curve of a class, with weights s and a value v that ranks the rows:
 *
 *     AUC = sum_{i in the class} sum_{j outside it} s_i s_j ([v_i > v_j] + [v_i = v_j] / 2)
 *           / (sum_i s_i sum_j s_j)
 *
 * One pass lists the rows of the class, which are shared between the ranks and sorted. A second
 * looks each other row up among them. A row is listed under its own class alone, so the list does
 * not grow with the classes. If it does not fit in memory, it is made for some rows at a time. */
#include "predict/scorer.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Each part of the list costs two passes. Past this many, the AUC is not worth its time. */
enum { MOST_PARTS = 64 };

/* Doubles alone, so that ranks can sum them. */
typedef struct listed_row {
    double curve, value;
    double weight; /* once sorted: that of its curve's rows from this one on */
} listed_row;

/* For each curve, the weight of the pairs in the right order and in the wrong one. A tie is half of
 * each. With both summed, 0, 1/2 and 1 come out exactly. */
enum { RIGHT, WRONG, CURVE_SUMS };

typedef struct roc {
    const phi_scorer *scorer;
    const phi_host_block *host;
    int64_t curves;     /* one for each class, but one for two */
    int64_t first, end; /* the rows of each rank's pass that this part lists */
    double scale;       /* of weights: a power of 2 that keeps their products in range */
    listed_row *list;
    int64_t count;
    int64_t *starts; /* of each curve in the sorted list, and then its end */
    double (*sums)[CURVE_SUMS];
} roc;

/* Leaves a column of values for each curve, each row's curve or -1 in place of its label, and
 * scaled weights. Several scores compare across rows only as probabilities, if they have any. */
static phi_status fetch(const roc *self, const phi_scored_block *block)
{
    const phi_model *model = self->scorer->model;
    const phi_host_block *host = self->host;
    const bool two = self->curves == 1, probable = !two && phi_model_has_probabilities(model);
    PHI_TRY(phi_fetch_labels(self->scorer, block, host));
    PHI_TRY(phi_fetch_output(self->scorer, block,
                             probable ? PHI_OUTPUT_PROBABILITIES : PHI_OUTPUT_SCORES, host));
    for (int64_t i = 0; i < block->count; i++) {
        const int64_t k = phi_class_index(&model->labels, host->labels[i]);
        host->labels[i] = (double)(two ? (k == 1) - 1 : k);
        host->weights[i] *= self->scale;
        if (two && model->outputs == 2)
            host->values[i] = host->values[block->count + i] - host->values[i];
    }
    return PHI_OK;
}

static phi_status list_rows(void *state, const phi_scored_block *block)
{
    roc *self = state;
    const phi_host_block *host = self->host;
    const int64_t begin = phi_max(self->first - block->first, 0),
                  end = phi_min(self->end - block->first, block->count);
    if (begin < end) PHI_TRY(fetch(self, block));
    for (int64_t i = begin; i < end; i++) {
        const int64_t curve = (int64_t)host->labels[i];
        if (curve < 0 || host->weights[i] == 0) continue;
        const double value = host->values[curve * block->count + i];
        if (isnan(value))
            self->sums[curve][RIGHT] = NAN;
        else
            self->list[self->count++] = (listed_row){(double)curve, value, host->weights[i]};
    }
    return PHI_OK;
}

static int compare_rows(const void *left, const void *right)
{
    const listed_row *a = left, *b = right;
    if (a->curve != b->curve) return a->curve < b->curve ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

static phi_status share_and_sort(roc *self)
{
    phi_context *context = self->scorer->data->context;
    listed_row *list = self->list;
    int64_t first = 0, own = self->count;
    PHI_TRY(phi_count_ranks(context, own, &first, &self->count));
    memmove(list + first, list, (size_t)own * sizeof *list);
    memset(list, 0, (size_t)first * sizeof *list);
    memset(list + first + own, 0, (size_t)(self->count - first - own) * sizeof *list);
    PHI_TRY(phi_reduce_host(context, (void *)list, self->count * 3, PHI_REDUCE_SUM));
    qsort(list, (size_t)self->count, sizeof *list, compare_rows);
    for (int64_t i = self->count - 1; i > 0; i--)
        if (list[i - 1].curve == list[i].curve) list[i - 1].weight += list[i].weight;
    for (int64_t curve = 0, i = 0; curve <= self->curves; curve++) {
        while (i < self->count && list[i].curve < (double)curve) i++;
        self->starts[curve] = i;
    }
    return PHI_OK;
}

/* The first of `count` sorted rows whose value is not below this one; `count` if there is none. */
static int64_t first_from(const listed_row *rows, int64_t count, double value)
{
    int64_t first = 0;
    for (; count > 1; count -= count / 2)
        first += rows[first + count / 2].value < value ? count / 2 : 0;
    return first + (count > 0 && rows[first].value < value);
}

/* The weight of the rows above a value, and half that of those at it. */
static double weight_above(const listed_row *rows, int64_t count, double value)
{
    const int64_t at = first_from(rows, count, value);
    if (at == count) return 0;
    if (rows[at].value != value) return isnan(value) ? NAN : rows[at].weight;
    const int64_t above =
        value < INFINITY ? first_from(rows, count, nextafter(value, INFINITY)) : count;
    return (rows[at].weight + (above < count ? rows[above].weight : 0)) / 2;
}

static phi_status count_pairs(void *state, const phi_scored_block *block)
{
    const roc *self = state;
    const phi_host_block *host = self->host;
    PHI_TRY(fetch(self, block));
    for (int64_t curve = 0; curve < self->curves; curve++) {
        const listed_row *rows = self->list + self->starts[curve];
        const int64_t count = self->starts[curve + 1] - self->starts[curve];
        const double *values = host->values + curve * block->count;
        double right = 0, wrong = 0;
        for (int64_t i = 0; count > 0 && i < block->count; i++) {
            if (host->labels[i] == (double)curve || host->weights[i] == 0) continue;
            const double above = weight_above(rows, count, values[i]);
            right += host->weights[i] * above;
            wrong += host->weights[i] * (rows[0].weight - above);
        }
        self->sums[curve][RIGHT] += right;
        self->sums[curve][WRONG] += wrong;
    }
    return PHI_OK;
}

/* The most rows that a rank's pass may give, and how many of each rank's one part can list. */
static phi_status plan_parts(const phi_scorer *scorer, int64_t *rows, int64_t *part_rows)
{
    phi_context *context = scorer->data->context;
    const bool on_cpu = context->backend.traits.memory == PHI_MEMORY_HOST;
    const phi_backend *host = on_cpu ? &context->backend : &context->host;
    /* Half of what is free, since sorting takes as much again. */
    const int64_t room = phi_memory_left(host) / 2 / (int64_t)sizeof(listed_row);
    double most[] = {(double)(scorer->kept >= 0 ? scorer->kept : scorer->data->rows),
                     -(double)room};
    PHI_TRY(phi_reduce_host(context, most, 2, PHI_REDUCE_MAX));
    *rows = (int64_t)most[0];
    *part_rows = phi_min(*rows, (int64_t)-most[1] / context->group.ranks);
    return PHI_OK;
}

phi_status phi_area_under_curve(phi_scorer *scorer, const phi_host_block *host, double *auc)
{
    phi_context *context = scorer->data->context;
    const int64_t classes = scorer->model->labels.class_count;
    roc self = {.scorer = scorer, .host = host, .curves = classes == 2 ? 1 : classes};
    self.scale = ldexp(1, -ilogb(fmax(scorer->data->moments.total_weight, DBL_MIN)));
    int64_t rows, part_rows;
    PHI_TRY(PHI_NEW_HOST(context, self.curves + 1, &self.starts));
    PHI_TRY(PHI_NEW_HOST(context, self.curves, &self.sums));
    PHI_TRY(plan_parts(scorer, &rows, &part_rows));
    *auc = NAN;
    if (rows > part_rows * MOST_PARTS) return PHI_OK;
    PHI_TRY(PHI_NEW_HOST(context, part_rows * context->group.ranks, &self.list));
    for (; self.first < rows; self.first = self.end) {
        self.end = self.first + part_rows;
        self.count = 0;
        PHI_TRY(phi_scorer_pass(scorer, list_rows, &self));
        PHI_TRY(share_and_sort(&self));
        PHI_TRY(phi_scorer_pass(scorer, count_pairs, &self));
    }
    PHI_TRY(phi_reduce_host(context, *self.sums, self.curves * CURVE_SUMS, PHI_REDUCE_SUM));
    double areas = 0, defined = 0;
    for (int64_t curve = 0; curve < self.curves; curve++) {
        const double *sums = self.sums[curve];
        if (sums[RIGHT] + sums[WRONG] == 0) continue;
        areas += sums[RIGHT] / (sums[RIGHT] + sums[WRONG]);
        defined++;
    }
    if (defined > 0) *auc = areas / defined;
    return PHI_OK;
}

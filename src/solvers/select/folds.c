#include "solvers/select/folds.h"

#include "core/random.h"
#include "solvers/driver/budget.h"

#include <math.h>
#include <stdio.h>

enum { DEFAULT_FOLDS = 5, FOLD_STREAM = 0xf01d };

static phi_status take_folds(const phi_problem *problem, phi_folds *folds)
{
    double last = -1;
    const int32_t *given = problem->options.fold_of_row;
    for (int64_t i = 0; given && i < problem->data->rows; i++) {
        folds->of_row[i] = given[i];
        if (folds->of_row[i] < -1)
            return phi_fail(PHI_ERROR_ARGUMENT, "the fold of row %lld (from 0) is %d, below -1",
                            (long long)i, folds->of_row[i]);
        last = fmax(last, folds->of_row[i]);
    }
    PHI_TRY(phi_reduce_host(problem->context, &last, 1, PHI_REDUCE_MAX));
    folds->count = (int64_t)last + 1;
    return folds->count > 0 ? PHI_OK : phi_fail(PHI_ERROR_ARGUMENT, "no row is in any fold");
}

static int64_t stratum_of(const phi_problem *problem, const phi_folds *folds, int64_t row)
{
    return problem->loss.margin ? phi_class_index(&problem->data->labels, folds->targets[row]) : 0;
}

/* A stratum's places when the rows of all ranks are lined up by stratum, and then in order. */
typedef struct stratum {
    int64_t first, count;
    int64_t next; /* of this rank's next row, from `first` */
} stratum;

static phi_status line_up(const phi_problem *problem, const phi_folds *folds, stratum **strata)
{
    const phi_group *group = &problem->context->group;
    const int64_t count = problem->loss.margin ? problem->data->labels.class_count : 1;
    double *sizes = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, count * group->ranks, &sizes));
    PHI_TRY(PHI_NEW_HOST(problem->context, count, strata));
    for (int64_t i = 0; i < problem->data->rows; i++)
        sizes[stratum_of(problem, folds, i) * group->ranks + group->rank] += folds->weights[i] > 0;
    PHI_TRY(phi_reduce_host(problem->context, sizes, count * group->ranks, PHI_REDUCE_SUM));
    for (int64_t k = 0, first = 0; k < count; first += (*strata)[k++].count) {
        stratum *own = &(*strata)[k];
        own->first = first;
        for (int rank = 0; rank < group->ranks; rank++) {
            if (rank == group->rank) own->next = own->count;
            own->count += (int64_t)sizes[k * group->ranks + rank];
        }
    }
    return PHI_OK;
}

/* Each stratum is shuffled and dealt out, so the folds do not depend on the sharding. */
static phi_status deal_folds(const phi_problem *problem, phi_folds *folds)
{
    const int64_t rows = problem->moments.weighted_rows, asked = problem->options.folds;
    folds->count = asked > 0 ? asked : phi_max(phi_min(DEFAULT_FOLDS, rows), 2);
    if (folds->count > phi_min(rows, INT32_MAX))
        return phi_fail(PHI_ERROR_DATA,
                        "%lld folds need as many rows with weight, and there are %lld",
                        (long long)folds->count, (long long)rows);
    stratum *strata = NULL;
    int32_t *of_row = folds->of_row;
    PHI_TRY(line_up(problem, folds, &strata));
    for (int64_t row = 0; row < problem->data->rows; row++) {
        of_row[row] = -1;
        if (!(folds->weights[row] > 0)) continue;
        stratum *own = &strata[stratum_of(problem, folds, row)];
        const phi_random random =
            phi_random_of(problem->options.seed, FOLD_STREAM + (uint64_t)own->first);
        const int64_t place = own->first + phi_shuffled_place(random, own->next++, own->count);
        of_row[row] = (int32_t)(place % folds->count);
    }
    return PHI_OK;
}

/* The first and the last fold of each class's rows with weight; -infinity for a class with none. */
typedef struct class_span {
    double minus_first, last;
} class_span;

static phi_status span_classes(const phi_problem *problem, const phi_folds *folds,
                               class_span **spans)
{
    const int64_t count = problem->data->labels.class_count;
    PHI_TRY(PHI_NEW_HOST(problem->context, count, spans));
    for (int64_t c = 0; c < count; c++) (*spans)[c] = (class_span){-INFINITY, -INFINITY};
    for (int64_t i = 0; i < problem->data->rows; i++) {
        if (!(folds->weights[i] > 0)) continue;
        class_span *span = &(*spans)[stratum_of(problem, folds, i)];
        span->minus_first = fmax(span->minus_first, -folds->of_row[i]);
        span->last = fmax(span->last, folds->of_row[i]);
    }
    return phi_reduce_host(problem->context, (double *)*spans, 2 * count, PHI_REDUCE_MAX);
}

static bool in_one_fold(class_span span)
{
    return span.last >= 0 && span.last == -span.minus_first;
}

/* Put the rows of classes that are in one fold into none, and renumber the folds that remain. */
static phi_status release_classes(const phi_problem *problem, const class_span *spans,
                                  phi_folds *folds)
{
    enum { EMPTY, RELEASED, KEPT };
    double *states = NULL;
    int32_t *renumbered = NULL, kept = 0;
    PHI_TRY(PHI_NEW_HOST(problem->context, folds->count, &states));
    PHI_TRY(PHI_NEW_HOST(problem->context, folds->count, &renumbered));
    for (int64_t i = 0; i < problem->data->rows; i++) {
        const int32_t fold = folds->of_row[i];
        const bool weighted = fold >= 0 && folds->weights[i] > 0;
        const bool released = !weighted || in_one_fold(spans[stratum_of(problem, folds, i)]);
        if (weighted) states[fold] = fmax(states[fold], released ? RELEASED : KEPT);
        if (released) folds->of_row[i] = -1;
    }
    PHI_TRY(phi_reduce_host(problem->context, states, folds->count, PHI_REDUCE_MAX));
    for (int64_t fold = 0; fold < folds->count; fold++)
        if (states[fold] != RELEASED) renumbered[fold] = kept++;
    for (int64_t i = 0; i < problem->data->rows; i++)
        if (folds->of_row[i] >= 0) folds->of_row[i] = renumbered[folds->of_row[i]];
    folds->count = kept;
    return PHI_OK;
}

static phi_status refuse_class(const phi_labels *labels, int64_t c, double fold)
{
    char number[32];
    snprintf(number, sizeof number, "%.17g", labels->classes[c]);
    return phi_fail(PHI_ERROR_DATA,
                    "fold %.0f (from 0) cannot be held out: it has every row of the class %s, and "
                    "fewer than two classes are left to score",
                    fold, labels->class_names ? labels->class_names[c] : number);
}

/* A fit that lacks a class has no least intercept for it, so the loss of that class's rows would
 * depend only on where the fit stopped. They stay in every fit instead.
 * *all_in_first tells whether fold 0 has rows of every other class. */
static phi_status spare_small_classes(const phi_problem *problem, phi_folds *folds,
                                      bool needs_held_out, bool *all_in_first)
{
    *all_in_first = true;
    if (!problem->loss.margin) return PHI_OK;
    const phi_labels *labels = &problem->data->labels;
    class_span *spans = NULL;
    int64_t scored = 0;
    PHI_TRY(span_classes(problem, folds, &spans));
    PHI_TRY(PHI_NEW_HOST(problem->context, labels->class_count, &folds->unscored_classes));
    for (int64_t c = 0; c < labels->class_count; c++) {
        if (in_one_fold(spans[c])) {
            folds->unscored_classes[folds->unscored_class_count++] = c;
        } else if (spans[c].last >= 0) {
            scored++;
            *all_in_first &= spans[c].minus_first == 0;
        }
    }
    if (folds->unscored_class_count == 0) return PHI_OK;
    if (scored >= 2) return release_classes(problem, spans, folds);
    const int64_t first = folds->unscored_classes[0];
    folds->in_sample = true;
    return needs_held_out ? refuse_class(labels, first, spans[first].last) : PHI_OK;
}

/* A row has its target and weight, its fold and its weight in a fold on the host, and its weights
 * in and out of that fold in the backend. A link takes two copies more of the first two. */
static phi_status require_vectors(const phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    const double vector = sizeof(double) * (double)problem->data->rows;
    const double on_host = (options->probabilities ? 7.5 : 3.5) * vector;
    const bool ridge = options->loss == PHI_LOSS_SQUARE && options->kernel == PHI_KERNEL_NONE &&
                       !phi_asks_for_l1(options) && (options->folds > 0 || options->fold_of_row);
    return phi_require_arrays(problem->context,
                              phi_problem_host_bytes(problem, on_host) + 2 * vector,
                              "dealing the rows into folds",
                              ridge ? "try leave-one-out, which keeps nothing for each row"
                                    : "try choosing on fewer rows");
}

static phi_status find_most_rows(const phi_problem *problem, phi_folds *folds)
{
    int64_t *sizes = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, folds->count, &sizes));
    for (int64_t i = 0; i < problem->data->rows; i++) {
        const int32_t fold = folds->in_sample ? 0 : folds->of_row[i];
        if (fold >= 0 && fold < folds->count)
            folds->most_rows = phi_max(folds->most_rows, ++sizes[fold]);
    }
    return PHI_OK;
}

phi_status phi_make_folds(const phi_problem *problem, phi_folds *folds)
{
    const phi_fit_options *options = &problem->options;
    PHI_TRY(require_vectors(problem));
    PHI_TRY(phi_problem_download(problem, &folds->targets, &folds->weights));
    if (options->probabilities)
        PHI_TRY(phi_data_download(problem->data, &folds->targets, &folds->own_weights));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->data->rows, &folds->of_row));
    /* A rank with no rows has no folds to give, but must follow the others. */
    double given = options->fold_of_row != NULL;
    PHI_TRY(phi_reduce_host(problem->context, &given, 1, PHI_REDUCE_MAX));
    if (given > 0 && !options->fold_of_row && problem->data->rows > 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "fold_of_row is NULL here, but not on every rank");
    bool all_in_first = false;
    PHI_TRY(given > 0 ? take_folds(problem, folds) : deal_folds(problem, folds));
    const bool link_only =
        given == 0 && !phi_asks_for_scores(options) && problem->watch->criterion_is_free;
    PHI_TRY(spare_small_classes(problem, folds, !link_only, &all_in_first));
    /* Landmarks are for many rows, of which one fold is plenty to choose by. */
    const bool one_is_plenty =
        given == 0 && options->folds == 0 && options->landmarks > 0 && all_in_first && !link_only;
    if (one_is_plenty || folds->in_sample) folds->count = 1;
    return options->probabilities ? find_most_rows(problem, folds) : PHI_OK;
}

static phi_status refuse_fold(int64_t index, const char *reason)
{
    return phi_fail_wrapping(PHI_ERROR_DATA, "fold %lld (from 0) cannot be held out: %s",
                             (long long)index, reason);
}

phi_status phi_hold_out(const phi_problem *problem, const phi_folds *folds, int64_t index,
                        phi_fold *fold)
{
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows;
    *fold = (phi_fold){.index = index, .training = *problem};
    PHI_TRY(PHI_NEW_HOST(context, rows, &fold->spare));
    double *weights = fold->spare;
    for (int64_t i = 0; i < rows; i++) {
        weights[i] = phi_is_held_out(folds, index, i) ? folds->weights[i] : 0;
        fold->weight += weights[i];
        fold->rows += weights[i] > 0;
    }
    PHI_TRY(phi_reduce_host(context, &fold->weight, 1, PHI_REDUCE_SUM));
    if (!(fold->weight > 0)) return refuse_fold(index, "it holds no row with weight");
    phi_array copy;
    PHI_TRY(phi_new_copy(context, phi_host_array(weights, rows, 1), &copy));
    fold->weights = copy.values;
    return PHI_OK;
}

void phi_training_weights(const phi_folds *folds, int64_t index, int64_t rows, double *weights)
{
    for (int64_t i = 0; i < rows; i++)
        weights[i] = folds->of_row[i] == index ? 0 : folds->weights[i];
}

phi_status phi_train_on_the_rest(const phi_folds *folds, phi_fold *fold)
{
    if (folds->in_sample) return PHI_OK;
    phi_training_weights(folds, fold->index, fold->training.data->rows, fold->spare);
    const phi_status status = phi_problem_reweigh(&fold->training, fold->spare);
    return status == PHI_ERROR_DATA ? refuse_fold(fold->index, phi_last_error()) : status;
}

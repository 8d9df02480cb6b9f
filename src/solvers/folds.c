#include "solvers/folds.h"

#include "core/random.h"
#include "solvers/budget.h"

#include <math.h>

enum { DEFAULT_FOLDS = 5, FOLD_STREAM = 0xf01d };

static phi_status take_folds(const phi_problem *problem, phi_folds *folds)
{
    folds->of_row = problem->options.fold_of_row;
    double last = -1;
    for (int64_t i = 0; folds->of_row && i < problem->data->rows; i++) {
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
static phi_status deal_folds(const phi_problem *problem, int64_t hands, phi_folds *folds)
{
    stratum *strata = NULL;
    int32_t *of_row = NULL;
    PHI_TRY(line_up(problem, folds, &strata));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->data->rows, &of_row));
    for (int64_t row = 0; row < problem->data->rows; row++) {
        of_row[row] = -1;
        if (!(folds->weights[row] > 0)) continue;
        stratum *own = &strata[stratum_of(problem, folds, row)];
        const phi_random random =
            phi_random_of(problem->options.seed, FOLD_STREAM + (uint64_t)own->first);
        const int64_t place = own->first + phi_shuffled_place(random, own->next++, own->count);
        of_row[row] = (int32_t)(place % hands);
    }
    folds->of_row = of_row;
    return PHI_OK;
}

/* A row has its target and weight, its fold, and its weight in a fold on the host; and its weights
 * in and out of that fold in the backend. */
static phi_status claim_memory(const phi_problem *problem)
{
    const double vector = sizeof(double) * (double)problem->data->rows;
    const double downloaded = 2 * vector, own = 1.5 * vector, in_backend = 2 * vector;
    const phi_fit_options *options = &problem->options;
    const bool ridge = options->loss == PHI_LOSS_SQUARE && options->kernel == PHI_KERNEL_NONE &&
                       (options->folds > 0 || options->fold_of_row);
    PHI_TRY(phi_admit(
        problem, phi_problem_host_bytes(problem, downloaded + own) + in_backend,
        "dealing the rows into folds",
        ridge ? "try leave-one-out, which keeps nothing for each row, or a larger --memory"
              : "try choosing on fewer rows, or a larger --memory"));
    return phi_problem_count_host(problem, own);
}

phi_status phi_make_folds(const phi_problem *problem, phi_folds *folds)
{
    const phi_fit_options *options = &problem->options;
    PHI_TRY(claim_memory(problem));
    PHI_TRY(phi_problem_download(problem, &folds->targets, &folds->weights));
    /* A rank with no rows has no folds to give, but must follow the others. */
    double given = options->fold_of_row != NULL;
    PHI_TRY(phi_reduce_host(problem->context, &given, 1, PHI_REDUCE_MAX));
    if (given > 0 && !options->fold_of_row && problem->data->rows > 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "fold_of_row is NULL here, but not on every rank");
    if (given > 0) return take_folds(problem, folds);
    const int64_t rows = problem->moments.weighted_rows;
    const int64_t hands =
        options->folds > 0 ? options->folds : phi_max(phi_min(DEFAULT_FOLDS, rows), 2);
    if (hands > phi_min(rows, INT32_MAX))
        return phi_fail(PHI_ERROR_DATA,
                        "%lld folds need as many rows with weight, and there are %lld",
                        (long long)hands, (long long)rows);
    /* Landmarks are for many rows, of which one fold is plenty. */
    folds->count = options->folds == 0 && options->landmarks > 0 ? 1 : hands;
    return deal_folds(problem, hands, folds);
}

phi_status phi_hold_out(const phi_problem *problem, const phi_folds *folds, int64_t fold,
                        phi_problem *training, const double **held_out)
{
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows;
    double *weights = NULL, held_weight = 0;
    PHI_TRY(PHI_NEW_HOST(context, rows, &weights));
    for (int64_t i = 0; i < rows; i++) {
        weights[i] = folds->of_row[i] == fold ? folds->weights[i] : 0;
        held_weight += weights[i];
    }
    PHI_TRY(phi_reduce_host(context, &held_weight, 1, PHI_REDUCE_SUM));
    if (!(held_weight > 0)) return phi_fail(PHI_ERROR_DATA, "it holds no row with weight");
    phi_array copy;
    PHI_TRY(phi_new_copy(context, phi_host_array(weights, rows, 1), &copy));
    *held_out = copy.values;
    for (int64_t i = 0; i < rows; i++)
        weights[i] = folds->of_row[i] == fold ? 0 : folds->weights[i];
    *training = *problem;
    if (problem->loss.margin) PHI_TRY(phi_problem_check_classes(problem, folds->targets, weights));
    return phi_problem_reweigh(training, weights);
}

/* Which loss ends more accurate, and whether the difference is more than chance.
 *
 * Each score is built from weighted means of a value v_i, taken over all the evaluation rows (the
 * error) or within each class (balanced error, and AUC by DeLong's placements). A row's influence
 * is its term s_i (v_i - mean) / S in such a mean. Two models with the influences a and b, on the
 * same n rows, have scores whose difference has the variance
 *
 *     n / (n - 1) sum_i (a_i - b_i)^2. */
#include "theory/race.h"

#include <math.h>
#include <stdlib.h>

static int64_t evaluation_rows(const phi_experiment *experiment)
{
    return experiment->points.rows;
}

static double weight_of(const phi_experiment *experiment, int64_t row)
{
    return experiment->held_out_weights ? experiment->held_out_weights[row] : 1;
}

static int64_t predicted_class(const double *scores, int64_t outputs)
{
    if (outputs == 1) return scores[0] > 0;
    int64_t best = 0;
    for (int64_t k = 1; k < outputs; k++)
        if (scores[k] > scores[best]) best = k;
    return best;
}

static double chance_of_error(const phi_experiment *experiment, int64_t row, int64_t predicted)
{
    if (!experiment->held_out) return predicted ? 1 - experiment->eta[row] : experiment->eta[row];
    return experiment->held_out_labels[row] != experiment->classes[predicted];
}

typedef struct scored_row {
    double score;
    int64_t row;
} scored_row;

static int by_score(const void *first, const void *second)
{
    const scored_row *a = first, *b = second;
    return (a->score > b->score) - (a->score < b->score);
}

/* The weighted share of the other class that is on the wrong side of each row; a tie counts half.
 */
static phi_status find_placements(phi_experiment *experiment, const double *scores, int64_t outputs,
                                  double *values)
{
    const int64_t n = evaluation_rows(experiment);
    const double *labels = experiment->held_out_labels, positive = experiment->classes[1];
    double totals[2] = {0, 0}, below[2] = {0, 0};
    scored_row *order = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, n, &order));
    for (int64_t i = 0; i < n; i++) {
        order[i] = (scored_row){outputs == 1 ? scores[i] : scores[2 * i + 1] - scores[2 * i], i};
        totals[labels[i] == positive] += weight_of(experiment, i);
    }
    qsort(order, (size_t)n, sizeof *order, by_score);
    for (int64_t first = 0, end = 0; first < n; first = end) {
        double tied[2] = {0, 0};
        for (; end < n && by_score(&order[first], &order[end]) == 0; end++)
            tied[labels[order[end].row] == positive] += weight_of(experiment, order[end].row);
        for (int64_t i = first; i < end; i++)
            values[order[i].row] = labels[order[i].row] == positive
                                       ? 1 - (below[0] + tied[0] / 2) / totals[0]
                                       : (below[1] + tied[1] / 2) / totals[1];
        below[0] += tied[0];
        below[1] += tied[1];
    }
    return PHI_OK;
}

static int64_t stratum_of(const phi_experiment *experiment, int64_t row)
{
    if (experiment->options.criterion == PHI_CRITERION_ERROR) return 0;
    return phi_class_index(&experiment->held_out->labels, experiment->held_out_labels[row]);
}

/* Replace the rows' values by their influences. */
static phi_status centre(phi_experiment *experiment, double *values)
{
    const phi_criterion criterion = experiment->options.criterion;
    const int64_t strata =
        criterion == PHI_CRITERION_ERROR ? 1 : experiment->held_out->labels.class_count;
    const double averaged = criterion == PHI_CRITERION_BALANCED_ERROR ? (double)strata : 1;
    double *sums = NULL, *totals = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, strata, &sums));
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, strata, &totals));
    for (int64_t i = 0; i < evaluation_rows(experiment); i++) {
        sums[stratum_of(experiment, i)] += weight_of(experiment, i) * values[i];
        totals[stratum_of(experiment, i)] += weight_of(experiment, i);
    }
    for (int64_t i = 0; i < evaluation_rows(experiment); i++) {
        const int64_t k = stratum_of(experiment, i);
        values[i] =
            weight_of(experiment, i) * (values[i] - sums[k] / totals[k]) / (totals[k] * averaged);
    }
    return PHI_OK;
}

phi_status phi_find_influences(phi_surrogate *surrogate)
{
    phi_experiment *experiment = surrogate->experiment;
    const int64_t n = evaluation_rows(experiment), outputs = surrogate->outputs;
    const bool ranks = experiment->options.criterion == PHI_CRITERION_AUC;
    double *scores = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, n, &surrogate->influences));
    if (ranks && surrogate->constant_is_optimal) return PHI_OK;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, n * outputs, &scores));
    const phi_buffer out = phi_buffer_f64(scores, n, outputs);
    PHI_TRY(phi_predict(experiment->context, surrogate->optimum, &experiment->points,
                        PHI_OUTPUT_SCORES, &out));
    if (ranks) PHI_TRY(find_placements(experiment, scores, outputs, surrogate->influences));
    for (int64_t i = 0; !ranks && i < n; i++)
        surrogate->influences[i] =
            chance_of_error(experiment, i, predicted_class(scores + i * outputs, outputs));
    return centre(experiment, surrogate->influences);
}

/* Of the difference between two scores. `second` may be NULL, for one that is certain. */
static double standard_error(const phi_experiment *experiment, const double *first,
                             const double *second)
{
    const int64_t n = evaluation_rows(experiment);
    double sum = 0;
    for (int64_t i = 0; i < n; i++) sum += pow(first[i] - (second ? second[i] : 0), 2);
    return n > 1 ? sqrt(sum * (double)n / (double)(n - 1)) : 1;
}

/* A difference in one row is exactly its standard error, and rounding must not break that tie. */
static bool exceeds(double difference, double error)
{
    return difference > (1 + 1e-9) * error + 1e-12;
}

/* The constant that errs least on the evaluation rows. Only its plain error depends on those rows,
 * so with another criterion *influences is NULL. */
static phi_status measure_constant(phi_experiment *experiment, phi_race_info *info,
                                   double **influences)
{
    const int64_t n = evaluation_rows(experiment);
    int64_t best = 0;
    info->constant_error = INFINITY;
    for (int64_t k = 0; k < experiment->class_count; k++) {
        double wrong = 0, total = 0;
        for (int64_t i = 0; i < n; i++) {
            wrong += weight_of(experiment, i) * chance_of_error(experiment, i, k);
            total += weight_of(experiment, i);
        }
        if (wrong / total < info->constant_error) best = k;
        info->constant_error = fmin(info->constant_error, wrong / total);
    }
    if (info->criterion != PHI_CRITERION_ERROR) {
        info->constant_score = 1 - 1 / (double)experiment->held_out->labels.class_count;
        return PHI_OK;
    }
    info->constant_score = info->constant_error;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, n, influences));
    for (int64_t i = 0; i < n; i++) (*influences)[i] = chance_of_error(experiment, i, best);
    return centre(experiment, *influences);
}

phi_status phi_compare_accuracy(const phi_surrogate *surrogates, phi_race *race)
{
    phi_experiment *experiment = surrogates->experiment;
    phi_race_info *info = &race->info;
    double *constant = NULL;
    PHI_TRY(measure_constant(experiment, info, &constant));
    for (int64_t i = 0; i < info->runs; i++) {
        phi_race_run *run = &race->runs[i];
        const double *own = surrogates[i / PHI_RUNS_PER_LOSS].influences;
        run->standard_error = standard_error(experiment, own, NULL);
        run->beats_constant = exceeds(info->constant_score - run->score_at_optimum,
                                      standard_error(experiment, own, constant));
    }
    const int64_t best = phi_most_accurate(race, PHI_NO_WINNER),
                  second = phi_most_accurate(race, best);
    info->accuracy_winner = PHI_NO_WINNER;
    info->accuracy_difference = info->accuracy_standard_error = NAN;
    if (second == PHI_NO_WINNER) return PHI_OK;
    info->accuracy_difference =
        race->runs[second].score_at_optimum - race->runs[best].score_at_optimum;
    info->accuracy_standard_error =
        standard_error(experiment, surrogates[best / PHI_RUNS_PER_LOSS].influences,
                       surrogates[second / PHI_RUNS_PER_LOSS].influences);
    if (exceeds(info->accuracy_difference, info->accuracy_standard_error))
        info->accuracy_winner = best;
    return PHI_OK;
}

/* Keeping the CPU's results, and comparing the device's with them. */
#include "check/trial.h"

static phi_array download(phi_trial *trial, phi_array array)
{
    const bool integers = array.type == PHI_I64;
    const phi_array cells = phi_trial_host(trial, PHI_F64, array.rows, array.columns);
    const phi_array copy =
        integers ? phi_trial_host(trial, PHI_I64, array.rows, array.columns) : cells;
    TRIAL_RUN(trial, copy, copy, array);
    if (trial->status != PHI_OK || !integers) return cells;
    for (int64_t i = 0; i < array.rows * array.columns; i++)
        ((double *)cells.values)[i] = (double)((const int64_t *)copy.values)[i];
    return cells;
}

static double difference_from(const phi_reference *reference, const double *cells, int64_t count)
{
    if (!reference || reference->count != count) return INFINITY;
    double max_magnitude = 0, max_difference = 0;
    for (int64_t i = 0; i < count; i++) {
        const double difference = fabs(cells[i] - reference->cells[i]);
        if (!isfinite(difference)) return INFINITY;
        max_difference = fmax(max_difference, difference);
        max_magnitude = fmax(max_magnitude, fabs(reference->cells[i]));
    }
    return max_difference == 0 ? 0 : max_difference / max_magnitude;
}

static double relative_to_bound(double difference, double bound)
{
    return difference == 0 ? 0 : difference / bound;
}

static void compare(phi_trial *trial, const double *cells, int64_t count, double bound)
{
    phi_check_result *result = trial->result;
    const double difference = difference_from(*trial->next_reference, cells, count);
    if (!(difference <= bound)) result->outcome = PHI_CHECK_DIFFERENT;
    if (!result->input || relative_to_bound(difference, bound) >
                              relative_to_bound(result->difference, result->bound)) {
        result->difference = difference;
        result->bound = bound;
        result->input = trial->input;
    }
}

static phi_status keep(phi_trial *trial, const double *cells, int64_t count)
{
    PHI_TRY(PHI_ARENA_NEW(trial->arena, 1, trial->next_reference));
    (*trial->next_reference)->count = count;
    return PHI_ARENA_COPY(trial->arena, cells, count, &(*trial->next_reference)->cells);
}

void phi_trial_show_numbers(phi_trial *trial, const double *numbers, int64_t count, double bound)
{
    if (trial->status != PHI_OK) return;
    if (trial->result)
        compare(trial, numbers, count, bound);
    else
        trial->status = keep(trial, numbers, count);
    if (*trial->next_reference) trial->next_reference = &(*trial->next_reference)->next;
}

void phi_trial_show(phi_trial *trial, phi_array array, double bound)
{
    phi_trial_show_numbers(trial, download(trial, array).values, array.rows * array.columns, bound);
}

void phi_trial_show_lower(phi_trial *trial, phi_array array, double bound)
{
    double *cells = download(trial, array).values;
    if (trial->status != PHI_OK) return;
    for (int64_t j = 0; j < array.columns; j++)
        for (int64_t i = 0; i < phi_min(j, array.rows); i++) cells[i + j * array.rows] = 0;
    phi_trial_show_numbers(trial, cells, array.rows * array.columns, bound);
}

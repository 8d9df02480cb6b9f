#include "solvers/machine/selection.h"

#include "core/scalar_math.h"
#include "solvers/kernel/points.h"

#include <float.h>

phi_status phi_selection_new(phi_context *context, int64_t capacity, phi_selection *selection)
{
    PHI_TRY(PHI_NEW_HOST(context, capacity, &selection->applicants));
    return PHI_NEW_HOST(context, capacity, &selection->places);
}

/* For the logistic and exponential losses: the root of the row's slack, in the direction that
 * would take it up. */
static phi_slopes entropy_slopes(const phi_subproblem *rows, int64_t i)
{
    const double y = rows->targets[i], f = rows->scores[i], dual = rows->duals[i];
    const row_terms terms = loss_terms(&rows->loss, y, f, 0);
    const double slack = terms.value - dual_bound(&rows->loss, y, f, dual);
    const double size = sqrt(rows->costs[i] * real_max(slack, 0));
    return terms.dual > dual ? (phi_slopes){size, -size} : (phi_slopes){-size, size};
}

/* Move the `wanted` highest priorities to the front. */
static void put_first(phi_applicant *items, int64_t count, int64_t wanted)
{
    int64_t low = 0, high = count - 1;
    while (low < wanted && wanted <= high) {
        const double pivot = items[low + (high - low) / 2].priority;
        int64_t i = low, j = high;
        while (i <= j) {
            while (items[i].priority > pivot) i++;
            while (items[j].priority < pivot) j--;
            if (i > j) break;
            const phi_applicant held = items[i];
            items[i++] = items[j];
            items[j--] = held;
        }
        if (wanted <= j)
            high = j;
        else
            low = i;
    }
}

static void admit(phi_applicant *applicants, int64_t count, int64_t wanted,
                  phi_selection *selection)
{
    put_first(applicants, count, wanted);
    for (int64_t i = 0; i < wanted; i++)
        selection->places[selection->count++] = applicants[i].place;
}

/* The steepest rows are neighbours, and would make a block that spans little; so rows are drawn in
 * proportion to the root of their slope. After them come those that are nearest to having one. */
static double priority_of(double slope, phi_random *random)
{
    const double chance = 1 - phi_random_uniform(random);
    return slope > 0 ? sqrt(slope) / chance : slope - DBL_MIN * chance;
}

static int64_t count_free(const phi_subproblem *rows)
{
    if (!phi_is_quadratic(&rows->loss)) return rows->count; /* or they soon will be */
    int64_t count = 0;
    for (int64_t i = 0; i < rows->count; i++) count += phi_is_free(rows, i);
    return count;
}

int64_t phi_ideal_block(const phi_subproblem *rows)
{
    const int64_t free_count = count_free(rows);
    return phi_min(rows->count, free_count + phi_max(PHI_USUAL_BLOCK, free_count / 2));
}

void phi_select_block(const phi_subproblem *rows, int64_t size, phi_selection *selection)
{
    const bool holds_free = count_free(rows) <= size - size / 8;

    /* Rows that would rise stand at the front, and those that would fall at the back. */
    int64_t rising = 0, falling = 0;
    selection->count = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        if (size == rows->count || (holds_free && phi_is_free(rows, i))) {
            selection->places[selection->count++] = i;
            continue;
        }
        const phi_slopes slopes =
            phi_is_quadratic(&rows->loss) ? phi_dual_slopes(rows, i) : entropy_slopes(rows, i);
        const bool rises = slopes.rising > slopes.falling;
        selection->applicants[rises ? rising++ : rows->count - ++falling] = (phi_applicant){
            priority_of(rises ? slopes.rising : slopes.falling, &selection->random), i};
    }
    /* With an intercept, one variable can rise only as another falls. */
    const int64_t room = size - selection->count;
    const int64_t risers = phi_min(rising, phi_max(room / 2, room - falling));
    admit(selection->applicants, rising, risers, selection);
    admit(selection->applicants + rows->count - falling, falling, room - risers, selection);
    phi_sort_numbers(selection->places, selection->count);
}

void phi_select_wakeful(const phi_subproblem *rows, phi_selection *selection)
{
    const double depth = phi_subproblem_violation(rows);
    selection->count = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        const phi_slopes slopes = phi_dual_slopes(rows, i);
        if (real_max(slopes.rising, slopes.falling) >= -depth)
            selection->places[selection->count++] = i;
    }
}

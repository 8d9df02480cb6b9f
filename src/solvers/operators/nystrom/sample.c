/* Drawing rows, in memory that does not grow with the data. */
#include "core/random.h"
#include "solvers/operators/nystrom/landmarks.h"

enum { LANDMARK_STREAM = 0x6c616e64 };

phi_status phi_block_weights(const phi_sweep *sweep, double *weights)
{
    phi_context *context = sweep->data->context;
    const phi_rows *rows = &sweep->rows;
    if (sweep->weights)
        return phi_download(context, weights,
                            phi_vector(context, sweep->weights + rows->first, rows->count));
    for (int64_t i = 0; i < rows->count; i++) weights[i] = 1;
    return PHI_OK;
}

/* Selection sampling: each place is taken with the chance that leaves the rest a fair share. */
static void draw_places(uint64_t seed, int64_t total, int64_t count, int64_t *places)
{
    phi_random random = phi_random_of(seed, LANDMARK_STREAM);
    for (int64_t place = 0, drawn = 0; drawn < count; place++)
        if (phi_random_below(&random, total - place) < count - drawn) places[drawn++] = place;
}

typedef struct row_finder {
    const int64_t *places; /* ascending, among the rows of all ranks that carry weight */
    int64_t count;
    double *numbers; /* of the rows in those places, where this rank has them; else 0 */
    double *weights; /* room for a block's */
} row_finder;

/* Walk this rank's rows; the first that carries weight is in `*place`, which counts them. */
static phi_status find_rows(const phi_problem *problem, const row_finder *finder, int64_t *place)
{
    int64_t next = 0;
    while (next < finder->count && finder->places[next] < *place) next++;
    phi_sweep sweep = phi_problem_sweep(problem);
    sweep.max_rows = phi_weights_at_once(problem);
    while (phi_sweep_next(&sweep)) {
        PHI_TRY(phi_block_weights(&sweep, finder->weights));
        for (int64_t i = 0; i < sweep.rows.count; i++) {
            if (finder->weights[i] == 0) continue;
            if (next < finder->count && finder->places[next] == *place)
                finder->numbers[next++] = (double)(problem->data->first_row + sweep.position + i);
            ++*place;
        }
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

phi_status phi_draw_rows(const phi_problem *problem, int64_t count, int64_t *numbers)
{
    phi_context *context = problem->context;
    const int64_t weighted = problem->moments.weighted_rows;
    draw_places(problem->options.seed, weighted, count, numbers);
    if (weighted == problem->data->total_rows) return PHI_OK;

    row_finder finder = {.places = numbers};
    int64_t own = 0, place = 0, total = 0;
    PHI_TRY(PHI_NEW_HOST(context, count, &finder.numbers));
    PHI_TRY(PHI_NEW_HOST(context, phi_weights_at_once(problem), &finder.weights));
    PHI_TRY(find_rows(problem, &finder, &own));
    PHI_TRY(phi_count_ranks(context, own, &place, &total));
    if (total != weighted)
        return phi_fail(PHI_ERROR_DATA, "the streamed weights changed between passes");
    finder.count = count;
    PHI_TRY(find_rows(problem, &finder, &place));
    PHI_TRY(phi_reduce_host(context, finder.numbers, count, PHI_REDUCE_SUM));
    for (int64_t i = 0; i < count; i++) numbers[i] = (int64_t)finder.numbers[i];
    return PHI_OK;
}

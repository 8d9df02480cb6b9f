/* For SMO on a kernel machine's dual: its summary statistics, and the choice of a working set. */
#include "core/scalar_dual.h"
#include "host/host.h"

phi_status phi_host_dual_survey(phi_backend *backend, const phi_dual_problem *problem,
                                double *slopes, phi_dual_survey *survey)
{
    const phi_dual_problem rows = *problem;
    const phi_row_function function = phi_dual_function(&rows);
    phi_dual_sums sums;
    PHI_TRY(backend->ops->dual_sums(backend, &function, rows.count, rows.scores, rows.duals, 1, 1,
                                    NULL, &sums));
    phi_dual_survey found = {.slack = sums.slack};
    for (int64_t i = 0; i < rows.count; i++) {
        const double slope = survey_row(&rows, i, &found);
        if (slopes) slopes[i] = slope;
    }
    *survey = found;
    return PHI_OK;
}

/* Radix selection: find each group's threshold key, one digit in each pass. */
static void find_cuts(const uint32_t *keys, int64_t count, int64_t size, key_cut *cuts)
{
    for (int shift = PRIORITY_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint32_t counts[GROUPS * DIGIT_VALUES] = {0};
        for (int64_t i = 0; i < count; i++) {
            const int bin = bin_of(keys[i], cuts, shift);
            if (bin >= 0) counts[bin]++;
        }
        if (shift == PRIORITY_BITS - DIGIT_BITS)
            open_cuts(rows_in_group(counts, GROUP_FALLING), rows_in_group(counts, GROUP_RISING),
                      rows_in_group(counts, GROUP_HELD), size, cuts);
        for (int64_t group = 0; group < GROUPS; group++)
            cuts[group] = narrowed(cuts[group], counts + group * DIGIT_VALUES, shift);
    }
}

phi_status phi_host_working_set(phi_backend *backend, const phi_dual_problem *problem, int64_t size,
                                bool hold_free, uint64_t seed, void *workspace, int64_t *list)
{
    (void)backend;
    const phi_dual_problem rows = *problem;
    uint32_t *keys = workspace;
    key_cut cuts[GROUPS] = {{0}};
    for (int64_t i = 0; i < rows.count; i++) keys[i] = key_of(&rows, i, hold_free, seed);
    find_cuts(keys, rows.count, size, cuts);
    for (int64_t i = 0; i < rows.count; i++) {
        key_cut *cut = &cuts[keys[i] >> PRIORITY_BITS];
        if (keys[i] > cut->key || (keys[i] == cut->key && cut->wanted-- > 0)) *list++ = i;
    }
    return PHI_OK;
}

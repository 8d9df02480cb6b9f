/* Checks of memory, copies, and the operations that go cell by cell. */
#include "check/checks.h"

/* Several thread blocks, and no multiple of a warp or a vector. */
enum { ROWS = 301, COLUMNS = 7 };

static void check_copy(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array drawn = phi_trial_draw(trial, ROWS, COLUMNS, -1, 1);
        const phi_array placed = phi_trial_place(trial, type, drawn);
        const phi_array across = phi_trial_array(trial, PHI_F64, COLUMNS + 2, ROWS);
        TRIAL_RUN(trial, copy, phi_transposed(phi_row_range(across, 1, COLUMNS)), placed);
        phi_trial_show(trial, across, 0);
    }
}

/* Both slots, and the first again. The CPU has only `copy`. */
static void check_stage(phi_trial *trial)
{
    const phi_array slots = phi_trial_array(trial, PHI_F64, ROWS, 2);
    const phi_array sum = phi_trial_array(trial, PHI_F64, ROWS, 1);
    for (int turn = 0; turn < 3; turn++) {
        const phi_array from = phi_trial_draw(trial, ROWS, 1, -1, 1),
                        to = phi_column(slots, turn % 2);
        if (trial->context->backend.ops->stage)
            TRIAL_RUN(trial, stage, turn % 2, to, from);
        else
            TRIAL_RUN(trial, copy, to, from);
        TRIAL_RUN(trial, combine, sum, 1, sum, 1, to);
    }
    phi_trial_show(trial, sum, phi_trial_bound(PHI_F64));
}

static void check_touch(phi_trial *trial)
{
    const phi_array block = phi_trial_array(trial, PHI_F64, ROWS, COLUMNS);
    TRIAL_RUN(trial, touch, block.values, (int64_t)sizeof(double) * ROWS * COLUMNS);
    TRIAL_TRY(trial, trial->context->backend.ops->fence(&trial->context->backend));
    phi_trial_show(trial, block, 0);
}

static void check_check_pointer(phi_trial *trial)
{
    const phi_array host = phi_trial_draw(trial, 1, 1, -1, 1);
    const phi_array own = phi_trial_place(trial, PHI_F64, host);
    TRIAL_RUN(trial, check_pointer, host.values, host.memory, "a host array");
    TRIAL_RUN(trial, check_pointer, own.values, own.memory, "the device's own array");
    phi_trial_show(trial, own, 0);
}

static void check_fill(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array a = phi_trial_array(trial, type, ROWS, COLUMNS);
        TRIAL_RUN(trial, fill, phi_block(a, 1, 1, ROWS - 2, COLUMNS - 2), 0.75);
        TRIAL_RUN(trial, fill, phi_diagonal(a), -2);
        phi_trial_show(trial, a, 0);
    }
}

static void check_combine(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array a = phi_trial_array(trial, type, ROWS, COLUMNS);
        const phi_array b = phi_transposed(phi_trial_array(trial, PHI_F64, COLUMNS, ROWS));
        TRIAL_RUN(trial, combine, a, 0.3, a, -1.7, b);
        TRIAL_RUN(trial, combine, a, 1.1, a, 0.2, phi_no_array());
        phi_trial_show(trial, a, phi_trial_bound(type));
    }
}

static void check_map(phi_trial *trial)
{
    const phi_array a = phi_trial_between(trial, ROWS, COLUMNS, -1, 2);
    const phi_array b = phi_trial_between(trial, ROWS, COLUMNS, 0.5, 1);
    TRIAL_RUN(trial, copy, phi_column(b, 0), phi_column(a, 0));
    for (phi_map kind = PHI_MAP_PRODUCT; kind <= PHI_MAP_ROOT; kind++) {
        const phi_array out = phi_trial_array(trial, PHI_F64, ROWS, COLUMNS);
        TRIAL_RUN(trial, map, kind, out, a, b);
        phi_trial_show(trial, out, phi_trial_bound(PHI_F64));
    }
}

static void check_dots(phi_trial *trial)
{
    enum { LONG = 2500, FEW = 3 };
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array a = phi_trial_array(trial, type, LONG, FEW);
        const phi_array out = phi_trial_array(trial, PHI_F64, 2, FEW);
        TRIAL_RUN(trial, dots, phi_row_range(out, 0, 1), a,
                  phi_trial_array(trial, type, LONG, FEW));
        TRIAL_RUN(trial, dots, phi_row_range(out, 1, 1), a, phi_no_array());
        phi_trial_show(trial, out, phi_trial_bound(PHI_F64));
    }
}

static void check_fill_upper(phi_trial *trial)
{
    enum { ORDER = 45 };
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array a = phi_trial_array(trial, type, ORDER, ORDER);
        TRIAL_RUN(trial, fill_upper, a, true);
        phi_trial_show(trial, a, 0);
        TRIAL_RUN(trial, fill_upper, a, false);
        phi_trial_show(trial, a, 0);
    }
}

static void check_select(phi_trial *trial)
{
    enum { LONG = 2500 };
    const phi_array list = phi_trial_place(trial, PHI_I64, phi_trial_host(trial, PHI_I64, LONG, 1));
    int64_t selected = 0;
    TRIAL_RUN(trial, select, phi_trial_weights(trial, LONG), LONG, list.values, &selected);
    phi_trial_show(trial, phi_row_range(list, 0, phi_max(0, phi_min(selected, LONG))), 0);
}

static void check_take(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array from = phi_trial_array(trial, type, ROWS, COLUMNS);
        const phi_array out = phi_trial_array(trial, type, ROWS / 2, COLUMNS);
        TRIAL_RUN(trial, take, out, from, phi_trial_list(trial, out.rows, ROWS));
        phi_trial_show(trial, out, 0);
    }
}

static void check_scatter(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array from = phi_trial_array(trial, type, ROWS / 2, COLUMNS);
        const phi_array out = phi_trial_array(trial, type, ROWS, COLUMNS);
        TRIAL_RUN(trial, scatter, out, from, phi_trial_list(trial, from.rows, ROWS));
        phi_trial_show(trial, out, 0);
    }
}

const phi_check phi_array_checks[] = {PHI_CHECK_OF(copy),
                                      PHI_CHECK_OF(stage),
                                      PHI_CHECK_OF(touch),
                                      PHI_CHECK_OF(check_pointer),
                                      PHI_CHECK_OF(fill),
                                      PHI_CHECK_OF(combine),
                                      PHI_CHECK_OF(map),
                                      PHI_CHECK_OF(dots),
                                      PHI_CHECK_OF(fill_upper),
                                      PHI_CHECK_OF(select),
                                      PHI_CHECK_OF(take),
                                      PHI_CHECK_OF(scatter),
                                      {0}};

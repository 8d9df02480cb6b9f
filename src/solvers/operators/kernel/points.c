#include "solvers/operators/kernel/points.h"

#include <stdlib.h>

phi_status phi_points_new(phi_arena *arena, const phi_rows *source, int64_t capacity,
                          phi_points *points)
{
    *points = (phi_points){.rows = phi_some_rows(*source, 0, 0)};
    PHI_TRY(PHI_ARENA_NEW(arena, capacity, &points->places));
    PHI_TRY(PHI_ARENA_NEW(arena, capacity, &points->numbers));
    PHI_TRY(phi_arena_array(arena, PHI_I64, capacity, 1, &points->list));
    return phi_arena_array(arena, PHI_I64, capacity, 1, &points->columns);
}

phi_status phi_upload_numbers(phi_context *context, phi_array to, const int64_t *from,
                              int64_t count)
{
    PHI_RUN(context, copy, phi_row_range(to, 0, count),
            phi_array_of(PHI_MEMORY_HOST, PHI_I64, from, count, 1));
    return PHI_OK;
}

phi_status phi_points_commit(phi_context *context, phi_points *points, int64_t count)
{
    int64_t in_order = 0;
    while (in_order < count && points->places[in_order] == in_order) in_order++;
    points->numbered_in_order = true;
    for (int64_t i = 0; i < count; i++) points->numbered_in_order &= points->numbers[i] == i;
    points->rows.first = 0;
    points->rows.count = count;
    points->rows.list = in_order == count ? NULL : points->list.values;
    if (points->rows.list)
        PHI_TRY(phi_upload_numbers(context, points->list, points->places, count));
    return phi_upload_numbers(context, points->columns, points->numbers, count);
}

phi_status phi_points_pick(phi_context *context, const phi_points *from, const int64_t *positions,
                           int64_t count, phi_points *to)
{
    for (int64_t i = 0; i < count; i++) {
        to->places[i] = from->places[positions[i]];
        to->numbers[i] = from->numbers[positions[i]];
    }
    return phi_points_commit(context, to, count);
}

phi_points phi_some_points(const phi_points *points, int64_t first, int64_t count)
{
    return (phi_points){.rows = phi_some_rows(points->rows, first, count),
                        .places = points->places + first,
                        .numbers = points->numbers + first,
                        .list = phi_row_range(points->list, first, count),
                        .columns = phi_row_range(points->columns, first, count),
                        .numbered_in_order = points->numbered_in_order && first == 0};
}

void phi_free_streaming_room(const phi_problem *problem)
{
    phi_data *data = problem->data;
    for (int slot = 0; slot < 2 && !data->resident; slot++)
        phi_batch_store_free(&problem->context->backend, &data->stores[slot]);
}

phi_status phi_points_copy(const phi_problem *problem, const int64_t *numbers, int64_t count,
                           phi_arena *arena, phi_points *points)
{
    phi_matrix copy;
    phi_rows rows;
    PHI_TRY(phi_data_copy_rows(problem->data, numbers, count, arena, &copy));
    phi_free_streaming_room(problem);
    PHI_TRY(phi_place_rows(problem->context, &copy, arena, &rows));
    rows.shift = problem->shift;
    rows.scale = problem->scale;
    PHI_TRY(phi_points_new(arena, &rows, count, points));
    for (int64_t i = 0; i < count; i++) {
        points->places[i] = i;
        points->numbers[i] = numbers[i];
    }
    return phi_points_commit(problem->context, points, count);
}

phi_status phi_set_support(const phi_problem *problem, const int64_t *numbers, int64_t count,
                           phi_model *model)
{
    PHI_TRY(phi_model_add_terms(model, count));
    PHI_TRY(PHI_ARENA_COPY(&model->arena, numbers, count, &model->support_indices));
    if (!phi_model_has_support(model) || problem->indices_only) return PHI_OK;
    return phi_data_copy_rows(problem->data, numbers, count, &model->arena, &model->support);
}

static int ascending(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t phi_find_number(const int64_t *numbers, int64_t count, int64_t number)
{
    if (count == 0) return -1;
    const int64_t *found = bsearch(&number, numbers, (size_t)count, sizeof number, ascending);
    return found ? found - numbers : -1;
}

void phi_sort_numbers(int64_t *numbers, int64_t count)
{
    qsort(numbers, (size_t)count, sizeof *numbers, ascending);
}

void phi_warm_coefficients(const phi_model *start, int64_t output, const phi_points *points,
                           double *coefficients)
{
    const double *known = start->coefficients + output * (start->terms + 1);
    for (int64_t i = 0; i < points->rows.count; i++) {
        const int64_t term =
            phi_find_number(start->support_indices, start->terms, points->numbers[i]);
        coefficients[i] = term < 0 ? 0 : known[term];
    }
}

phi_status phi_select_rows(phi_context *context, const phi_rows *range, const double *values,
                           phi_array list, phi_rows *chosen)
{
    *chosen = (phi_rows){
        .x = range->x, .list = list.values, .shift = range->shift, .scale = range->scale};
    phi_matrix *x = &chosen->x;
    chosen->cells = (int64_t)phi_shape_cells(phi_rows_shape(range));
    if (x->layout == PHI_CSR)
        x->row_starts = (const char *)x->row_starts + range->first * phi_type_bytes(x->index_type);
    else
        x->values = phi_row_range(phi_matrix_array(x), range->first, range->count).values;
    x->rows = range->count;
    PHI_RUN(context, select, values, range->count, list.values, &chosen->count);
    return PHI_OK;
}

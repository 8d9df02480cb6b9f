/* Chosen rows out to the host, for a model's support, and back into a backend. */
#include "core/data.h"
#include "core/views.h"

/* Rows travel between ranks as sums of doubles in which all but the owner give 0. */
typedef struct row_copier {
    phi_data *data;
    const int64_t *numbers;
    int64_t count;
    double *starts; /* count + 1: where each row's cells go */
    double *values, *indices;
    void *own_indices; /* room for a row's, in the data's index type */
} row_copier;

typedef phi_status row_visitor(row_copier *copier, const phi_matrix *x, int64_t row, int64_t place);

static phi_status visit_rows(row_copier *copier, row_visitor *visit)
{
    const phi_data *data = copier->data;
    int64_t place = 0;
    while (place < copier->count && copier->numbers[place] < data->first_row) place++;
    phi_sweep sweep = phi_sweep_of(copier->data);
    while (place < copier->count && phi_sweep_next(&sweep)) {
        /* Rows that are still on the host are read there. */
        const phi_matrix *x = data->resident ? &sweep.rows.x : &sweep.source.x;
        const int64_t origin = data->first_row + (data->resident ? 0 : sweep.source_origin);
        for (; place < copier->count && copier->numbers[place] < origin + x->rows; place++)
            PHI_TRY(visit(copier, x, copier->numbers[place] - origin, place));
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status read_items(phi_context *context, phi_memory memory, phi_type type,
                             const void *items, int64_t first, phi_array to)
{
    const phi_array all = phi_array_of(memory, type, items, first + to.rows, 1);
    PHI_RUN(context, copy, to, phi_row_range(all, first, to.rows));
    return PHI_OK;
}

static phi_status row_extent(phi_context *context, const phi_matrix *x, int64_t row, int64_t *first,
                             int64_t *length)
{
    int64_t ends[2] = {0, 0};
    PHI_TRY(read_items(context, x->memory, x->index_type, x->row_starts, row,
                       phi_array_of(PHI_MEMORY_HOST, x->index_type, ends, 2, 1)));
    *first = phi_index_at(ends, x->index_type, 0);
    *length = phi_index_at(ends, x->index_type, 1) - *first;
    return PHI_OK;
}

static phi_status measure_row(row_copier *copier, const phi_matrix *x, int64_t row, int64_t place)
{
    int64_t first = 0, length = 0;
    PHI_TRY(row_extent(copier->data->context, x, row, &first, &length));
    copier->starts[place + 1] = (double)length;
    return PHI_OK;
}

static phi_status copy_sparse_row(row_copier *copier, const phi_matrix *x, int64_t row,
                                  int64_t place)
{
    phi_context *context = copier->data->context;
    const int64_t start = (int64_t)copier->starts[place];
    int64_t first = 0, length = 0;
    PHI_TRY(row_extent(context, x, row, &first, &length));
    if (start + length != (int64_t)copier->starts[place + 1])
        return phi_fail(PHI_ERROR_DATA, "the streamed rows changed between passes");
    PHI_TRY(read_items(context, x->memory, x->type, x->values, first,
                       phi_host_array(copier->values + start, length, 1)));
    PHI_TRY(
        read_items(context, x->memory, x->index_type, x->column_indices, first,
                   phi_array_of(PHI_MEMORY_HOST, x->index_type, copier->own_indices, length, 1)));
    for (int64_t i = 0; i < length; i++)
        copier->indices[start + i] = (double)phi_index_at(copier->own_indices, x->index_type, i);
    return PHI_OK;
}

static phi_status copy_dense_row(row_copier *copier, const phi_matrix *x, int64_t row,
                                 int64_t place)
{
    return phi_download(copier->data->context, copier->values + place * x->columns,
                        phi_row_range(phi_matrix_array(x), row, 1));
}

static phi_status keep_as(phi_arena *arena, const double *values, int64_t count, phi_type type,
                          const void **kept)
{
    void *items = NULL;
    PHI_TRY(phi_arena_host(arena, count, (size_t)phi_type_bytes(type), &items));
    for (int64_t i = 0; i < count; i++) {
        if (type == PHI_F64)
            ((double *)items)[i] = values[i];
        else if (type == PHI_F32)
            ((float *)items)[i] = (float)values[i];
        else
            phi_set_index(items, type, i, (int64_t)values[i]);
    }
    *kept = items;
    return PHI_OK;
}

static phi_status copy_sparse(row_copier *copier, phi_arena *work, phi_arena *arena,
                              phi_matrix *copy)
{
    phi_context *context = copier->data->context;
    PHI_TRY(PHI_ARENA_NEW(work, copier->count + 1, &copier->starts));
    PHI_TRY(visit_rows(copier, measure_row));
    PHI_TRY(phi_reduce_host(context, copier->starts, copier->count + 1, PHI_REDUCE_SUM));
    for (int64_t i = 0; i < copier->count; i++) copier->starts[i + 1] += copier->starts[i];
    const int64_t cells = (int64_t)copier->starts[copier->count];
    PHI_TRY(PHI_ARENA_NEW(work, 2 * cells, &copier->values));
    copier->indices = copier->values + cells;
    PHI_TRY(
        phi_arena_host(work, phi_min(cells, copy->columns), sizeof(int64_t), &copier->own_indices));
    PHI_TRY(visit_rows(copier, copy_sparse_row));
    PHI_TRY(phi_reduce_host(context, copier->values, 2 * cells, PHI_REDUCE_SUM));
    copy->layout = PHI_CSR;
    copy->index_type = phi_max(cells, copy->columns) > INT32_MAX ? PHI_I64 : PHI_I32;
    PHI_TRY(keep_as(arena, copier->starts, copier->count + 1, copy->index_type, &copy->row_starts));
    PHI_TRY(keep_as(arena, copier->indices, cells, copy->index_type, &copy->column_indices));
    return keep_as(arena, copier->values, cells, copy->type, &copy->values);
}

static phi_status copy_dense(row_copier *copier, phi_arena *work, phi_arena *arena,
                             phi_matrix *copy)
{
    const int64_t cells = copier->count * copy->columns;
    PHI_TRY(PHI_ARENA_NEW(work, cells, &copier->values));
    PHI_TRY(visit_rows(copier, copy_dense_row));
    PHI_TRY(phi_reduce_host(copier->data->context, copier->values, cells, PHI_REDUCE_SUM));
    copy->stride = copy->columns;
    return keep_as(arena, copier->values, cells, copy->type, &copy->values);
}

phi_status phi_data_copy_rows(phi_data *data, const int64_t *numbers, int64_t count,
                              phi_arena *arena, phi_matrix *copy)
{
    row_copier copier = {.data = data, .numbers = numbers, .count = count};
    phi_arena work = {NULL, NULL};
    *copy = phi_dense(data->type, NULL, count, data->columns);
    const phi_status status =
        (data->sparse ? copy_sparse : copy_dense)(&copier, &work, arena, copy);
    phi_arena_rewind(&work, NULL);
    return status;
}

static phi_status place_items(phi_context *context, phi_arena *arena, phi_type type, int64_t count,
                              const void **items)
{
    phi_array placed;
    PHI_TRY(phi_arena_array(arena, type, count, 1, &placed));
    PHI_RUN(context, copy, placed, phi_array_of(PHI_MEMORY_HOST, type, *items, count, 1));
    *items = placed.values;
    return PHI_OK;
}

phi_status phi_place_rows(phi_context *context, const phi_matrix *x, phi_arena *arena,
                          phi_rows *rows)
{
    *rows = phi_all_rows(x);
    if (x->layout == PHI_CSR) rows->cells = phi_index_at(x->row_starts, x->index_type, x->rows);
    phi_matrix *placed = &rows->x;
    placed->memory = context->backend.traits.memory;
    if (placed->memory == x->memory) return PHI_OK;
    if (x->layout != PHI_CSR)
        return place_items(context, arena, x->type, x->rows * x->columns, &placed->values);
    PHI_TRY(place_items(context, arena, x->index_type, x->rows + 1, &placed->row_starts));
    PHI_TRY(place_items(context, arena, x->index_type, rows->cells, &placed->column_indices));
    return place_items(context, arena, x->type, rows->cells, &placed->values);
}

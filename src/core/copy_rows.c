/* Copying chosen rows to the host, as for a model's support rows, and from there into a backend. */
#include "core/data.h"
#include "core/views.h"

/* Rows are gathered over ranks by a sum of doubles, to which all ranks but a row's owner add 0. */
typedef struct row_copier {
    phi_data *data;
    const int64_t *numbers;
    int64_t count;
    double *starts;            /* count + 1: where each row's cells go */
    phi_array values, indices; /* CSR; for dense rows, `values` is their transpose */
    phi_arena *work;
    phi_reusable buffer; /* on a GPU, for a list of items and for those items */
} row_copier;

/* The chosen rows that lie in one block x: numbers[place] and the `count` - 1 that follow. */
typedef struct row_group {
    const phi_matrix *x;
    int64_t place, count;
    int64_t *rows;    /* of x */
    int64_t *lengths; /* one for each row */
} row_group;

typedef phi_status group_visitor(row_copier *copier, const row_group *group);

static phi_status visit_group(row_copier *copier, row_group group, int64_t origin,
                              group_visitor *visit)
{
    const phi_arena_block *mark = copier->work->newest;
    PHI_TRY(PHI_ARENA_NEW(copier->work, 2 * group.count, &group.rows));
    group.lengths = group.rows + group.count;
    for (int64_t i = 0; i < group.count; i++)
        group.rows[i] = copier->numbers[group.place + i] - origin;
    PHI_TRY(visit(copier, &group));
    phi_arena_rewind(copier->work, mark);
    return PHI_OK;
}

static phi_status visit_rows(row_copier *copier, group_visitor *visit)
{
    const phi_data *data = copier->data;
    int64_t place = 0;
    while (place < copier->count && copier->numbers[place] < data->first_row) place++;
    phi_sweep sweep = phi_sweep_of(copier->data);
    while (place < copier->count && phi_sweep_next(&sweep)) {
        /* Rows that are still on the host are read there. */
        row_group group = {.x = data->resident ? &sweep.rows.x : &sweep.source.x, .place = place};
        const int64_t origin = data->first_row + (data->resident ? 0 : sweep.source_origin);
        while (place < copier->count && copier->numbers[place] < origin + group.x->rows) place++;
        group.count = place - group.place;
        if (group.count > 0) PHI_TRY(visit_group(copier, group, origin, visit));
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

/* ---- Fetching: `to`, on the host, = these spans of the rows of `from`, one after another */

typedef struct spans {
    const int64_t *firsts, *lengths;
    int64_t count;
} spans;

/* One copy for each run of adjacent spans. */
static phi_status fetch_runs(phi_context *context, phi_array to, phi_array from, spans wanted)
{
    for (int64_t k = 0, done = 0; k < wanted.count;) {
        const int64_t first = wanted.firsts[k];
        int64_t length = 0;
        while (k < wanted.count && wanted.firsts[k] == first + length)
            length += wanted.lengths[k++];
        PHI_RUN(context, copy, phi_row_range(to, done, length), phi_row_range(from, first, length));
        done += length;
    }
    return PHI_OK;
}

/* Gather on the device, as many rows at a time as `buffer` has columns. */
static phi_status fetch_gathered(row_copier *copier, phi_array to, phi_array from, spans wanted,
                                 phi_array buffer)
{
    phi_context *context = copier->data->context;
    int64_t *list = NULL, *device_list = buffer.values, span = 0, within = 0;
    PHI_TRY(PHI_ARENA_NEW(copier->work, buffer.columns, &list));
    for (int64_t done = 0; done < to.rows; done += buffer.columns) {
        const int64_t count = phi_min(buffer.columns, to.rows - done);
        for (int64_t i = 0; i < count; i++) {
            for (; within == wanted.lengths[span]; span++) within = 0;
            list[i] = wanted.firsts[span] + within++;
        }
        const phi_array taken = phi_transposed(
            phi_array_of(from.memory, from.type, device_list + count, from.columns, count));
        PHI_RUN(context, copy, phi_array_of(from.memory, PHI_I64, device_list, count, 1),
                phi_array_of(PHI_MEMORY_HOST, PHI_I64, list, count, 1));
        PHI_RUN(context, take, taken, from, device_list);
        PHI_RUN(context, copy, phi_row_range(to, done, count), taken);
    }
    return PHI_OK;
}

/* Each copy from a device synchronises, so scattered rows are first gathered there, in at most half
 * of the free memory. */
static phi_status fetch(row_copier *copier, phi_array to, phi_array from, spans wanted)
{
    phi_context *context = copier->data->context;
    phi_backend *backend = &context->backend;
    const int64_t word = sizeof(int64_t), last = wanted.count - 1;
    const int64_t words = 1 + (from.columns * phi_type_bytes(from.type) + word - 1) / word;
    const int64_t bytes = phi_max(copier->buffer.bytes, phi_memory_left(backend) / 2);
    const int64_t rows = phi_min(to.rows, bytes / (words * word));
    const bool contiguous =
        wanted.firsts[last] + wanted.lengths[last] - wanted.firsts[0] == to.rows;
    if (from.memory == PHI_MEMORY_HOST || contiguous || rows < 2)
        return fetch_runs(context, to, from, wanted);
    phi_array buffer;
    PHI_TRY(phi_reuse(backend, &copier->buffer, PHI_I64, words, rows, &buffer));
    return fetch_gathered(copier, to, from, wanted, buffer);
}

static phi_array host_column(phi_type type, const void *items, int64_t count)
{
    return phi_array_of(PHI_MEMORY_HOST, type, items, count, 1);
}

/* The group's rows of an array, into the row-major `to`. */
static phi_status fetch_rows(row_copier *copier, const row_group *group, phi_type type, void *to,
                             phi_array from)
{
    for (int64_t i = 0; i < group->count; i++) group->lengths[i] = 1;
    const phi_array rows = phi_array_of(PHI_MEMORY_HOST, type, to, from.columns, group->count);
    return fetch(copier, phi_transposed(rows), from,
                 (spans){group->rows, group->lengths, group->count});
}

static phi_status copy_dense_rows(row_copier *copier, const row_group *group)
{
    const phi_array to = phi_column_range(copier->values, group->place, group->count);
    return fetch_rows(copier, group, to.type, to.values, phi_matrix_array(group->x));
}

/* For CSR: replace each of the group's row numbers by the offset of its first cell, and set its
 * length. */
static phi_status find_cells(row_copier *copier, const row_group *group)
{
    const phi_matrix *x = group->x;
    const phi_array extents = {(void *)x->row_starts, x->rows, 2, 1, 1, x->index_type, x->memory};
    int64_t *ends = NULL;
    PHI_TRY(PHI_ARENA_NEW(copier->work, 2 * group->count, &ends));
    PHI_TRY(fetch_rows(copier, group, x->index_type, ends, extents));
    for (int64_t i = 0; i < group->count; i++) {
        group->rows[i] = phi_index_at(ends, x->index_type, 2 * i);
        group->lengths[i] = phi_index_at(ends, x->index_type, 2 * i + 1) - group->rows[i];
    }
    return PHI_OK;
}

static phi_status measure_rows(row_copier *copier, const row_group *group)
{
    PHI_TRY(find_cells(copier, group));
    for (int64_t i = 0; i < group->count; i++)
        copier->starts[group->place + i + 1] = (double)group->lengths[i];
    return PHI_OK;
}

static phi_status copy_sparse_rows(row_copier *copier, const row_group *group)
{
    const phi_matrix *x = group->x;
    const double *starts = copier->starts + group->place;
    PHI_TRY(find_cells(copier, group));
    for (int64_t i = 0; i < group->count; i++)
        if ((double)group->lengths[i] != starts[i + 1] - starts[i])
            return phi_fail(PHI_ERROR_DATA, "the streamed rows changed between passes");
    const spans cells = {group->rows, group->lengths, group->count};
    const int64_t start = (int64_t)starts[0], count = (int64_t)starts[group->count] - start;
    const int64_t end = group->rows[group->count - 1] + group->lengths[group->count - 1];
    PHI_TRY(fetch(copier, phi_row_range(copier->values, start, count),
                  phi_array_of(x->memory, x->type, x->values, end, 1), cells));
    const phi_array to = phi_row_range(copier->indices, start, count);
    void *indices = to.values;
    if (to.type != x->index_type)
        PHI_TRY(
            phi_arena_host(copier->work, count, (size_t)phi_type_bytes(x->index_type), &indices));
    PHI_TRY(fetch(copier, host_column(x->index_type, indices, count),
                  phi_array_of(x->memory, x->index_type, x->column_indices, end, 1), cells));
    for (int64_t i = 0; indices != to.values && i < count; i++) {
        const int64_t index = phi_index_at(indices, x->index_type, i);
        if (to.type == PHI_F64)
            ((double *)to.values)[i] = (double)index;
        else
            phi_set_index(to.values, to.type, i, index);
    }
    return PHI_OK;
}

/* ---- Sharing and keeping */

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

/* A buffer to fetch items into. It is in `arena` itself, unless the items must be widened to
 * doubles for the sum over ranks. */
static phi_status new_buffer(row_copier *copier, phi_arena *arena, phi_type type, int64_t count,
                             phi_array *buffer)
{
    const bool widened = copier->data->context->group.ranks > 1 && type != PHI_F64;
    *buffer = host_column(widened ? PHI_F64 : type, NULL, count);
    return phi_arena_host(widened ? copier->work : arena, count,
                          (size_t)phi_type_bytes(buffer->type), &buffer->values);
}

static phi_status share_and_keep(row_copier *copier, phi_arena *arena, phi_array buffer,
                                 phi_type type, const void **kept)
{
    const int64_t count = buffer.rows * buffer.columns;
    if (buffer.type == PHI_F64)
        PHI_TRY(phi_reduce_host(copier->data->context, buffer.values, count, PHI_REDUCE_SUM));
    *kept = buffer.values;
    return buffer.type == type ? PHI_OK : keep_as(arena, buffer.values, count, type, kept);
}

static phi_status copy_sparse(row_copier *copier, phi_arena *arena, phi_matrix *copy)
{
    phi_context *context = copier->data->context;
    PHI_TRY(PHI_ARENA_NEW(copier->work, copier->count + 1, &copier->starts));
    PHI_TRY(visit_rows(copier, measure_rows));
    PHI_TRY(phi_reduce_host(context, copier->starts, copier->count + 1, PHI_REDUCE_SUM));
    for (int64_t i = 0; i < copier->count; i++) copier->starts[i + 1] += copier->starts[i];
    const int64_t cells = (int64_t)copier->starts[copier->count];
    copy->layout = PHI_CSR;
    copy->index_type = phi_max(cells, copy->columns) > INT32_MAX ? PHI_I64 : PHI_I32;
    PHI_TRY(new_buffer(copier, arena, copy->type, cells, &copier->values));
    PHI_TRY(new_buffer(copier, arena, copy->index_type, cells, &copier->indices));
    PHI_TRY(visit_rows(copier, copy_sparse_rows));
    PHI_TRY(share_and_keep(copier, arena, copier->values, copy->type, &copy->values));
    PHI_TRY(
        share_and_keep(copier, arena, copier->indices, copy->index_type, &copy->column_indices));
    return keep_as(arena, copier->starts, copier->count + 1, copy->index_type, &copy->row_starts);
}

static phi_status copy_dense(row_copier *copier, phi_arena *arena, phi_matrix *copy)
{
    phi_array buffer;
    PHI_TRY(new_buffer(copier, arena, copy->type, copier->count * copy->columns, &buffer));
    copier->values =
        phi_array_of(PHI_MEMORY_HOST, buffer.type, buffer.values, copy->columns, copier->count);
    PHI_TRY(visit_rows(copier, copy_dense_rows));
    copy->stride = copy->columns;
    return share_and_keep(copier, arena, buffer, copy->type, &copy->values);
}

phi_status phi_data_copy_rows(phi_data *data, const int64_t *numbers, int64_t count,
                              phi_arena *arena, phi_matrix *copy)
{
    phi_arena work = {.backend = &data->context->backend};
    row_copier copier = {.data = data, .numbers = numbers, .count = count, .work = &work};
    *copy = phi_dense(data->type, NULL, count, data->columns);
    const phi_status status = (data->sparse ? copy_sparse : copy_dense)(&copier, arena, copy);
    phi_reusable_free(&data->context->backend, &copier.buffer);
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

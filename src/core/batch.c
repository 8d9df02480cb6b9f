#include "core/batch.h"

#include "core/error.h"
#include "core/views.h"

#include <math.h>

/* Large enough to hide the latency of a transfer. Two blocks are also kept within the scratch
 * limit. */
enum { LARGEST_BLOCK_BYTES = 128 << 20 };

/* What a CSR cell or row may take in a backend's index. */
enum { INDEX_BYTES = 16 };

static phi_status refuse_fault(phi_fault fault, const char *name)
{
    static const char *const causes[] = {[PHI_FAULT_INDEX] = "a column index out of range",
                                         [PHI_FAULT_REPEAT] = "a repeated column index",
                                         [PHI_FAULT_NOT_FINITE] = "a NaN or an infinity",
                                         [PHI_FAULT_NEGATIVE] = "a negative value"};
    if (fault.kind == PHI_FAULT_ROW_STARTS)
        return phi_fail(PHI_ERROR_DATA, "%s has row starts out of order at row %lld (from 0)", name,
                        (long long)fault.row);
    return phi_fail(PHI_ERROR_DATA, "%s has %s at row %lld, column %lld (from 0)", name,
                    causes[fault.kind], (long long)fault.row, (long long)fault.column);
}

phi_status phi_check_cells(phi_backend *backend, const phi_matrix *x, const char *name,
                           int64_t first_row, bool refuse_negative)
{
    phi_fault fault = {PHI_FAULT_NONE, 0, 0};
    PHI_TRY(backend->ops->find_fault(backend, x, refuse_negative, &fault));
    fault.row += first_row;
    return fault.kind == PHI_FAULT_NONE ? PHI_OK : refuse_fault(fault, name);
}

static int64_t row_start(const phi_matrix *x, int64_t row)
{
    return phi_index_at(x->row_starts, x->index_type, row);
}

/* Host rows are split into blocks by their row starts, so check those before the backend checks the
 * rest. */
static phi_status count_host_cells(const phi_matrix *x, int64_t *cells)
{
    for (int64_t row = 0; row < x->rows; row++)
        if (row_start(x, row) < 0 || row_start(x, row) > row_start(x, row + 1))
            return refuse_fault((phi_fault){PHI_FAULT_ROW_STARTS, row, 0}, "x");
    *cells = row_start(x, x->rows) - row_start(x, 0);
    if (*cells > 0 && !x->values) return phi_fail(PHI_ERROR_ARGUMENT, "x has a NULL pointer");
    return PHI_OK;
}

static phi_status count_device_cells(phi_backend *backend, const phi_matrix *x, int64_t *cells)
{
    int64_t ends[2] = {0, 0};
    phi_array first_and_last = phi_array_of(x->memory, x->index_type, x->row_starts, 2, 1);
    first_and_last.row_step = x->rows;
    PHI_TRY(backend->ops->copy(backend, phi_array_of(PHI_MEMORY_HOST, x->index_type, ends, 2, 1),
                               first_and_last));
    *cells = phi_index_at(ends, x->index_type, 1) - phi_index_at(ends, x->index_type, 0);
    if (*cells > 0 && !x->values) return phi_fail(PHI_ERROR_ARGUMENT, "x has a NULL pointer");
    return PHI_OK;
}

phi_status phi_batch_view(phi_backend *backend, const phi_matrix *x, const phi_matrix *y,
                          const phi_matrix *weights, phi_batch *batch)
{
    *batch = (phi_batch){.targets = phi_no_array(), .weights = phi_no_array()};
    PHI_TRY(phi_check_matrix(backend, x, "x", &batch->x));
    const int64_t rows = batch->x.rows;
    if (y) PHI_TRY(phi_check_dense(backend, y, "y", rows, PHI_ANY_SIZE, &batch->targets));
    if (weights) PHI_TRY(phi_check_dense(backend, weights, "weights", rows, 1, &batch->weights));
    if (batch->x.layout != PHI_CSR || rows == 0) {
        batch->cells = rows * batch->x.columns;
        return PHI_OK;
    }
    if (batch->x.memory == PHI_MEMORY_HOST) return count_host_cells(&batch->x, &batch->cells);
    /* Counting synchronises with the device. Rows without targets are for prediction, which needs
     * no count. */
    return y ? count_device_cells(backend, &batch->x, &batch->cells) : PHI_OK;
}

static double bytes_of(const phi_batch *batch, int64_t rows, int64_t cells)
{
    const phi_matrix *x = &batch->x;
    const int64_t indexing = x->layout == PHI_CSR ? phi_type_bytes(x->index_type) + INDEX_BYTES : 0;
    const int64_t row_bytes = indexing + 8 * (batch->targets.columns + batch->weights.columns);
    return (double)cells * (double)(phi_type_bytes(x->type) + indexing) +
           (double)rows * (double)row_bytes;
}

double phi_batch_bytes(const phi_backend *backend, const phi_batch *batch)
{
    const bool in_place = batch->x.memory == backend->traits.memory;
    return bytes_of(batch, batch->x.rows, in_place ? 0 : batch->cells);
}

static int64_t cells_in(const phi_matrix *x, int64_t first, int64_t count)
{
    if (x->layout != PHI_CSR) return count * x->columns;
    return row_start(x, first + count) - row_start(x, first);
}

phi_batch phi_batch_block(const phi_backend *backend, const phi_batch *batch, int64_t first)
{
    const phi_matrix *x = &batch->x;
    if (x->memory == backend->traits.memory) return *batch;
    const double budget = (double)phi_min(LARGEST_BLOCK_BYTES, phi_scratch_limit(backend) / 2);
    int64_t count = 1, too_many = x->rows - first + 1;
    while (too_many - count > 1) {
        const int64_t middle = count + (too_many - count) / 2;
        if (bytes_of(batch, middle, cells_in(x, first, middle)) <= budget)
            count = middle;
        else
            too_many = middle;
    }
    phi_batch block = *batch;
    block.x.rows = count;
    block.cells = cells_in(x, first, count);
    if (x->layout == PHI_CSR)
        block.x.row_starts = (const char *)x->row_starts + first * phi_type_bytes(x->index_type);
    else
        block.x.values = phi_row_range(phi_matrix_array(x), first, count).values;
    block.targets = phi_row_range(batch->targets, first, count);
    block.weights = phi_row_range(batch->weights, first, count);
    return block;
}

/* A packed copy of `from` in the backend's memory. */
static phi_status send(phi_backend *backend, phi_reusable *buffer, int slot, phi_type type,
                       phi_array from, phi_array *to)
{
    PHI_TRY(phi_reuse(backend, buffer, type, from.rows, from.columns, to));
    if (slot == PHI_NO_SLOT || from.memory == to->memory)
        return backend->ops->copy(backend, *to, from);
    return backend->ops->stage(backend, slot, *to, from);
}

static phi_status send_items(phi_backend *backend, phi_reusable *buffer, int slot, phi_type type,
                             int64_t first, int64_t count, const void **items)
{
    const phi_array all = phi_array_of(PHI_MEMORY_HOST, type, *items, first + count, 1);
    phi_array sent;
    PHI_TRY(send(backend, buffer, slot, type, phi_row_range(all, first, count), &sent));
    *items = sent.values;
    return PHI_OK;
}

/* Point x at row starts, in `arena`, that begin with 0. */
static phi_status rebase_starts(phi_arena *arena, phi_matrix *x)
{
    void *starts = NULL;
    PHI_TRY(phi_arena_host(arena, x->rows + 1, (size_t)phi_type_bytes(x->index_type), &starts));
    for (int64_t row = 0; row <= x->rows; row++)
        phi_set_index(starts, x->index_type, row, cells_in(x, 0, row));
    x->row_starts = starts;
    return PHI_OK;
}

static phi_status send_sparse(phi_backend *backend, phi_batch_store *store, int slot, int64_t cells,
                              phi_matrix *x)
{
    const int64_t first = row_start(x, 0);
    PHI_TRY(send_items(backend, &store->values, slot, x->type, first, cells, &x->values));
    PHI_TRY(send_items(backend, &store->column_indices, slot, x->index_type, first, cells,
                       &x->column_indices));
    phi_arena arena = {NULL, NULL};
    phi_status status = first == 0 ? PHI_OK : rebase_starts(&arena, x);
    if (status == PHI_OK)
        status = send_items(backend, &store->row_starts, slot, x->index_type, 0, x->rows + 1,
                            &x->row_starts);
    phi_arena_rewind(&arena, NULL);
    return status;
}

static phi_status send_dense(phi_backend *backend, phi_batch_store *store, int slot, phi_matrix *x)
{
    const phi_array cells = phi_matrix_array(x);
    const phi_array lines = x->layout == PHI_ROW_MAJOR ? phi_transposed(cells) : cells;
    phi_array sent;
    PHI_TRY(send(backend, &store->values, slot, x->type, lines, &sent));
    x->values = sent.values;
    x->stride = sent.column_step;
    return PHI_OK;
}

static phi_status load_columns(phi_backend *backend, phi_reusable *buffer, int slot,
                               phi_array *array)
{
    if (!array->values) return PHI_OK;
    const phi_blas_view view = phi_blas_view_of(*array);
    if (array->memory != backend->traits.memory || array->type != PHI_F64 || view.transposed)
        return send(backend, buffer, slot, PHI_F64, *array, array);
    array->row_step = 1;
    array->column_step = view.leading;
    return PHI_OK;
}

phi_status phi_batch_load(phi_backend *backend, phi_batch_store *store, int slot,
                          const phi_batch *source, phi_batch *loaded)
{
    *loaded = *source;
    phi_matrix *x = &loaded->x;
    if (x->rows > 0 && x->memory != backend->traits.memory)
        PHI_TRY(x->layout == PHI_CSR ? send_sparse(backend, store, slot, loaded->cells, x)
                                     : send_dense(backend, store, slot, x));
    x->memory = backend->traits.memory;
    PHI_TRY(load_columns(backend, &store->targets, slot, &loaded->targets));
    return load_columns(backend, &store->weights, slot, &loaded->weights);
}

phi_status phi_batch_index(phi_backend *backend, phi_batch_store *store, phi_batch *loaded)
{
    if (loaded->x.layout != PHI_CSR || loaded->x.rows == 0 || !backend->ops->index_bytes)
        return PHI_OK;
    const int64_t bytes = backend->ops->index_bytes(backend, &loaded->x, loaded->cells);
    if (bytes == 0) return PHI_OK;
    phi_array index;
    PHI_TRY(phi_reuse(backend, &store->index, PHI_I64, (bytes + 7) / 8, 1, &index));
    loaded->index = index.values;
    return backend->ops->index_rows(backend, &loaded->x, loaded->cells, index.values);
}

void phi_batch_store_free(phi_backend *backend, phi_batch_store *store)
{
    phi_reusable_free(backend, &store->values);
    phi_reusable_free(backend, &store->row_starts);
    phi_reusable_free(backend, &store->column_indices);
    phi_reusable_free(backend, &store->index);
    phi_reusable_free(backend, &store->targets);
    phi_reusable_free(backend, &store->weights);
}

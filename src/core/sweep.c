/* One pass over a data handle's rows. */
#include "core/data.h"

#include "core/views.h"

/* A read callback is taken to be this many times slower than memory. */
static const double callback_reads = 10;

/* A fingerprint hashes the first rows and then a sparse sample, so that it adds little to a
 * pass. */
enum { FIRST_SAMPLED_ROWS = 32, SAMPLED_ROWS_APART = 1021, SAMPLED_CELLS = 8 };

phi_shape phi_data_shape(const phi_data *data, int64_t rows)
{
    const bool by_columns = !data->read && data->whole.x.layout == PHI_COLUMN_MAJOR;
    const phi_layout dense = by_columns ? PHI_COLUMN_MAJOR : PHI_ROW_MAJOR;
    return (phi_shape){rows, data->columns, data->type, data->sparse ? PHI_CSR : dense,
                       data->stored_cells / (double)phi_max(data->total_rows, 1)};
}

phi_price phi_sweep_price(const phi_data *data, phi_work work)
{
    const phi_context *context = data->context;
    phi_price price = phi_price_of(context, work);
    if (data->resident) return price;
    work.operation = PHI_OP_UPLOAD;
    price = phi_price_plus(price, 1, phi_price_of(context, work));
    if (!data->read) return price;
    const phi_backend *host = context->host.ops ? &context->host : &context->backend;
    work.operation = PHI_OP_FIND_FAULT;
    price.seconds += callback_reads * host->ops->price(host, &work).seconds;
    return price;
}

phi_sweep phi_sweep_of(phi_data *data)
{
    return (phi_sweep){.data = data, .max_rows = INT64_MAX};
}

phi_status phi_read_batch(phi_data *data, int64_t first_row, phi_batch *batch)
{
    phi_matrix x = phi_dense_f64(NULL, 0, 0), y = x, weights = x;
    phi_set_message("it gave no reason");
    const phi_status status = data->read(data->read_state, first_row, &x, &y, &weights);
    if (status != PHI_OK)
        return phi_fail_wrapping(
            phi_has_result(status) || !phi_status_name(status) ? PHI_ERROR_DATA : status,
            "reading stopped after %lld rows: %s", (long long)first_row, phi_last_error());
    if (x.rows == 0) y.rows = 0;
    if (x.rows > 0 && !y.values)
        return phi_fail(PHI_ERROR_ARGUMENT, "the read callback gave x, but no y");
    if (x.memory != PHI_MEMORY_HOST || y.memory != PHI_MEMORY_HOST ||
        weights.memory != PHI_MEMORY_HOST)
        return phi_fail(PHI_ERROR_ARGUMENT, "a read callback must give host memory");
    const bool weighted = x.rows > 0 && weights.values;
    return phi_batch_view(&data->context->backend, &x, &y, weighted ? &weights : NULL, batch);
}

/* Arrays are sized by the first pass, so later passes must give as many rows, of the same shape. */
static phi_status check_same_rows(const phi_sweep *sweep)
{
    const phi_data *data = sweep->data;
    const phi_batch *batch = &sweep->source;
    const int64_t rows = batch->x.rows, end = sweep->position + rows;
    if (!sweep->unchecked && (rows > 0 ? end > data->rows : end < data->rows))
        return phi_fail(PHI_ERROR_DATA,
                        "the streamed rows changed: the first pass gave %lld, and this one %s",
                        (long long)data->rows, rows > 0 ? "more" : "fewer");
    const bool sparse = batch->x.layout == PHI_CSR;
    const bool fits =
        sparse ? batch->x.columns <= data->columns : batch->x.columns == data->columns;
    if (rows > 0 && (!fits || sparse != data->sparse || batch->x.type != data->type ||
                     batch->targets.columns != data->target_count))
        return phi_fail(
            PHI_ERROR_DATA,
            "the batch at row %lld differs from the first in its columns, targets, type or layout",
            (long long)sweep->position);
    return PHI_OK;
}

static uint64_t hash_value(uint64_t hash, double value)
{
    return phi_hash(hash, &value, sizeof value);
}

/* Of a few cells, spread over the row. */
static uint64_t hash_cells(uint64_t hash, phi_array row)
{
    const int64_t step = row.columns / SAMPLED_CELLS + 1;
    for (int64_t j = 0; j < row.columns; j += step) hash = hash_value(hash, phi_element(row, 0, j));
    return hash;
}

static uint64_t hash_row(uint64_t hash, const phi_batch *batch, int64_t row)
{
    const phi_matrix *x = &batch->x;
    hash = hash_cells(hash, phi_row_range(batch->targets, row, 1));
    hash = hash_value(hash, batch->weights.values ? phi_element(batch->weights, row, 0) : 1);
    if (x->layout != PHI_CSR) return hash_cells(hash, phi_row_range(phi_matrix_array(x), row, 1));
    const int64_t begin = phi_index_at(x->row_starts, x->index_type, row);
    const int64_t end = phi_index_at(x->row_starts, x->index_type, row + 1);
    if (begin == end) return hash;
    hash = hash_value(hash, (double)phi_index_at(x->column_indices, x->index_type, begin));
    const phi_array stored = phi_array_of(x->memory, x->type, x->values, 1, end);
    return hash_cells(hash, phi_column_range(stored, begin, end - begin));
}

/* Solvers keep values for each row between passes, so a callback that shuffles its rows, or draws
 * them anew, would give a wrong model. A sample of rows shows that, wherever the batches are cut.
 */
static phi_status check_fingerprint(phi_sweep *sweep)
{
    const int64_t first = sweep->position, end = first + sweep->source.x.rows;
    for (int64_t row = first; row < end; row++) {
        if (row >= FIRST_SAMPLED_ROWS)
            row += (SAMPLED_ROWS_APART - row % SAMPLED_ROWS_APART) % SAMPLED_ROWS_APART;
        if (row < end)
            sweep->fingerprint = hash_row(sweep->fingerprint, &sweep->source, row - first);
    }
    if (first < end) return PHI_OK;
    if (sweep->unchecked) sweep->data->fingerprint = sweep->fingerprint;
    if (sweep->data->fingerprint == sweep->fingerprint) return PHI_OK;
    return phi_fail(PHI_ERROR_DATA, "the streamed rows changed: every pass must give the first "
                                    "one's values, in the same order");
}

static phi_status next_source(phi_sweep *sweep)
{
    phi_data *data = sweep->data;
    sweep->source_origin = sweep->position;
    if (!data->read) {
        sweep->source = sweep->position == 0 ? data->whole : (phi_batch){0};
        return PHI_OK;
    }
    PHI_TRY(phi_read_batch(data, sweep->position, &sweep->source));
    PHI_TRY(check_same_rows(sweep));
    PHI_TRY(check_fingerprint(sweep));
    sweep->source.x.columns = data->columns;
    return PHI_OK;
}

/* Set sweep->loaded to the rows that follow; at the end it has none. */
static phi_status load_next(phi_sweep *sweep)
{
    phi_data *data = sweep->data;
    phi_backend *backend = &data->context->backend;
    sweep->origin = sweep->position;
    if (sweep->position == sweep->source_origin + sweep->source.x.rows) PHI_TRY(next_source(sweep));
    if (data->resident || sweep->source.x.rows == 0) {
        sweep->loaded = sweep->source;
        return PHI_OK;
    }
    const phi_batch block =
        phi_batch_block(backend, &sweep->source, sweep->position - sweep->source_origin);
    const int slot = data->next_store;
    data->next_store = 1 - slot;
    PHI_TRY(phi_batch_load(backend, &data->stores[slot], slot, &block, &sweep->loaded));
    /* A bad column index would read out of bounds, so those from a callback are checked in every
     * pass. */
    if (data->sparse && (sweep->unchecked || data->read))
        PHI_TRY(phi_check_cells(backend, &sweep->loaded.x, "x", sweep->origin, false));
    return phi_batch_index(backend, &data->stores[slot], &sweep->loaded);
}

bool phi_sweep_next(phi_sweep *sweep)
{
    const phi_batch *loaded = &sweep->loaded;
    sweep->position += sweep->rows.count;
    sweep->rows.count = 0;
    if (sweep->position == sweep->origin + loaded->x.rows) sweep->status = load_next(sweep);
    if (sweep->status != PHI_OK || loaded->x.rows == 0) return false;
    const int64_t first = sweep->position - sweep->origin;
    sweep->rows = (phi_rows){.x = loaded->x,
                             .index = loaded->index,
                             .first = first,
                             .count = phi_min(loaded->x.rows - first, sweep->max_rows),
                             .shift = sweep->shift,
                             .scale = sweep->scale,
                             .cells = loaded->cells};
    sweep->targets = sweep->row_targets.values
                         ? phi_row_range(sweep->row_targets, sweep->origin, loaded->x.rows)
                         : loaded->targets;
    sweep->weights =
        sweep->row_weights ? phi_sweep_offset(sweep, sweep->row_weights) : loaded->weights.values;
    return true;
}

phi_status phi_sweep_end(phi_sweep *sweep, phi_array sums)
{
    PHI_TRY(sweep->status);
    return sums.values ? phi_sum_ranks(sweep->data->context, sums) : PHI_OK;
}

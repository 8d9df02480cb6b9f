/* Making, updating and freeing data handles. */
#include "core/data.h"

#include "core/retry.h"

#include <stdlib.h>

/* A GPU keeps rows only if that leaves room for a solver's vectors, and for scratch space. */
enum { SOLVER_BYTES_PER_ROW = 96, SOLVER_BYTES_PER_COLUMN = 128 };

/* What the ranks must agree on. A rank with no rows adopts the others' values. */
enum { SHAPE_COLUMNS, SHAPE_TARGETS, SHAPE_SPARSE, SHAPE_TYPE, SHAPE_FIELDS };

static phi_status agree_on_shape(phi_data *data, const phi_batch *batch)
{
    const phi_matrix *x = &batch->x;
    const double own[SHAPE_FIELDS] = {(double)x->columns, (double)batch->targets.columns,
                                      x->layout == PHI_CSR, x->type};
    double shape[SHAPE_FIELDS];
    for (int i = 0; i < SHAPE_FIELDS; i++) shape[i] = x->rows > 0 ? own[i] : -1;
    PHI_TRY(phi_reduce_host(data->context, shape, SHAPE_FIELDS, PHI_REDUCE_MAX));
    if (shape[SHAPE_COLUMNS] < 0)
        return data->may_be_empty ? PHI_OK : phi_fail(PHI_ERROR_DATA, "x has no rows");
    if (shape[SHAPE_COLUMNS] == 0) return phi_fail(PHI_ERROR_DATA, "x has no columns");
    if (shape[SHAPE_TARGETS] == 0) return phi_fail(PHI_ERROR_DATA, "y has no columns");
    /* Sparse rows may be narrower than the others: they just lack the last columns. */
    for (int i = x->layout == PHI_CSR ? SHAPE_TARGETS : 0; i < SHAPE_FIELDS; i++)
        if (x->rows > 0 && own[i] != shape[i])
            return phi_fail(PHI_ERROR_DATA,
                            "its rows differ from another rank's in their columns (%.0f and %.0f), "
                            "targets, type or layout",
                            own[SHAPE_COLUMNS], shape[SHAPE_COLUMNS]);
    const int64_t columns = (int64_t)shape[SHAPE_COLUMNS], targets = (int64_t)shape[SHAPE_TARGETS];
    const bool narrower = shape[SHAPE_SPARSE] > 0 && columns < data->columns;
    if (data->columns > 0 &&
        ((columns != data->columns && !narrower) || targets != data->target_count))
        return phi_fail(
            PHI_ERROR_ARGUMENT,
            "the new rows have %lld columns and %lld targets, but must have %lld and %lld",
            (long long)columns, (long long)targets, (long long)data->columns,
            (long long)data->target_count);
    data->columns = phi_max(columns, data->columns);
    data->target_count = targets;
    data->sparse = shape[SHAPE_SPARSE] > 0;
    data->type = (phi_type)shape[SHAPE_TYPE];
    return PHI_OK;
}

static bool can_be_resident(const phi_data *data, const phi_batch *batch)
{
    const phi_backend *backend = &data->context->backend;
    if (batch->x.memory == backend->traits.memory) return true;
    const phi_batch_store *store = &data->stores[0];
    const int64_t reusable = store->values.bytes + store->column_indices.bytes + store->index.bytes;
    const double needed =
        phi_batch_bytes(backend, batch) + (double)batch->x.rows * SOLVER_BYTES_PER_ROW +
        (double)batch->x.columns * SOLVER_BYTES_PER_COLUMN + 2 * (double)phi_scratch_limit(backend);
    return needed <= (double)(phi_memory_left(backend) + reusable);
}

static phi_status set_rows(phi_data *data, phi_batch batch)
{
    phi_backend *backend = &data->context->backend;
    batch.x.columns = data->columns;
    data->whole = data->given = batch;
    data->evicted = false;
    data->read = NULL;
    data->resident = can_be_resident(data, &batch);
    if (!data->resident || batch.x.rows == 0) return PHI_OK;
    PHI_TRY(phi_batch_load(backend, &data->stores[0], PHI_NO_SLOT, &batch, &data->whole));
    if (data->sparse) PHI_TRY(phi_check_cells(backend, &data->whole.x, "x", 0, false));
    return phi_batch_index(backend, &data->stores[0], &data->whole);
}

bool phi_data_is_cached(const phi_data *data)
{
    return data->resident && data->given.x.rows > 0 &&
           data->given.x.memory != data->context->backend.traits.memory;
}

void phi_data_evict(phi_data *data)
{
    if (phi_data_is_cached(data)) {
        data->whole = data->given;
        data->resident = false;
        data->evicted = true;
    }
    for (int slot = 0; slot < 2 && !data->resident; slot++)
        phi_batch_store_free(&data->context->backend, &data->stores[slot]);
}

static phi_status restore_rows(phi_data *data)
{
    phi_data_evict(data);
    if (!can_be_resident(data, &data->given)) return PHI_OK;
    const phi_status status = set_rows(data, data->given);
    if (status != PHI_OK) phi_data_evict(data);
    return status;
}

static phi_status scan_new_rows(phi_data *data)
{
    PHI_TRY(phi_data_scan(data));
    if (data->classes_declared) return phi_data_check_classes(data);
    data->labels.class_count = 0;
    data->labels.classes = NULL;
    phi_arena_rewind(&data->class_arena, NULL);
    /* Finding classes synchronises with the device, which phi_risk must not do, so do it now. */
    const bool single_gpu = data->context->backend.traits.memory == PHI_MEMORY_DEVICE &&
                            data->context->group.ranks == 1;
    return single_gpu && data->resident ? phi_data_try_classes(data) : PHI_OK;
}

/* With no x, the rows come from data->read. */
static phi_status fill_handle(phi_data *data, const phi_matrix *x, const phi_matrix *y,
                              const phi_data_options *given)
{
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(&options, given, "options"));
    phi_batch batch;
    if (data->read) {
        if (options.weights)
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "streamed rows get their weights from the read callback");
        PHI_TRY(phi_read_batch(data, 0, &batch));
    } else {
        PHI_REQUIRE(y);
        PHI_TRY(phi_batch_view(&data->context->backend, x, y, options.weights, &batch));
    }
    PHI_TRY(agree_on_shape(data, &batch));
    if (batch.x.columns != data->columns) options.column_names = NULL;
    if (batch.targets.columns != data->target_count) options.target_names = NULL;
    PHI_TRY(phi_labels_from_options(&data->arena, &options, data->columns, data->target_count,
                                    &data->labels));
    const size_t class_bytes = (size_t)data->labels.class_count * sizeof *data->labels.classes;
    PHI_TRY(phi_require_same(data->context,
                             phi_hash(PHI_HASH_START, data->labels.classes, class_bytes),
                             "declared classes"));
    data->classes_declared = data->labels.class_count > 0;
    if (!data->read) PHI_TRY(set_rows(data, batch));
    return scan_new_rows(data);
}

static phi_status make_handle(const phi_data *blank, const phi_matrix *x, const phi_matrix *y,
                              const phi_data_options *options, phi_data **data)
{
    *data = malloc(sizeof **data);
    if (!*data) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a data handle");
    **data = *blank;
    (*data)->arena.backend = &blank->context->backend;
    (*data)->older = blank->context->newest_data;
    blank->context->newest_data = *data;
    return fill_handle(*data, x, y, options);
}

static phi_status create(const phi_data *blank, const phi_matrix *x, const phi_matrix *y,
                         const phi_data_options *options, phi_data **data)
{
    phi_context *context = blank->context;
    if (data) *data = NULL;
    PHI_REQUIRE(context);
    PHI_REQUIRE_TOGETHER(context, data);
    phi_status status;
    do {
        phi_data *made = NULL;
        status = phi_enter_together(context);
        if (status == PHI_OK)
            status = phi_leave_together(context, make_handle(blank, x, y, options, &made));
        if (status == PHI_OK)
            *data = made;
        else
            phi_data_free(made);
    } while (phi_retries_together(context, &status));
    return status;
}

phi_status phi_data_create(phi_context *context, const phi_matrix *x, const phi_matrix *y,
                           const phi_data_options *options, phi_data **data)
{
    return create(&(phi_data){.context = context}, x, y, options, data);
}

phi_status phi_data_create_streamed(phi_context *context, phi_read_callback read, void *state,
                                    const phi_data_options *options, phi_data **data)
{
    if (data) *data = NULL;
    PHI_REQUIRE(context);
    PHI_REQUIRE_TOGETHER(context, read);
    return create(&(phi_data){.context = context, .read = read, .read_state = state}, NULL, NULL,
                  options, data);
}

phi_status phi_data_replace_rows(phi_data *data, const phi_matrix *x, const phi_matrix *y,
                                 const phi_matrix *weights)
{
    PHI_REQUIRE(y);
    phi_batch batch;
    PHI_TRY(phi_batch_view(&data->context->backend, x, y, weights, &batch));
    PHI_TRY(agree_on_shape(data, &batch));
    PHI_TRY(set_rows(data, batch));
    return scan_new_rows(data);
}

phi_status phi_data_update(phi_data *data, const phi_matrix *x, const phi_matrix *y,
                           const phi_matrix *weights)
{
    PHI_REQUIRE(data);
    phi_status status = phi_enter_together(data->context);
    if (status == PHI_OK)
        status = phi_leave_together(data->context, phi_data_replace_rows(data, x, y, weights));
    if (status != PHI_OK && !data->context->busy) data->total_rows = 0;
    return status;
}

phi_status phi_enter_data(phi_data *data)
{
    PHI_REQUIRE(data);
    if (data->total_rows == 0)
        return phi_fail(PHI_ERROR_DATA, "the data holds no rows, as its last update failed");
    PHI_TRY(phi_enter_together(data->context));
    const phi_status status =
        data->evicted && !data->context->retrying ? restore_rows(data) : PHI_OK;
    return status == PHI_OK ? PHI_OK : phi_leave_together(data->context, status);
}

void phi_data_release(phi_data *data)
{
    phi_backend *backend = &data->context->backend;
    phi_batch_store_free(backend, &data->stores[0]);
    phi_batch_store_free(backend, &data->stores[1]);
    phi_reusable_free(backend, &data->backend_classes);
    phi_arena_rewind(&data->arena, NULL);
    phi_arena_rewind(&data->class_arena, NULL);
}

void phi_data_free(phi_data *data)
{
    if (!data) return;
    phi_data **link = &data->context->newest_data;
    while (*link != data) link = &(*link)->older;
    *link = data->older;
    phi_data_release(data);
    free(data);
}

static phi_status list_classes(phi_data *data, const double **classes, int64_t *count)
{
    PHI_REQUIRE(classes);
    PHI_REQUIRE(count);
    PHI_TRY(phi_data_find_classes(data));
    *classes = data->labels.classes;
    *count = data->labels.class_count;
    return PHI_OK;
}

phi_status phi_data_classes(phi_data *data, const double **classes, int64_t *count)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, list_classes(data, classes, count));
}

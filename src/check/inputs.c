/* A check's seeded inputs. They are drawn on the host, so both runs get the same. */
#include "check/trial.h"

#include "core/data.h"

phi_array phi_trial_host(phi_trial *trial, phi_type type, int64_t rows, int64_t columns)
{
    phi_array array = phi_array_of(PHI_MEMORY_HOST, type, NULL, rows, columns);
    TRIAL_TRY(trial,
              phi_arena_host(trial->arena, rows * columns, phi_type_bytes(type), &array.values));
    return array;
}

static phi_array draw_as(phi_trial *trial, phi_type type, int64_t rows, int64_t columns, double low,
                         double high)
{
    const phi_array array = phi_trial_host(trial, type, rows, columns);
    for (int64_t i = 0; array.values && i < rows * columns; i++) {
        const double cell = low + (high - low) * phi_random_uniform(&trial->random);
        if (type == PHI_F32)
            ((float *)array.values)[i] = (float)cell;
        else
            ((double *)array.values)[i] = cell;
    }
    return array;
}

phi_array phi_trial_draw(phi_trial *trial, int64_t rows, int64_t columns, double low, double high)
{
    return draw_as(trial, PHI_F64, rows, columns, low, high);
}

phi_array phi_trial_place(phi_trial *trial, phi_type type, phi_array on_host)
{
    phi_array array = phi_array_of(PHI_MEMORY_HOST, type, NULL, on_host.rows, on_host.columns);
    TRIAL_TRY(trial,
              phi_arena_array(&trial->context->scratch, type, array.rows, array.columns, &array));
    TRIAL_RUN(trial, copy, array, on_host);
    return array;
}

phi_array phi_trial_between(phi_trial *trial, int64_t rows, int64_t columns, double low,
                            double high)
{
    return phi_trial_place(trial, PHI_F64, phi_trial_draw(trial, rows, columns, low, high));
}

phi_array phi_trial_array(phi_trial *trial, phi_type type, int64_t rows, int64_t columns)
{
    return phi_trial_place(trial, type, draw_as(trial, type, rows, columns, -1, 1));
}

const double *phi_trial_labels(phi_trial *trial, int64_t count)
{
    const phi_array drawn = phi_trial_draw(trial, count, 1, -1, 1);
    double *labels = drawn.values;
    for (int64_t i = 0; labels && i < count; i++) labels[i] = copysign(1, labels[i]);
    return phi_trial_place(trial, PHI_F64, drawn).values;
}

const double *phi_trial_weights(phi_trial *trial, int64_t count)
{
    const phi_array drawn = phi_trial_draw(trial, count, 1, -0.5, 2);
    double *weights = drawn.values;
    for (int64_t i = 0; weights && i < count; i++) weights[i] = fmax(weights[i], 0);
    return phi_trial_place(trial, PHI_F64, drawn).values;
}

const int64_t *phi_trial_list(phi_trial *trial, int64_t count, int64_t limit)
{
    const phi_array all = phi_trial_host(trial, PHI_I64, limit, 1);
    int64_t *numbers = all.values;
    if (!numbers) return NULL;
    for (int64_t i = 0; i < limit; i++) numbers[i] = i;
    phi_shuffle(&trial->random, numbers, limit);
    return phi_trial_place(trial, PHI_I64, phi_row_range(all, 0, count)).values;
}

/* A row has from 0 to twice the mean number of cells, each in its own range of columns. */
static phi_matrix draw_sparse(phi_trial *trial, phi_shape shape)
{
    const int64_t most = 2 * (int64_t)shape.cells_a_row;
    const void *values = draw_as(trial, shape.type, shape.rows, most, -1, 1).values;
    int32_t *starts = phi_trial_host(trial, PHI_I32, shape.rows + 1, 1).values;
    int32_t *columns = phi_trial_host(trial, PHI_I32, shape.rows, most).values;
    for (int64_t i = 0; starts && columns && i < shape.rows; i++) {
        const int64_t cells = phi_random_below(&trial->random, most + 1);
        for (int64_t k = 0; k < cells; k++) {
            const int64_t run = shape.columns / cells;
            columns[starts[i] + k] = (int32_t)(k * run + phi_random_below(&trial->random, run));
        }
        starts[i + 1] = starts[i] + (int32_t)cells;
    }
    return phi_csr(shape.type, values, PHI_I32, starts, columns, shape.rows, shape.columns);
}

phi_matrix phi_trial_matrix(phi_trial *trial, phi_shape shape)
{
    if (shape.layout == PHI_CSR) return draw_sparse(trial, shape);
    const void *values = draw_as(trial, shape.type, shape.rows, shape.columns, -1, 1).values;
    phi_matrix x = phi_dense(shape.type, values, shape.rows, shape.columns);
    x.layout = shape.layout;
    x.stride = shape.layout == PHI_ROW_MAJOR ? shape.columns : shape.rows;
    return x;
}

static phi_status add_index(phi_context *context, phi_rows *rows)
{
    phi_backend *backend = &context->backend;
    if (rows->x.layout != PHI_CSR || !backend->ops->index_bytes) return PHI_OK;
    const int64_t bytes = backend->ops->index_bytes(backend, &rows->x, rows->cells);
    if (bytes == 0) return PHI_OK;
    phi_array index;
    PHI_TRY(phi_new_zeros(context, (bytes + 7) / 8, 1, &index));
    rows->index = index.values;
    return backend->ops->index_rows(backend, &rows->x, rows->cells, index.values);
}

phi_rows phi_trial_rows(phi_trial *trial, const phi_row_form *form)
{
    trial->input = form->name;
    const phi_matrix x = phi_trial_matrix(trial, form->shape);
    phi_rows rows = phi_all_rows(&x);
    TRIAL_TRY(trial, phi_place_rows(trial->context, &x, &trial->context->scratch, &rows));
    TRIAL_TRY(trial, add_index(trial->context, &rows));
    if (form->listed) {
        rows.count = 2 * x.rows / 3;
        rows.list = phi_trial_list(trial, rows.count, x.rows);
    }
    if (form->standardised) {
        rows.shift = phi_trial_between(trial, x.columns, 1, -1, 1).values;
        rows.scale = phi_trial_between(trial, x.columns, 1, 0.5, 1.5).values;
    }
    return rows;
}

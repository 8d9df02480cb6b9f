/* What the passes with many vectors share on dense and CSR rows: the choice, and the losses. */
#include "host/panels.h"

#include <math.h>

enum {
    /* Fewer rows do not repay packing the coefficients. */
    MIN_ROWS = 8,
    /* Column-major rows are transposed as they are packed, which takes more vectors to repay. */
    MIN_TRANSPOSED_COLUMNS = 8,
    /* The rows whose losses are taken in one call. It sizes arrays on the stack. */
    LOSS_ROWS = 256
};

static bool is_softmax(const phi_block_pass *pass)
{
    return pass->function && pass->function->loss.form == PHI_FORM_SOFTMAX;
}

double phi_block_pass_bytes(phi_shape x, int64_t columns)
{
    return (double)(x.layout == PHI_CSR ? phi_sparse_panel_bytes(x, columns)
                                        : phi_panel_bytes(x, columns));
}

/* Independent vectors go in as few groups as leave scratch space for every part. */
static int64_t columns_at_once(const phi_backend *backend, const phi_block_pass *pass)
{
    const phi_shape shape = phi_rows_shape(pass->rows);
    const double share = (double)phi_scratch_budget(backend) /
                         phi_parts_for_pass(backend, pass->rows, pass->columns);
    int64_t columns = pass->columns;
    while (!is_softmax(pass) && columns > 1 && phi_block_pass_bytes(shape, columns) > share)
        columns = phi_divide_up(columns, 2);
    return columns;
}

bool phi_suits_block_pass(const phi_backend *backend, const phi_block_pass *pass)
{
    const phi_rows *rows = pass->rows;
    if (is_softmax(pass)) return true;
    const int64_t least =
        rows->x.layout == PHI_COLUMN_MAJOR ? MIN_TRANSPOSED_COLUMNS : PHI_MIN_PANEL_COLUMNS;
    if (pass->columns < least || rows->count < MIN_ROWS) return false;
    return phi_shape_cells(phi_host_shape(rows)) >= (double)rows->x.columns &&
           columns_at_once(backend, pass) >= least;
}

phi_status phi_run_block_pass(phi_backend *backend, const phi_block_pass *pass)
{
    const int64_t most = columns_at_once(backend, pass);
    for (int64_t first = 0; first < pass->columns; first += most) {
        phi_block_pass some = *pass;
        phi_row_function function;
        some.columns = phi_min(most, pass->columns - first);
        phi_array *arrays[] = {&some.coefficients, &some.scores, &some.factors,
                               &some.gradient,     &some.totals, NULL};
        for (phi_array **array = arrays; *array; array++)
            **array = phi_column_range(**array, first, some.columns);
        if (pass->function) {
            function = phi_column_function(*pass->function, first);
            if (pass->function->positives) function.positives = pass->function->positives + first;
            function.offsets = NULL;
            some.function = &function;
        }
        PHI_TRY(pass->rows->x.layout == PHI_CSR ? phi_pass_by_groups(backend, &some)
                                                : phi_pass_by_panels(backend, &some));
    }
    return PHI_OK;
}

/* The chosen rows' values, in order: in place, or else in `buffer`. */
static const double *chosen(const phi_rows *rows, const double *values, double *buffer)
{
    if (!values) return NULL;
    if (!rows->list) return values + rows->first;
    for (int64_t i = 0; i < rows->count; i++) buffer[i] = values[rows->list[i]];
    return buffer;
}

/* One column's function on some rows, numbered from 0. */
typedef struct chosen_function {
    phi_row_function function;
    double weight, heaviest; /* the sum of the weights, and the largest so far */
    double targets[LOSS_ROWS], weights[LOSS_ROWS], multipliers[LOSS_ROWS];
} chosen_function;

/* Columns come in order from 0, so what they share is chosen once. */
static void choose_column(chosen_function *own, const phi_row_function *all, const phi_rows *rows,
                          int64_t j)
{
    const phi_row_function column = phi_column_function(*all, j);
    phi_row_function *function = &own->function;
    function->positive = column.positive;
    if (j == 0 || all->target_step) function->targets = chosen(rows, column.targets, own->targets);
    if (j == 0 || all->multiplier_step)
        function->multipliers = chosen(rows, column.multipliers, own->multipliers);
    if (j > 0 && !all->weight_step) return;
    function->weights = chosen(rows, column.weights, own->weights);
    own->weight = function->weights ? 0 : (double)rows->count;
    if (!function->weights) own->heaviest = 1;
    for (int64_t i = 0; function->weights && i < rows->count; i++) {
        own->weight += function->weights[i];
        if (function->weights[i] > own->heaviest) own->heaviest = function->weights[i];
    }
}

static void weigh_some(const phi_simd *f64, const phi_block_pass *pass, const phi_rows *rows,
                       chosen_function *own, phi_array scores, double *sums)
{
    for (int64_t j = 0; j < scores.columns; j++) {
        if (j == 0 || !is_softmax(pass)) choose_column(own, pass->function, rows, j);
        sums[PHI_BLOCK_SUMS * scores.columns + j] += own->weight;
        if (is_softmax(pass)) continue;
        const phi_cached_rows column = {.function = &own->function,
                                        .scores = phi_doubles(scores, 0, j),
                                        .weighted_duals = phi_column(scores, j),
                                        .end = rows->count};
        f64->row_map(&column, sums + PHI_BLOCK_SUMS * j);
    }
    if (!is_softmax(pass)) return;
    const phi_softmax_rows block = {
        .function = &own->function, .scores = scores, .weighted_duals = scores, .end = rows->count};
    f64->softmax_map(&block, sums);
}

double phi_weigh_scores(const phi_simd *f64, const phi_block_pass *pass, int64_t first,
                        phi_array scores, double *sums)
{
    for (int64_t j = 0; pass->scores.values && j < scores.columns; j++)
        memcpy(phi_doubles(pass->scores, first, j), phi_doubles(scores, 0, j),
               scores.rows * sizeof(double));
    chosen_function own;
    own.function = *pass->function;
    own.heaviest = 0;
    for (int64_t done = 0; done < scores.rows; done += LOSS_ROWS) {
        const phi_rows rows =
            phi_some_rows(*pass->rows, first + done, phi_min(LOSS_ROWS, scores.rows - done));
        weigh_some(f64, pass, &rows, &own, phi_row_range(scores, done, rows.count), sums);
    }
    return own.heaviest;
}

void phi_add_loss_sums(const phi_block_pass *pass, const double *sums, bool intercepts)
{
    for (int64_t j = 0; j < pass->columns; j++) {
        const double *own = sums + PHI_BLOCK_SUMS * j;
        *phi_doubles(pass->totals, 0, j) += own[PHI_BLOCK_LOSS];
        *phi_doubles(pass->totals, 1, j) += sums[PHI_BLOCK_SUMS * pass->columns + j];
        if (intercepts)
            *phi_doubles(pass->gradient, pass->rows->x.columns, j) +=
                own[PHI_BLOCK_NEGATIVE] - own[PHI_BLOCK_POSITIVE];
    }
}

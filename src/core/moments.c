/* The first pass over the rows: it finds bad cells, and the weighted means and deviations of
 * columns and targets. With m1 and m2 the first two moments about a centre,
 *
 *     mean = centre + m1,    variance = m2 - m1^2
 *
 * The centre starts at 0. */
#include "core/data.h"

#include <float.h>
#include <math.h>

/* A variance below this fraction of m2 has lost digits to cancellation, and another pass is made
 * with the mean as the centre. Two more passes are enough to show that a column is constant. */
static const double min_variance_fraction = 1e-4;
enum { MAX_PASSES = 3 };

/* Sums come in two tables of PHI_MOMENTS columns, one after the other. */
typedef struct moment_sums {
    int64_t widths[2];
    phi_array all;
    double *host;
    phi_array centres; /* for x, then y */
} moment_sums;
enum { OF_X, OF_Y };

static int64_t table_start(const moment_sums *sums, int which)
{
    return which == OF_X ? 0 : sums->widths[OF_X] * PHI_MOMENTS;
}

static phi_array table(const moment_sums *sums, int which)
{
    const double *values = (const double *)sums->all.values + table_start(sums, which);
    return phi_array_of(sums->all.memory, PHI_F64, values, sums->widths[which], PHI_MOMENTS);
}

static double sum_of(const moment_sums *sums, int which, int64_t column, int moment)
{
    return sums->host[table_start(sums, which) + moment * sums->widths[which] + column];
}

static phi_status check_block(phi_backend *backend, const phi_sweep *sweep)
{
    const phi_matrix y = phi_array_matrix(sweep->targets);
    PHI_TRY(phi_check_cells(backend, &y, "y", sweep->origin, false));
    if (!sweep->weights) return PHI_OK;
    const phi_matrix weights = phi_array_matrix(sweep->loaded.weights);
    return phi_check_cells(backend, &weights, "weights", sweep->origin, true);
}

static phi_status add_block(phi_context *context, const phi_sweep *sweep, const moment_sums *sums)
{
    const phi_matrix y = phi_array_matrix(sweep->targets);
    phi_rows targets = phi_all_rows(&y);
    if (sweep->shift) targets.shift = sweep->shift + sums->widths[OF_X];
    PHI_RUN(context, moments, &sweep->rows, sweep->weights, table(sums, OF_X));
    PHI_RUN(context, moments, &targets, sweep->weights, table(sums, OF_Y));
    return PHI_OK;
}

static phi_status sum_moments(phi_sweep *sweep, moment_sums *sums)
{
    phi_data *data = sweep->data;
    phi_context *context = data->context;
    PHI_RUN(context, fill, sums->all, 0);
    while (phi_sweep_next(sweep)) {
        if (sweep->unchecked) {
            PHI_TRY(check_block(&context->backend, sweep));
            data->stored_cells += (double)sweep->loaded.cells;
            data->weighted |= sweep->weights != NULL;
        }
        PHI_TRY(add_block(context, sweep, sums));
    }
    PHI_TRY(phi_sweep_end(sweep, sums->all));
    return sums->host == sums->all.values ? PHI_OK : phi_download(context, sums->host, sums->all);
}

/* Update one column's mean and deviation. Returns whether the deviation is accurate. */
static bool finish_column(const moment_sums *sums, int which, int64_t column,
                          const phi_moments *moments, double *mean, double *deviation)
{
    const double total = moments->total_weight, centre = *mean;
    const bool full =
        sum_of(sums, which, column, PHI_MOMENT_CELLS) == (double)moments->weighted_rows;
    const double zeros = full ? 0 : fmax(total - sum_of(sums, which, column, PHI_MOMENT_WEIGHT), 0);
    const double first = (sum_of(sums, which, column, PHI_MOMENT_FIRST) - zeros * centre) / total;
    const double second =
        (sum_of(sums, which, column, PHI_MOMENT_SECOND) + zeros * centre * centre) / total;
    const double variance = second - first * first;
    *mean = centre + first;
    *deviation = isfinite(second) ? sqrt(fmax(variance, 0)) : INFINITY;
    const double rounding = DBL_EPSILON / 4 * fabs(*mean);
    /* Identical cells give a deviation far below this. One of a few roundings is kept, for
     * phi_is_constant to judge. */
    if (isfinite(second) && *deviation <= (which == OF_X ? 0x1p-12 : 1) * rounding) *deviation = 0;
    return !isfinite(second) || variance >= min_variance_fraction * second ||
           sqrt(second) <= 0x1p20 * rounding;
}

static phi_status finish_moments(const moment_sums *sums, phi_moments *moments, bool *trusted)
{
    moments->weighted_rows = (int64_t)sum_of(sums, OF_Y, 0, PHI_MOMENT_CELLS);
    if (!(moments->total_weight > 0)) return phi_fail(PHI_ERROR_DATA, "every row has weight 0");
    if (!isnormal(moments->total_weight))
        return phi_fail(PHI_ERROR_RANGE, "the sum of the weights is out of range: rescale them");
    *trusted = true;
    int64_t at = 0;
    for (int which = OF_X; which <= OF_Y; which++)
        for (int64_t column = 0; column < sums->widths[which]; column++, at++)
            *trusted &= finish_column(sums, which, column, moments, &moments->means[at],
                                      &moments->deviations[at]);
    return PHI_OK;
}

static phi_status find_moments(phi_data *data, const double *row_weights, bool first_pass,
                               phi_moments *moments)
{
    phi_context *context = data->context;
    const int64_t width = data->columns + data->target_count;
    moment_sums sums = {.widths = {data->columns, data->target_count}};
    PHI_TRY(phi_reuse(&context->backend, &context->buffers.sums, PHI_F64, width * PHI_MOMENTS, 1,
                      &sums.all));
    sums.host = sums.all.values;
    if (sums.all.memory != PHI_MEMORY_HOST)
        PHI_TRY(PHI_NEW_HOST(context, sums.all.rows, &sums.host));
    memset(moments->means, 0, (size_t)width * sizeof *moments->means);
    bool trusted = false;
    for (int pass = 0; pass < MAX_PASSES && !trusted; pass++) {
        phi_sweep sweep = phi_sweep_of(data);
        sweep.row_weights = row_weights;
        sweep.unchecked = first_pass && pass == 0;
        if (pass > 0) {
            PHI_TRY(phi_reuse(&context->backend, &context->buffers.coefficients, PHI_F64, width, 1,
                              &sums.centres));
            PHI_TRY(phi_upload(context, sums.centres, moments->means));
            sweep.shift = sums.centres.values;
        }
        PHI_TRY(sum_moments(&sweep, &sums));
        data->rows = sweep.position;
        /* Targets are dense, so their sums count every row. */
        moments->total_weight = sum_of(&sums, OF_Y, 0, PHI_MOMENT_WEIGHT);
        if (moments->total_weight == 0 && data->may_be_empty) return PHI_OK;
        PHI_TRY(finish_moments(&sums, moments, &trusted));
        for (int64_t j = 0; j < width; j++) trusted |= !isfinite(moments->deviations[j]);
    }
    return PHI_OK;
}

/* A NaN or an infinity in dense rows shows in its column's moments, so only then are the cells
 * searched. Finite cells whose squares overflow are left for a fit to refuse: phi_risk can use
 * them. */
static phi_status check_dense_cells(phi_data *data)
{
    bool finite = true;
    for (int64_t j = 0; j < data->columns; j++)
        finite &= isfinite(data->moments.deviations[j]) != 0;
    if (finite) return PHI_OK;
    phi_sweep sweep = phi_sweep_of(data);
    while (phi_sweep_next(&sweep))
        PHI_TRY(phi_check_cells(&data->context->backend, &sweep.rows.x, "x", sweep.origin, false));
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status allocate_moments(const phi_data *data, phi_arena *arena, phi_moments *moments)
{
    const int64_t width = data->columns + data->target_count;
    PHI_TRY(PHI_ARENA_NEW(arena, 2 * width, &moments->means));
    moments->deviations = moments->means + width;
    return PHI_OK;
}

/* A small CSR matrix can declare a huge number of columns. Refuse it before a vector of that length
 * is allocated. */
static phi_status check_width(const phi_data *data)
{
    const phi_backend *backend = &data->context->backend;
    const int vectors =
        backend->traits.memory == PHI_MEMORY_HOST ? 2 * PHI_MOMENTS + 2 : PHI_MOMENTS;
    const double bytes = (double)data->columns * vectors * sizeof(double);
    if (!data->sparse || bytes <= (double)backend->memory_limit) return PHI_OK;
    return phi_fail_suggesting(
        PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
        "%lld columns, used or not, need at least %.0f bytes, and the memory limit is "
        "%lld",
        (long long)data->columns, bytes, (long long)backend->memory_limit);
}

phi_status phi_data_scan(phi_data *data)
{
    PHI_TRY(check_width(data));
    if (!data->moments.means) PHI_TRY(allocate_moments(data, &data->arena, &data->moments));
    data->stored_cells = 0;
    data->weighted = false;
    PHI_TRY(find_moments(data, NULL, true, &data->moments));
    PHI_TRY(check_dense_cells(data));
    double totals[] = {data->stored_cells, data->weighted};
    PHI_TRY(phi_reduce_host(data->context, totals, 2, PHI_REDUCE_SUM));
    data->stored_cells = totals[0];
    data->weighted = totals[1] > 0;
    return phi_count_ranks(data->context, data->rows, &data->first_row, &data->total_rows);
}

phi_status phi_data_moments(phi_data *data, const double *row_weights, phi_moments *moments)
{
    PHI_TRY(allocate_moments(data, &data->context->scratch, moments));
    return find_moments(data, row_weights, false, moments);
}

/* A computed constant, such as a sum of proportions, is off by a few roundings. A wider limit would
 * mistake a column with a large mean for a constant, especially in float32. */
bool phi_is_constant(const phi_moments *moments, int64_t column, phi_type type)
{
    const double rounding = type == PHI_F32 ? 2 * FLT_EPSILON : 4 * DBL_EPSILON;
    return moments->deviations[column] <= rounding * fabs(moments->means[column]);
}

#include "solvers/select/eigenvalues.h"

#include "solvers/operators/kernel/precomputed.h"
#include "solvers/operators/nystrom/landmarks.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Rows whose kernel matrix is diagonalised; pairs of rows that give a column's bulk, and the fewest
 * of those that must differ. */
enum { SAMPLE_ROWS = 256, BULK_PAIRS = 32, FEWEST_DIFFERENCES = 8 };
/* A search makes about a thousand passes. The exact eigenvalues may take so many, or this long. */
static const double affordable_passes = 200, affordable_seconds = 0.02;
/* A kernel model's scores are off by about eps k(x, x) / (mu sqrt(n)) of its residuals. */
static const double tolerable_score_error = 1e-3;

int phi_compare_doubles(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double phi_bulk_variance(double *values, int64_t pairs)
{
    int64_t count = 0;
    for (int64_t i = 0; i < pairs; i++) {
        const double difference = values[i] - values[pairs + i];
        if (difference != 0) values[count++] = difference * difference;
    }
    if (count < FEWEST_DIFFERENCES) return INFINITY;
    qsort(values, (size_t)count, sizeof *values, phi_compare_doubles);
    return values[count / 4];
}

int64_t phi_count_irrelevant(const double *explained, int64_t count)
{
    const double margin = 2; /* about three deviations of the root of the statistic */
    double statistic = 0;
    for (int64_t j = 0; j < count; j++) {
        statistic += explained[j];
        if (sqrt(statistic) > sqrt((double)j + 1) + margin) return j;
    }
    return count;
}

/* ---- From the moments */

static double mean_of(const phi_problem *problem, int64_t column)
{
    const double shift = problem->host_shift ? problem->host_shift[column] : 0;
    return (problem->moments.means[column] - shift) * phi_problem_scale(problem, column);
}

static double variance_of(const phi_problem *problem, int64_t column)
{
    return pow(problem->moments.deviations[column] * phi_problem_scale(problem, column), 2);
}

/* Scaled, but not shifted. */
static double raw_square_of(const phi_problem *problem, int64_t column)
{
    return variance_of(problem, column) +
           pow(problem->moments.means[column] * phi_problem_scale(problem, column), 2);
}

/* With no intercept, a constant column stands in for one. */
static double diagonal_of(const phi_problem *problem, int64_t column)
{
    const double variance = variance_of(problem, column);
    return variance > 0 || problem->options.intercept ? variance : pow(mean_of(problem, column), 2);
}

bool phi_products_hide_columns(const phi_problem *problem)
{
    const double least_share = 1e-12; /* of which the products keep about four digits */
    const double rows = (double)problem->moments.weighted_rows;
    double length = 0, large_columns = 0, small_variance = 0;
    for (int64_t j = 0; j < problem->data->columns; j++)
        length += variance_of(problem, j) + pow(mean_of(problem, j), 2);
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double value = diagonal_of(problem, j);
        large_columns += value >= least_share * length;
        if (value < least_share * length) small_variance += value;
    }
    return large_columns < rows && small_variance > 0 &&
           small_variance / rows < least_share * length;
}

bool phi_few_columns_dominate(const phi_problem *problem)
{
    const double rest_share = 1e-3, rows_a_column = 4;
    const int64_t columns = problem->data->columns;
    double length = 0, used = 0, large_columns = 0, rest = 0;
    for (int64_t j = 0; j < columns; j++) {
        const double square = raw_square_of(problem, j);
        length += square;
        used += square > 0;
    }
    for (int64_t j = 0; j < columns; j++) {
        const double square = raw_square_of(problem, j);
        large_columns += square * used > length;
        if (square * used <= length) rest += square;
    }
    return rest < rest_share * length &&
           rows_a_column * large_columns < (double)problem->moments.weighted_rows;
}

/* A value for each column, and room for `more`. */
static phi_status take_variances(const phi_problem *problem, int64_t more, phi_eigenvalues *found)
{
    *found = (phi_eigenvalues){.count = problem->data->columns};
    PHI_TRY(PHI_NEW_HOST(problem->context, found->count + more, &found->values));
    for (int64_t j = 0; j < found->count; j++) {
        found->spread += variance_of(problem, j);
        found->offset += pow(mean_of(problem, j), 2);
        found->values[j] = diagonal_of(problem, j);
    }
    return PHI_OK;
}

/* n rows span only n directions: about those of the n largest columns, to each of which the other
 * columns add an equal share. */
static void keep_spanned(const phi_problem *problem, phi_eigenvalues *found)
{
    const int64_t rows = problem->moments.weighted_rows, others = found->count - rows;
    if (others <= 0) return;
    qsort(found->values, (size_t)found->count, sizeof *found->values, phi_compare_doubles);
    double share = 0;
    for (int64_t j = 0; j < others; j++) share += found->values[j] / (double)rows;
    for (int64_t j = 0; j < rows; j++) found->values[j] = found->values[others + j] + share;
    found->count = rows;
}

phi_status phi_diagonal_eigenvalues(const phi_problem *problem, phi_eigenvalues *found)
{
    PHI_TRY(take_variances(problem, 0, found));
    keep_spanned(problem, found);
    return PHI_OK;
}

/* ---- From samples of the rows */

phi_status phi_sample_points(const phi_problem *problem, int64_t count, phi_points *points)
{
    int64_t *numbers = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, count, &numbers));
    PHI_TRY(phi_draw_rows(problem, count, numbers));
    return phi_points_copy(problem, numbers, count, &problem->context->scratch, points);
}

/* Halve the number of rows until a sample fits in the backend's scratch space on every rank, with
 * `cells` doubles for each row and, if it is `diagonalised`, its kernel matrix. */
static phi_status fit_sample(const phi_problem *problem, double cells, bool diagonalised,
                             int64_t *rows)
{
    const phi_backend *backend = &problem->context->backend;
    const double room = (double)phi_min(phi_scratch_limit(backend), phi_memory_left(backend) / 2);
    int64_t count = phi_min(*rows, problem->moments.weighted_rows);
    for (; count > 1; count /= 2) {
        const phi_work eigen = phi_algebra(PHI_OP_EIGEN, PHI_F64, count, count, 0);
        double bytes = phi_shape_bytes(phi_data_shape(problem->data, count)) +
                       sizeof(double) * cells * (double)count;
        if (diagonalised)
            bytes += phi_shape_bytes(eigen.x) + phi_price_of(problem->context, eigen).workspace;
        if (bytes <= room) break;
    }
    double negated = -(double)count;
    PHI_TRY(phi_reduce_host(problem->context, &negated, 1, PHI_REDUCE_MAX));
    *rows = (int64_t)-negated;
    return PHI_OK;
}

/* One outlier can make a column's variance, while the other rows need a penalty for their own. */
static phi_status lower_to_bulk(const phi_problem *problem, double *variances)
{
    phi_context *context = problem->context;
    const phi_data *data = problem->data;
    /* Very sparse rows have too few cells in any one column. */
    if (phi_data_shape(data, 1).cells_a_row * BULK_PAIRS < (double)data->columns) return PHI_OK;
    int64_t rows = 2 * (int64_t)BULK_PAIRS;
    PHI_TRY(fit_sample(problem, 2 * (double)data->columns, false, &rows));
    if (rows / 2 < FEWEST_DIFFERENCES) return PHI_OK;
    phi_points sample;
    phi_array cells;
    double *values = NULL;
    PHI_TRY(phi_sample_points(problem, rows, &sample));
    PHI_TRY(phi_new_array(context, rows, data->columns, &cells));
    PHI_TRY(PHI_NEW_HOST(context, rows * data->columns, &values));
    PHI_RUN(context, gather, &sample.rows, cells);
    PHI_TRY(phi_download(context, values, cells));
    for (int64_t j = 0; j < data->columns; j++)
        variances[j] = fmin(variances[j], phi_bulk_variance(values + j * rows, rows / 2));
    return PHI_OK;
}

/* A sample's K / m, diagonalised. The lower half of its eigenvalues is small by chance. */
typedef struct sample_spectrum {
    phi_points points;
    phi_array vectors;
    double values[SAMPLE_ROWS]; /* ascending */
    double mean;                /* of the cells of K */
} sample_spectrum;

static phi_status diagonalise_sample(const phi_problem *problem, int64_t rows,
                                     sample_spectrum *sample)
{
    phi_context *context = problem->context;
    phi_evaluator evaluator;
    phi_array results, total;
    PHI_TRY(phi_evaluator_new(problem, &evaluator));
    if (problem->kernel.kind != PHI_KERNEL_PRECOMPUTED) evaluator.kernel.kind = PHI_KERNEL_LINEAR;
    PHI_TRY(phi_sample_points(problem, rows, &sample->points));
    PHI_TRY(phi_new_array(context, rows, rows, &sample->vectors));
    PHI_TRY(phi_new_array(context, rows, 1, &results));
    PHI_TRY(phi_new_array(context, 1, 1, &total));
    const phi_array matrix = sample->vectors;
    PHI_TRY(phi_kernel_tile(&evaluator, &sample->points.rows, &sample->points, false, matrix));
    PHI_RUN(context, combine, matrix, 1 / (double)rows, matrix, 0, phi_no_array());
    PHI_RUN(context, dots, phi_transposed(results), matrix, phi_no_array());
    PHI_RUN(context, dots, total, results, phi_no_array());
    PHI_TRY(phi_download(context, &sample->mean, total));
    sample->mean /= (double)rows;
    PHI_RUN(context, eigen, matrix, results);
    PHI_TRY(phi_download(context, sample->values, results));
    return phi_share_host(context, sample->values, sizeof sample->values);
}

/* An output's centred targets or class indicators at the sample's rows, in the eigenvectors. */
static phi_status rotate_targets(const phi_problem *held, const sample_spectrum *sample,
                                 int64_t output, phi_array room, double *rotated)
{
    phi_context *context = held->context;
    const phi_row_function function = phi_problem_function(held, output);
    const phi_array targets = phi_column(room, 0), result = phi_column(room, 1);
    PHI_RUN(context, take, targets, phi_vector(context, function.targets, held->data->rows),
            sample->points.columns.values);
    PHI_TRY(phi_download(context, rotated, targets));
    double mean = 0;
    for (int64_t i = 0; i < room.rows; i++) {
        if (held->loss.margin) rotated[i] = rotated[i] == function.positive;
        mean += rotated[i] / (double)room.rows;
    }
    for (int64_t i = 0; i < room.rows; i++) rotated[i] -= mean;
    PHI_TRY(phi_upload(context, targets, rotated));
    PHI_RUN(context, gemm, result, 1, phi_transposed(sample->vectors), targets, 0);
    return phi_download(context, rotated, result);
}

/* A smooth kernel's eigenvalues fall all the way to rounding, where fits are dear. Find the first
 * of the upper half that the targets depend on; the lower half shows what chance gives. */
static phi_status first_relevant(const phi_problem *problem, const sample_spectrum *sample,
                                 int64_t *first)
{
    const int64_t rows = sample->vectors.rows, half = rows / 2;
    *first = half;
    if (problem->context->group.ranks > 1 || half == 0) return PHI_OK;
    phi_problem held = *problem;
    phi_array room;
    double explained[SAMPLE_ROWS];
    PHI_TRY(phi_problem_hold_rows(&held));
    PHI_TRY(phi_new_array(problem->context, rows, 2, &room));
    *first = rows;
    for (int64_t output = 0; output < problem->outputs; output++) {
        double chance = 0;
        PHI_TRY(rotate_targets(&held, sample, output, room, explained));
        for (int64_t j = 0; j < half; j++) chance += explained[j] * explained[j] / (double)half;
        for (int64_t j = half; j < rows; j++) explained[j] *= explained[j] / chance;
        *first = phi_min(*first, half + phi_count_irrelevant(explained + half, rows - half));
    }
    return PHI_OK;
}

static phi_status add_sampled(const phi_problem *problem, phi_eigenvalues *found)
{
    const bool precomputed = problem->kernel.kind == PHI_KERNEL_PRECOMPUTED;
    sample_spectrum sample = {0};
    int64_t rows = SAMPLE_ROWS;
    PHI_TRY(fit_sample(problem, 0, true, &rows));
    PHI_TRY(diagonalise_sample(problem, rows, &sample));
    int64_t first = rows / 2;
    if (precomputed) PHI_TRY(first_relevant(problem, &sample, &first));
    double trace = 0;
    for (int64_t j = 0; j < rows; j++) trace += sample.values[j];
    /* A negative eigenvalue shows how coarsely the kernel was rounded. */
    const double margin = 10, noise = margin * fmax(DBL_EPSILON * trace, -sample.values[0]);
    for (int64_t j = first; j < rows; j++)
        if (sample.values[j] > noise) found->values[found->count++] = sample.values[j];
    if (precomputed) {
        found->spread = fmax(trace - sample.mean, noise);
        found->offset = fmax(sample.mean, 0);
    }
    return phi_share_host(problem->context, &found->count, sizeof found->count);
}

static phi_status add_correlated(const phi_problem *problem, phi_eigenvalues *found)
{
    const phi_data *data = problem->data;
    const phi_price exact = phi_covariance_eigenvalues_price(problem);
    const phi_work pass = {.operation = PHI_OP_RISK,
                           .arithmetic = PHI_F64,
                           .x = phi_data_shape(data, data->rows),
                           .vectors = 1,
                           .loss = problem->loss.form};
    const double affordable =
        fmax(affordable_passes * phi_sweep_price(data, pass).seconds, affordable_seconds);
    double dear = !(exact.seconds <= affordable &&
                    exact.workspace <= (double)phi_memory_left(&problem->context->backend) / 2);
    PHI_TRY(phi_reduce_host(problem->context, &dear, 1, PHI_REDUCE_MAX));
    if (dear > 0) return add_sampled(problem, found);
    int64_t count = 0;
    bool abandoned = false;
    PHI_TRY(PHI_INTERRUPTIBLE(
        problem, phi_covariance_eigenvalues(problem, found->values + found->count, &count),
        &abandoned));
    if (!abandoned) found->count += count;
    return PHI_OK;
}

phi_status phi_estimate_eigenvalues(const phi_problem *problem, phi_eigenvalues *found)
{
    phi_arena *scratch = &problem->context->scratch;
    PHI_TRY(take_variances(problem, phi_max(problem->data->columns, SAMPLE_ROWS), found));
    const phi_arena_block *mark = scratch->newest;
    if (problem->kernel.kind == PHI_KERNEL_PRECOMPUTED) {
        found->count = 0;
        PHI_TRY(phi_check_square(problem));
        PHI_TRY(add_sampled(problem, found));
    } else {
        PHI_TRY(lower_to_bulk(problem, found->values));
        phi_arena_rewind(scratch, mark);
        keep_spanned(problem, found);
        phi_problem centred = *problem;
        centred.options.intercept |= problem->kernel.kind != PHI_KERNEL_NONE;
        PHI_TRY(phi_problem_drop_kernel(&centred));
        PHI_TRY(add_correlated(&centred, found));
    }
    phi_arena_rewind(scratch, mark);
    PHI_TRY(phi_share_host(problem->context, &found->spread, sizeof found->spread));
    PHI_TRY(phi_share_host(problem->context, &found->offset, sizeof found->offset));
    return phi_share_host(problem->context, found->values,
                          found->count * (int64_t)sizeof *found->values);
}

/* ---- Through a kernel */

/* The variance of the features that a direction of the columns gives, to first order. A polynomial
 * kernel's slope is taken at the dot product `at`. */
static double feature_variance(const phi_kernel_function *kernel, double variance, double at)
{
    const double gamma = kernel->gamma;
    switch (kernel->kind) {
    case PHI_KERNEL_RBF: return fmin(2 * gamma * variance, 1);
    case PHI_KERNEL_LAPLACIAN: return fmin(gamma * sqrt(variance), 1);
    case PHI_KERNEL_MATERN32:
    case PHI_KERNEL_MATERN52: return fmin(2 * gamma * gamma * variance, 1);
    case PHI_KERNEL_POLYNOMIAL:
        return kernel->degree * gamma * variance *
               pow(gamma * at + kernel->coef0, kernel->degree - 1);
    default: return variance;
    }
}

phi_kernel_scales phi_scales_at(const phi_problem *problem, const phi_eigenvalues *columns,
                                double gamma)
{
    phi_kernel_function kernel = problem->kernel;
    kernel.gamma = gamma;
    const double length = columns->spread + columns->offset;
    /* L1 distances add up over the columns. */
    const double terms = kernel.kind == PHI_KERNEL_LAPLACIAN ? (double)problem->data->columns : 1;
    phi_kernel_scales scales = {
        .spread = feature_variance(&kernel, terms * columns->spread, length), .diagonal = 1};
    if (kernel.kind == PHI_KERNEL_POLYNOMIAL)
        scales.diagonal = pow(gamma * length + kernel.coef0, kernel.degree);
    else if (kernel.kind == PHI_KERNEL_NONE || kernel.kind == PHI_KERNEL_LINEAR ||
             kernel.kind == PHI_KERNEL_PRECOMPUTED)
        scales.diagonal = length;
    if (kernel.kind != PHI_KERNEL_NONE)
        scales.rounding = DBL_EPSILON / tolerable_score_error * scales.diagonal /
                          sqrt((double)problem->moments.weighted_rows);
    if (!isnormal(scales.spread)) scales.spread = isnormal(scales.diagonal) ? scales.diagonal : 1;
    scales.smallest = scales.spread;
    for (int64_t j = 0; j < columns->count; j++) {
        const double value = feature_variance(&kernel, columns->values[j],
                                              kernel.coef0 > 0 ? columns->offset : length);
        if (!(value > scales.rounding)) continue;
        scales.smallest = fmin(scales.smallest, value);
        scales.largest = fmax(scales.largest, value);
    }
    return scales;
}

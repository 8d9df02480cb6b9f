/* The rows of a race: generated with a known eta, or the caller's, split in two. */
#include "theory/race.h"

#include "core/random.h"
#include "core/views.h"

enum { TRUTH_STREAM = 0x7ace0, TRAINING_STREAM, EVALUATION_STREAM, SPLIT_STREAM };
enum { CELL_REACH = 24 };

/* Neighbouring columns are correlated, as in real data. With independent ones the first gradient
 * already points at the answer, and there would be no race. */
static const double gaussian_correlation = 0.8;
/* Below 1, so that the best score of every loss is finite. */
static const double clearest = 0.9;
static const double signs[] = {-1, 1};

const char *phi_race_data_name(phi_race_data data)
{
    static const char *const names[] = {"cells", "gaussian"};
    return (size_t)data < sizeof names / sizeof *names ? names[data] : NULL;
}

/* @param position  uniform on (-1, 1), and 0 on the boundary. */
static double eta_at(const phi_course *course, double position)
{
    return (1 + copysign(clearest * pow(fabs(position), course->options.noise), position)) / 2;
}

static phi_status new_rows(phi_course *course, int64_t count, phi_array *rows)
{
    const phi_race_options *options = &course->options;
    void *values = NULL;
    PHI_TRY(phi_arena_host(&course->arena, count,
                           (size_t)(options->columns * phi_type_bytes(options->type)), &values));
    *rows = phi_transposed(
        phi_array_of(PHI_MEMORY_HOST, options->type, values, options->columns, count));
    return PHI_OK;
}

static void copy_rows(phi_array to, phi_array from)
{
    memcpy(to.values, from.values, (size_t)(to.rows * to.columns * phi_type_bytes(to.type)));
}

static phi_status bind(phi_course *course, const phi_matrix *x, const double *labels,
                       const double *weights, phi_data **data)
{
    const phi_matrix y = phi_dense_f64(labels, x->rows, 1), s = phi_dense_f64(weights, x->rows, 1);
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    options.weights = weights ? &s : NULL;
    options.classes = signs;
    options.class_count = 2;
    PHI_TRY(phi_data_create(course->context, x, &y, &options, data));
    course->owned[data != &course->training] = *data;
    return PHI_OK;
}

static phi_status new_points(phi_course *course, int64_t count)
{
    PHI_TRY(PHI_ARENA_NEW(&course->arena, count, &course->eta));
    return PHI_ARENA_NEW(&course->arena, count, &course->scores);
}

/* Cell j has 1 in column j and half as much in each column further away. That matrix is invertible,
 * so linear scores can take any value in each cell. */
static phi_status make_cells(phi_course *course, phi_array training, double *training_eta)
{
    const int64_t d = course->options.columns;
    int64_t *order = NULL;
    phi_array cells;
    PHI_TRY(new_rows(course, d, &cells));
    PHI_TRY(new_points(course, d));
    PHI_TRY(PHI_ARENA_NEW(&course->arena, d, &order));
    for (int64_t j = 0; j < d; j++) order[j] = j;
    phi_random random = phi_random_of(course->options.seed, TRUTH_STREAM);
    phi_shuffle(&random, order, d);
    for (int64_t j = 0; j < d; j++) {
        course->eta[j] = eta_at(course, (double)(2 * order[j] + 1 - d) / (double)d);
        for (int64_t k = phi_max(j - CELL_REACH, 0); k < phi_min(j + CELL_REACH + 1, d); k++)
            phi_set_element(cells, j, k, exp2(-fabs((double)(j - k))));
    }
    course->points = phi_array_matrix(cells);
    for (int64_t i = 0; i < training.rows; i++) {
        const int64_t cell = phi_random_below(&random, d);
        copy_rows(phi_row_range(training, i, 1), phi_row_range(cells, cell, 1));
        training_eta[i] = course->eta[cell];
    }
    return PHI_OK;
}

/* Each column is a share of the one before plus a fresh normal. The true score mixes those normals,
 * so it is a standard normal and linear in the columns. */
static void draw_gaussian(const phi_course *course, uint64_t stream, const double *direction,
                          phi_array rows, double *eta)
{
    const double fresh_share = sqrt(1 - gaussian_correlation * gaussian_correlation);
    phi_random random = phi_random_of(course->options.seed, stream);
    for (int64_t i = 0; i < rows.rows; i++) {
        double value = 0, score = 0;
        for (int64_t j = 0; j < rows.columns; j++) {
            const double normal = phi_random_normal(&random);
            value = j == 0 ? normal : gaussian_correlation * value + fresh_share * normal;
            phi_set_element(rows, i, j, value);
            score += direction[j] * normal;
        }
        eta[i] = eta_at(course, erf(score * M_SQRT1_2));
    }
}

static phi_status bind_population(phi_course *course, phi_array twice)
{
    const int64_t count = twice.rows / 2;
    double *labels = NULL, *weights = NULL;
    PHI_TRY(PHI_ARENA_NEW(&course->arena, twice.rows, &labels));
    PHI_TRY(PHI_ARENA_NEW(&course->arena, twice.rows, &weights));
    copy_rows(phi_row_range(twice, count, count), twice);
    for (int64_t i = 0; i < count; i++) {
        labels[i] = 1;
        weights[i] = course->eta[i];
        labels[count + i] = -1;
        weights[count + i] = 1 - course->eta[i];
    }
    const phi_matrix x = phi_array_matrix(twice);
    return bind(course, &x, labels, weights, &course->population);
}

static phi_status make_gaussian(phi_course *course, phi_array training, double *training_eta)
{
    const int64_t d = course->options.columns, count = course->options.evaluation_rows;
    double *direction = NULL, length = 0;
    PHI_TRY(PHI_ARENA_NEW(&course->arena, d, &direction));
    phi_random random = phi_random_of(course->options.seed, TRUTH_STREAM);
    for (int64_t j = 0; j < d; j++) direction[j] = phi_random_normal(&random);
    for (int64_t j = 0; j < d; j++) length = hypot(length, direction[j]);
    for (int64_t j = 0; j < d; j++) direction[j] /= length;
    phi_array twice;
    PHI_TRY(new_rows(course, 2 * count, &twice));
    PHI_TRY(new_points(course, count));
    const phi_array points = phi_row_range(twice, 0, count);
    draw_gaussian(course, TRAINING_STREAM, direction, training, training_eta);
    draw_gaussian(course, EVALUATION_STREAM, direction, points, course->eta);
    course->points = phi_array_matrix(points);
    return bind_population(course, twice);
}

static phi_status check_shape(const phi_course *course)
{
    const phi_race_options *options = &course->options;
    if (!phi_race_data_name(options->data))
        return phi_fail(PHI_ERROR_ARGUMENT, "there is no kind of data %d", (int)options->data);
    if (options->type != PHI_F64 && options->type != PHI_F32)
        return phi_fail(PHI_ERROR_ARGUMENT, "the type must be PHI_F64 or PHI_F32");
    if (options->rows < 2 || options->columns < 2 || options->evaluation_rows < 1)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "a race needs at least 2 rows, 2 columns and 1 evaluation row");
    if (!(isfinite(options->noise) && options->noise >= 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "the noise must be finite and at least 0, not %g",
                        options->noise);
    const double points = options->data == PHI_RACE_CELLS ? (double)options->columns
                                                          : 2 * (double)options->evaluation_rows;
    const double row_bytes = (double)options->columns * (double)phi_type_bytes(options->type);
    return phi_require_memory(course->context, ((double)options->rows + points) * row_bytes,
                              "the race's data", "try fewer rows or columns");
}

phi_status phi_generate_course(phi_course *course)
{
    const phi_race_options *options = &course->options;
    phi_array rows;
    double *labels = NULL; /* at first, the rows' eta */
    PHI_TRY(check_shape(course));
    PHI_TRY(new_rows(course, options->rows, &rows));
    PHI_TRY(PHI_ARENA_NEW(&course->arena, options->rows, &labels));
    PHI_TRY((options->data == PHI_RACE_CELLS ? make_cells : make_gaussian)(course, rows, labels));
    phi_random random = phi_random_of(options->seed, SPLIT_STREAM);
    for (int64_t i = 0; i < options->rows; i++)
        labels[i] = signs[phi_random_uniform(&random) < labels[i]];
    const phi_matrix x = phi_array_matrix(rows);
    return bind(course, &x, labels, NULL, &course->training);
}

/* Some of the caller's rows, on the host. */
typedef struct portion {
    phi_matrix x;
    double *labels, *weights;
} portion;

enum { TRAINING, HELD_OUT, LEFT_OUT };

/* Hold out a share of each class. A row without weight is left out, or a batch could be empty. */
static phi_status deal_rows(phi_course *course, const phi_data *data, const double *targets,
                            const double *weights, double share, char **fates)
{
    int64_t *order = NULL;
    PHI_TRY(PHI_NEW_HOST(course->context, data->rows, &order));
    PHI_TRY(PHI_NEW_HOST(course->context, data->rows, fates));
    for (int64_t i = 0; i < data->rows; i++) order[i] = i;
    phi_random random = phi_random_of(course->options.seed, SPLIT_STREAM);
    phi_shuffle(&random, order, data->rows);
    double owed[2] = {0, 0};
    for (int64_t i = 0; i < data->rows; i++) {
        const int64_t row = order[i];
        double *debt = &owed[targets[row] == data->labels.classes[1]];
        if (weights[row] > 0) *debt += share;
        (*fates)[row] = weights[row] == 0 ? LEFT_OUT : *debt >= 1 ? HELD_OUT : TRAINING;
        if (*debt >= 1) *debt -= 1;
    }
    return PHI_OK;
}

/* Copy the rows that are not held out, or with `wanted` = HELD_OUT those that are. */
static phi_status copy_portion(phi_course *course, phi_data *data, double share, char wanted,
                               portion *copy)
{
    double *targets = NULL, *weights = NULL;
    char *fates = NULL;
    int64_t *numbers = NULL, count = 0;
    PHI_TRY(phi_data_download(data, &targets, &weights));
    PHI_TRY(deal_rows(course, data, targets, weights, share, &fates));
    PHI_TRY(PHI_NEW_HOST(course->context, data->rows, &numbers));
    for (int64_t i = 0; i < data->rows; i++) {
        if (fates[i] != wanted) continue;
        numbers[count] = i;
        targets[count] = signs[targets[i] == data->labels.classes[1]];
        weights[count++] = weights[i];
    }
    if (count == 0)
        return phi_fail(PHI_ERROR_DATA, "%lld rows are too few to hold out %g of them",
                        (long long)data->rows, share);
    PHI_TRY(PHI_ARENA_COPY(&course->arena, targets, count, &copy->labels));
    PHI_TRY(PHI_ARENA_COPY(&course->arena, data->weighted ? weights : NULL, count, &copy->weights));
    return phi_data_copy_rows(data, numbers, count, &course->arena, &copy->x);
}

static phi_status take_portion(phi_course *course, phi_data *data, double share, char wanted,
                               phi_data **taken)
{
    portion copy = {.labels = NULL};
    PHI_TRY(phi_enter_data(data));
    PHI_TRY(phi_leave_together(course->context, copy_portion(course, data, share, wanted, &copy)));
    if (wanted == TRAINING) course->weights = copy.weights;
    return bind(course, &copy.x, copy.labels, copy.weights, taken);
}

phi_status phi_split_course(phi_course *course, phi_data *data, phi_data *held_out)
{
    const double share = held_out ? 0 : course->options.holdout;
    if (!held_out && !(share > 0 && share < 1))
        return phi_fail(PHI_ERROR_ARGUMENT, "the holdout must be between 0 and 1, not %g", share);
    if (held_out && held_out->columns != data->columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "the held-out rows have %lld columns, not %lld",
                        (long long)held_out->columns, (long long)data->columns);
    PHI_TRY(phi_enter_data(data));
    PHI_TRY(phi_leave_together(course->context, phi_data_find_classes(data)));
    if (data->labels.class_count != 2)
        return phi_fail(PHI_ERROR_DATA, "a race needs two classes, and the labels have %lld",
                        (long long)data->labels.class_count);
    course->held_out = held_out;
    course->held_out_classes = held_out ? data->labels.classes : signs;
    PHI_TRY(take_portion(course, data, share, TRAINING, &course->training));
    return held_out ? PHI_OK : take_portion(course, data, share, HELD_OUT, &course->held_out);
}

void phi_course_free(phi_course *course)
{
    phi_data_free(course->owned[0]);
    phi_data_free(course->owned[1]);
    phi_arena_rewind(&course->arena, NULL);
}

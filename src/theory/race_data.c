/* The rows of a race: generated with a known eta, or the caller's, split in two. */
#include "theory/race.h"

#include "core/random.h"
#include "core/views.h"

enum { TRUTH_STREAM = 0x7ace0, TRAINING_STREAM, EVALUATION_STREAM, SPLIT_STREAM };
enum { CELL_BANDWIDTH = 24 };

/* Correlation of neighbouring columns. With independent columns the first gradient already points
 * at the optimum, and all methods would tie. */
static const double gaussian_correlation = 0.8;
/* The largest |2 eta - 1|. Below 1, so that every loss has a finite Bayes predictor. */
static const double max_label_margin = 0.9;
/* Where one class has more of the weight than this, a constant's error is too small to race on. */
static const double dominant_share = 0.85;
static const double signs[] = {-1, 1};

const char *phi_race_data_name(phi_race_data data)
{
    static const char *const names[] = {"cells", "gaussian"};
    return (size_t)data < sizeof names / sizeof *names ? names[data] : NULL;
}

/* 2 eta - 1 = 0.9 sign(t) |t|^noise, where t = `position` is uniform on (-1, 1). */
static double eta_at(const phi_experiment *experiment, double position)
{
    return (1 +
            copysign(max_label_margin * pow(fabs(position), experiment->options.noise), position)) /
           2;
}

static phi_status new_rows(phi_experiment *experiment, int64_t count, phi_array *rows)
{
    const phi_race_options *options = &experiment->options;
    void *values = NULL;
    PHI_TRY(phi_arena_host(&experiment->arena, count,
                           (size_t)(options->columns * phi_type_bytes(options->type)), &values));
    *rows = phi_transposed(
        phi_array_of(PHI_MEMORY_HOST, options->type, values, options->columns, count));
    return PHI_OK;
}

static void copy_rows(phi_array to, phi_array from)
{
    memcpy(to.values, from.values, (size_t)(to.rows * to.columns * phi_type_bytes(to.type)));
}

static phi_status bind(phi_experiment *experiment, const phi_matrix *x, const double *labels,
                       const double *weights, phi_data **data)
{
    const phi_matrix y = phi_dense_f64(labels, x->rows, 1), s = phi_dense_f64(weights, x->rows, 1);
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    options.weights = weights ? &s : NULL;
    if (data != &experiment->held_out) { /* those may lack a class, or have another */
        options.classes = experiment->classes;
        options.class_count = experiment->class_count;
    }
    PHI_TRY(phi_data_create(experiment->context, x, &y, &options, data));
    experiment->owned[data != &experiment->training] = *data;
    return PHI_OK;
}

static phi_status new_points(phi_experiment *experiment, int64_t count)
{
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, count, &experiment->eta));
    return PHI_ARENA_NEW(&experiment->arena, count, &experiment->scores);
}

/* Row j of the cells is x_jk = 2^-|j - k|. That matrix is invertible, so linear scores can take any
 * value in each cell. */
static phi_status make_cells(phi_experiment *experiment, phi_array training, double *training_eta)
{
    const int64_t d = experiment->options.columns;
    int64_t *order = NULL;
    phi_array cells;
    PHI_TRY(new_rows(experiment, d, &cells));
    PHI_TRY(new_points(experiment, d));
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, d, &order));
    for (int64_t j = 0; j < d; j++) order[j] = j;
    phi_random random = phi_random_of(experiment->options.seed, TRUTH_STREAM);
    phi_shuffle(&random, order, d);
    for (int64_t j = 0; j < d; j++) {
        experiment->eta[j] = eta_at(experiment, (double)(2 * order[j] + 1 - d) / (double)d);
        for (int64_t k = phi_max(j - CELL_BANDWIDTH, 0); k < phi_min(j + CELL_BANDWIDTH + 1, d);
             k++)
            phi_set_element(cells, j, k, exp2(-fabs((double)(j - k))));
    }
    experiment->points = phi_array_matrix(cells);
    for (int64_t i = 0; i < training.rows; i++) {
        const int64_t cell = phi_random_below(&random, d);
        copy_rows(phi_row_range(training, i, 1), phi_row_range(cells, cell, 1));
        training_eta[i] = experiment->eta[cell];
    }
    return PHI_OK;
}

/* AR(1) columns: x_j = rho x_(j-1) + sqrt(1 - rho^2) z_j, for independent standard normals z. The
 * true score is direction.z, which is standard normal and linear in x. */
static void draw_gaussian(const phi_experiment *experiment, uint64_t stream,
                          const double *direction, phi_array rows, double *eta)
{
    const double innovation_scale = sqrt(1 - gaussian_correlation * gaussian_correlation);
    phi_random random = phi_random_of(experiment->options.seed, stream);
    for (int64_t i = 0; i < rows.rows; i++) {
        double value = 0, score = 0;
        for (int64_t j = 0; j < rows.columns; j++) {
            const double normal = phi_random_normal(&random);
            value = j == 0 ? normal : gaussian_correlation * value + innovation_scale * normal;
            phi_set_element(rows, i, j, value);
            score += direction[j] * normal;
        }
        eta[i] = eta_at(experiment, erf(score * M_SQRT1_2));
    }
}

static phi_status bind_population(phi_experiment *experiment, phi_array twice)
{
    const int64_t count = twice.rows / 2;
    double *labels = NULL, *weights = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, twice.rows, &labels));
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, twice.rows, &weights));
    copy_rows(phi_row_range(twice, count, count), twice);
    for (int64_t i = 0; i < count; i++) {
        labels[i] = 1;
        weights[i] = experiment->eta[i];
        labels[count + i] = -1;
        weights[count + i] = 1 - experiment->eta[i];
    }
    const phi_matrix x = phi_array_matrix(twice);
    return bind(experiment, &x, labels, weights, &experiment->population);
}

static phi_status make_gaussian(phi_experiment *experiment, phi_array training,
                                double *training_eta)
{
    const int64_t d = experiment->options.columns, count = experiment->options.evaluation_rows;
    double *direction = NULL, length = 0;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, d, &direction));
    phi_random random = phi_random_of(experiment->options.seed, TRUTH_STREAM);
    for (int64_t j = 0; j < d; j++) direction[j] = phi_random_normal(&random);
    for (int64_t j = 0; j < d; j++) length = hypot(length, direction[j]);
    for (int64_t j = 0; j < d; j++) direction[j] /= length;
    phi_array twice;
    PHI_TRY(new_rows(experiment, 2 * count, &twice));
    PHI_TRY(new_points(experiment, count));
    const phi_array points = phi_row_range(twice, 0, count);
    draw_gaussian(experiment, TRAINING_STREAM, direction, training, training_eta);
    draw_gaussian(experiment, EVALUATION_STREAM, direction, points, experiment->eta);
    experiment->points = phi_array_matrix(points);
    return bind_population(experiment, twice);
}

static phi_status check_shape(const phi_experiment *experiment)
{
    const phi_race_options *options = &experiment->options;
    if (!phi_race_data_name(options->data))
        return phi_fail(PHI_ERROR_ARGUMENT, "there is no kind of data %d", (int)options->data);
    if (options->type != PHI_F64 && options->type != PHI_F32)
        return phi_fail(PHI_ERROR_ARGUMENT, "the type must be PHI_F64 or PHI_F32");
    if (options->criterion != PHI_CRITERION_ERROR)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "a race on generated rows is scored by its error");
    if (options->rows < 2 || options->columns < 2 || options->evaluation_rows < 1)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "a race needs at least 2 rows, 2 columns and 1 evaluation row");
    if (!(isfinite(options->noise) && options->noise >= 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "the noise must be finite and at least 0, not %g",
                        options->noise);
    const double points = options->data == PHI_RACE_CELLS ? (double)options->columns
                                                          : 2 * (double)options->evaluation_rows;
    const double row_bytes = (double)options->columns * (double)phi_type_bytes(options->type);
    return phi_require_memory(experiment->context, ((double)options->rows + points) * row_bytes,
                              "the race's data", "try fewer rows or columns");
}

phi_status phi_generate_race_data(phi_experiment *experiment)
{
    const phi_race_options *options = &experiment->options;
    phi_array rows;
    double *labels = NULL; /* at first, the rows' eta */
    experiment->classes = signs;
    experiment->class_count = 2;
    if (options->criterion == PHI_CRITERION_AUTO)
        experiment->options.criterion = PHI_CRITERION_ERROR;
    PHI_TRY(check_shape(experiment));
    PHI_TRY(new_rows(experiment, options->rows, &rows));
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, options->rows, &labels));
    PHI_TRY(
        (options->data == PHI_RACE_CELLS ? make_cells : make_gaussian)(experiment, rows, labels));
    phi_random random = phi_random_of(options->seed, SPLIT_STREAM);
    for (int64_t i = 0; i < options->rows; i++)
        labels[i] = signs[phi_random_uniform(&random) < labels[i]];
    const phi_matrix x = phi_array_matrix(rows);
    return bind(experiment, &x, labels, NULL, &experiment->training);
}

/* Some of the caller's rows, on the host. */
typedef struct row_subset {
    phi_matrix x;
    double *labels, *weights;
} row_subset;

enum { TRAINING, HELD_OUT, LEFT_OUT };

/* A stratified split. Rows of weight 0 are left out, since a batch of them would have no mean. */
static phi_status split_rows(phi_experiment *experiment, const phi_data *data,
                             const double *targets, const double *weights, double share,
                             char **roles)
{
    int64_t *order = NULL;
    double *quotas = NULL;
    PHI_TRY(PHI_NEW_HOST(data->context, data->rows, &order));
    PHI_TRY(PHI_NEW_HOST(data->context, data->rows, roles));
    PHI_TRY(PHI_NEW_HOST(data->context, data->labels.class_count, &quotas));
    for (int64_t i = 0; i < data->rows; i++) order[i] = i;
    /* Shares are rounded to the nearest row, so that a quarter of a class of two is one. */
    for (int64_t c = 0; c < data->labels.class_count; c++) quotas[c] = 0.5;
    phi_random random = phi_random_of(experiment->options.seed, SPLIT_STREAM);
    phi_shuffle(&random, order, data->rows);
    for (int64_t i = 0; i < data->rows; i++) {
        const int64_t row = order[i];
        double *quota = &quotas[phi_class_index(&data->labels, targets[row])];
        if (weights[row] > 0) *quota += share;
        (*roles)[row] = weights[row] == 0 ? LEFT_OUT : *quota >= 1 ? HELD_OUT : TRAINING;
        if (*quota >= 1) *quota -= 1;
    }
    return PHI_OK;
}

/* Copy the rows whose role is `wanted`: TRAINING or HELD_OUT. */
static phi_status copy_subset(phi_experiment *experiment, phi_data *data, double share, char wanted,
                              row_subset *copy)
{
    double *targets = NULL, *weights = NULL;
    char *roles = NULL;
    int64_t *numbers = NULL, count = 0;
    PHI_TRY(phi_data_find_classes(data));
    PHI_TRY(phi_data_download(data, &targets, &weights));
    PHI_TRY(split_rows(experiment, data, targets, weights, share, &roles));
    PHI_TRY(PHI_NEW_HOST(data->context, data->rows, &numbers));
    for (int64_t i = 0; i < data->rows; i++) {
        if (roles[i] != wanted) continue;
        numbers[count] = i;
        targets[count] = targets[i];
        weights[count++] = weights[i];
    }
    if (count == 0)
        return phi_fail(PHI_ERROR_DATA, "%lld rows are too few to hold out %g of them",
                        (long long)data->rows, share);
    PHI_TRY(PHI_ARENA_COPY(&experiment->arena, targets, count, &copy->labels));
    PHI_TRY(PHI_ARENA_COPY(&experiment->arena, weights, count, &copy->weights));
    return phi_data_copy_rows(data, numbers, count, &experiment->arena, &copy->x);
}

static phi_status take_subset(phi_experiment *experiment, phi_data *data, double share, char wanted,
                              row_subset *copy)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, copy_subset(experiment, data, share, wanted, copy));
}

static phi_status bind_held_out(phi_experiment *experiment, phi_data *data, double share)
{
    row_subset rows = {.labels = NULL};
    PHI_TRY(take_subset(experiment, data, share, HELD_OUT, &rows));
    experiment->points = rows.x;
    experiment->held_out_labels = rows.labels;
    experiment->held_out_weights = data->weighted ? rows.weights : NULL;
    PHI_TRY(bind(experiment, &rows.x, rows.labels, experiment->held_out_weights,
                 &experiment->held_out));
    PHI_TRY(phi_enter_data(experiment->held_out));
    return phi_leave_together(experiment->context, phi_data_find_classes(experiment->held_out));
}

static phi_status choose_criterion(phi_experiment *experiment, double largest_share)
{
    phi_race_options *options = &experiment->options;
    const bool two = experiment->class_count == 2,
               mixed = experiment->held_out->labels.class_count > 1;
    if (options->criterion == PHI_CRITERION_AUTO) {
        const bool rare =
            largest_share > dominant_share && mixed && options->target_error == PHI_DEFAULT;
        options->criterion = !rare ? PHI_CRITERION_ERROR
                             : two ? PHI_CRITERION_AUC
                                   : PHI_CRITERION_BALANCED_ERROR;
    }
    if (options->criterion == PHI_CRITERION_AUC && !two)
        return phi_fail_suggesting(
            PHI_ERROR_UNSUPPORTED, PHI_OPTION_CRITERION,
            "a race on AUC needs two classes; with more, use balanced error");
    if (options->criterion != PHI_CRITERION_ERROR && !mixed)
        return phi_fail_suggesting(
            PHI_ERROR_DATA, PHI_OPTION_CRITERION,
            "the held-out rows are all of one class, so only their error can be measured");
    return PHI_OK;
}

static phi_status bind_training(phi_experiment *experiment, phi_data *data, double share)
{
    row_subset rows = {.labels = NULL};
    double *totals = NULL, total = 0, largest = 0;
    PHI_TRY(take_subset(experiment, data, share, TRAINING, &rows));
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, experiment->class_count, &totals));
    for (int64_t i = 0; i < rows.x.rows; i++) {
        double *own = &totals[phi_class_index(&data->labels, rows.labels[i])];
        *own += rows.weights[i];
        total += rows.weights[i];
        largest = fmax(largest, *own);
    }
    PHI_TRY(choose_criterion(experiment, largest / total));
    const bool balances = experiment->options.criterion == PHI_CRITERION_BALANCED_ERROR;
    for (int64_t i = 0; balances && i < rows.x.rows; i++)
        rows.weights[i] *= total / (double)experiment->class_count /
                           totals[phi_class_index(&data->labels, rows.labels[i])];
    experiment->weights = data->weighted || balances ? rows.weights : NULL;
    return bind(experiment, &rows.x, rows.labels, experiment->weights, &experiment->training);
}

phi_status phi_split_race_data(phi_experiment *experiment, phi_data *data, phi_data *held_out)
{
    const double share = held_out ? 0 : experiment->options.holdout;
    if (!held_out && !(share > 0 && share < 1))
        return phi_fail(PHI_ERROR_ARGUMENT, "the holdout must be between 0 and 1, not %g", share);
    if (held_out && held_out->columns != data->columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "the held-out rows have %lld columns, not %lld",
                        (long long)held_out->columns, (long long)data->columns);
    PHI_TRY(phi_data_classes(data, &experiment->classes, &experiment->class_count));
    if (experiment->class_count < 2)
        return phi_fail(PHI_ERROR_DATA,
                        "a race needs two classes or more, and the labels have one");
    PHI_TRY(held_out ? bind_held_out(experiment, held_out, 1)
                     : bind_held_out(experiment, data, share));
    return bind_training(experiment, data, share);
}

void phi_experiment_free(phi_experiment *experiment)
{
    phi_data_free(experiment->owned[0]);
    phi_data_free(experiment->owned[1]);
    phi_arena_rewind(&experiment->arena, NULL);
}

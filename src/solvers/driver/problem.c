/* From a caller's data and options to a problem. */
#include "solvers/driver/problem.h"

#include <float.h>
#include <math.h>

static phi_status check_range(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const int64_t width = data->columns + (problem->loss.margin ? 0 : data->target_count);
    for (int64_t j = 0; j < width; j++)
        if (!isfinite(problem->moments.deviations[j]))
            return phi_fail(PHI_ERROR_RANGE,
                            "the squares of column %lld of %s (from 0) overflow: rescale it",
                            (long long)(j < data->columns ? j : j - data->columns),
                            j < data->columns ? "x" : "y");
    return PHI_OK;
}

/* Keep a vector only if it does something, so that passes take their plain path. */
static phi_status keep_unless_neutral(phi_problem *problem, const double *values, double neutral,
                                      const double **on_host, const double **in_backend)
{
    const int64_t columns = problem->data->columns;
    *on_host = *in_backend = NULL;
    int64_t j = 0;
    while (j < columns && values[j] == neutral) j++;
    if (j == columns) return PHI_OK;
    phi_array copy;
    PHI_TRY(phi_new_copy(problem->context, phi_host_array(values, columns, 1), &copy));
    *on_host = values;
    *in_backend = copy.values;
    return PHI_OK;
}

/* Give the columns that vary only by rounding a deviation of 0, in a copy if there are any. */
static phi_status settle_constants(phi_problem *problem)
{
    const phi_data *data = problem->data;
    const phi_moments measured = problem->moments;
    for (int64_t j = 0; j < data->columns; j++) {
        if (measured.deviations[j] == 0 || !phi_is_constant(&measured, j, data->type)) continue;
        if (problem->moments.deviations == measured.deviations)
            PHI_TRY(PHI_ARENA_COPY(&problem->context->scratch, measured.deviations,
                                   data->columns + data->target_count,
                                   &problem->moments.deviations));
        problem->moments.deviations[j] = 0;
    }
    return PHI_OK;
}

/* Whether adding a constant to a column leaves the fit's predictions as they are. */
static bool ignores_offsets(const phi_fit_options *options)
{
    if (options->kernel == PHI_KERNEL_NONE) return options->intercept;
    return options->standardize || (options->kernel != PHI_KERNEL_PRECOMPUTED &&
                                    phi_kernel_measure(options->kernel) != PHI_DOT_PRODUCT);
}

/* Such a column's rounding must not be fitted, so a linear fit scales it by 0. A kernel model keeps
 * its scales, which must be above 0: there it shrinks to nothing beside the other columns, if its
 * rounding would show in their distances. */
static void silence_constants(const phi_problem *problem, const double *measured, double *scale)
{
    const int64_t columns = problem->data->columns;
    const phi_moments *moments = &problem->moments;
    double largest = 0;
    for (int64_t j = 0; j < columns; j++)
        largest = fmax(largest, moments->deviations[j] * scale[j]);
    if (largest == 0) largest = 1;
    const double unseen = 1e-12 * largest;
    for (int64_t j = 0; j < columns; j++) {
        if (measured[j] == moments->deviations[j]) continue;
        if (problem->options.kernel == PHI_KERNEL_NONE)
            scale[j] = 0;
        else if (measured[j] * scale[j] > unseen)
            scale[j] = fmax(DBL_EPSILON * largest / fabs(moments->means[j]), DBL_MIN);
    }
}

/* The mean to about a thousandth of the deviation. That centres a column as well, and has so few
 * bits that subtracting it from whole numbers, or from float32 values, is exact. */
static double short_mean(double mean, double deviation)
{
    const double unit = deviation > 0 ? ldexp(1, ilogb(deviation) - 10) : 0;
    return unit > 0 ? mean - remainder(mean, unit) : mean;
}

static phi_status choose_scaling(phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    const int64_t columns = problem->data->columns;
    const double *measured = problem->moments.deviations;
    PHI_TRY(check_range(problem));
    PHI_TRY(settle_constants(problem));
    const bool has_rounding = problem->moments.deviations != measured && ignores_offsets(options);
    if (!options->intercept && !options->standardize && !options->length_scales && !has_rounding)
        return PHI_OK;
    double *shift = NULL, *scale = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, columns, &shift));
    PHI_TRY(PHI_NEW_HOST(problem->context, columns, &scale));
    for (int64_t j = 0; j < columns; j++) {
        const double mean = problem->moments.means[j], deviation = problem->moments.deviations[j];
        if (options->kernel != PHI_KERNEL_NONE)
            shift[j] = options->standardize ? mean : 0;
        else if (options->intercept && fabs(mean) > deviation)
            shift[j] = short_mean(mean, deviation);
        scale[j] = options->standardize && deviation > 0 ? 1 / deviation : 1;
        if (options->length_scales) scale[j] /= options->length_scales[j];
    }
    if (has_rounding) silence_constants(problem, measured, scale);
    PHI_TRY(keep_unless_neutral(problem, shift, 0, &problem->host_shift, &problem->shift));
    return keep_unless_neutral(problem, scale, 1, &problem->host_scale, &problem->scale);
}

/* The mean variance of the columns that are not constant; 1 if all are. */
static double mean_variance(const phi_problem *problem)
{
    double mean = 1, count = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double deviation = problem->moments.deviations[j];
        if (deviation == 0) continue;
        count++;
        mean = mean * ((count - 1) / count) + deviation * deviation / count;
    }
    return mean;
}

/* The default makes the kernel's values independent of a unit that all the columns share. */
static phi_status resolve_gamma(phi_problem *problem)
{
    phi_fit_options *options = &problem->options;
    if (options->gamma != PHI_DEFAULT) return PHI_OK;
    const bool raw = !options->standardize && !options->length_scales;
    const double variance = raw ? mean_variance(problem) : 1;
    double unit = 1;
    switch (options->kernel) {
    case PHI_KERNEL_RBF:
    case PHI_KERNEL_POLYNOMIAL: unit = variance; break;
    case PHI_KERNEL_LAPLACIAN:
    case PHI_KERNEL_MATERN32:
    case PHI_KERNEL_MATERN52: unit = sqrt(variance); break;
    case PHI_KERNEL_NONE:
    case PHI_KERNEL_LINEAR:
    case PHI_KERNEL_PRECOMPUTED: break;
    }
    options->gamma = problem->kernel.gamma = 1 / (double)problem->data->columns / unit;
    if (isnormal(options->gamma)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE,
                    "columns with a mean variance of %g put gamma out of the range "
                    "of float64: standardise or rescale them",
                    variance);
}

phi_problem phi_problem_on(const phi_problem *problem, phi_data *data)
{
    phi_problem inner = *problem;
    inner.data = data;
    inner.options.standardize = 0;
    inner.options.length_scales = inner.shift = inner.scale = NULL;
    inner.host_shift = inner.host_scale = NULL;
    inner.warm_start = NULL;
    inner.bounds = NULL;
    inner.stands_in = true;
    return inner;
}

phi_status phi_problem_measure(phi_problem *problem)
{
    PHI_TRY(phi_data_moments(problem->data, problem->weights, &problem->moments));
    return choose_scaling(problem);
}

phi_status phi_problem_reweigh(phi_problem *problem, const double *weights)
{
    phi_array copy;
    PHI_TRY(phi_new_copy(problem->context, phi_host_array(weights, problem->data->rows, 1), &copy));
    problem->weights = copy.values;
    return phi_problem_measure(problem);
}

phi_status phi_problem_drop_kernel(phi_problem *problem)
{
    if (problem->kernel.kind == PHI_KERNEL_NONE) return PHI_OK;
    problem->kernel.kind = problem->options.kernel = PHI_KERNEL_NONE;
    problem->options.landmarks = 0;
    problem->options.solver = PHI_SOLVER_AUTO;
    return choose_scaling(problem);
}

phi_status phi_problem_weigh_classes(const phi_problem *problem, const double *targets,
                                     const double *weights, double **totals, int64_t *present)
{
    const phi_labels *labels = &problem->data->labels;
    PHI_TRY(PHI_NEW_HOST(problem->context, labels->class_count, totals));
    for (int64_t i = 0; i < problem->data->rows; i++)
        (*totals)[phi_class_index(labels, targets[i])] += weights[i];
    PHI_TRY(phi_reduce_host(problem->context, *totals, labels->class_count, PHI_REDUCE_SUM));
    *present = 0;
    for (int64_t c = 0; c < labels->class_count; c++) *present += (*totals)[c] > 0;
    return PHI_OK;
}

static phi_status balance_classes(const phi_problem *problem, const double *targets,
                                  double *weights)
{
    double *totals = NULL;
    int64_t present = 0;
    PHI_TRY(phi_problem_weigh_classes(problem, targets, weights, &totals, &present));
    const double each = problem->data->moments.total_weight / (double)present;
    for (int64_t i = 0; i < problem->data->rows; i++)
        if (weights[i] > 0)
            weights[i] =
                weights[i] / totals[phi_class_index(&problem->data->labels, targets[i])] * each;
    return PHI_OK;
}

phi_status phi_problem_download(const phi_problem *problem, double **targets, double **weights)
{
    const phi_fit_options *options = &problem->options;
    const phi_labels *labels = &problem->data->labels;
    PHI_TRY(phi_data_download(problem->data, targets, weights));
    if (!problem->loss.margin) return PHI_OK;
    double *factors = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, labels->class_count, &factors));
    for (int64_t c = 0; c < labels->class_count; c++) factors[c] = NAN;
    for (int64_t i = 0; i < options->class_weight_count; i++) {
        const double label = options->class_labels[i];
        const int64_t c = phi_class_index(labels, label);
        if (c < 0 || !isnan(factors[c]))
            return phi_fail(PHI_ERROR_ARGUMENT, "a class weight names the label %.17g, which %s",
                            label, c < 0 ? "the data lacks" : "already has one");
        factors[c] = options->class_weights[i];
    }
    for (int64_t i = 0; i < problem->data->rows; i++) {
        const int64_t c = phi_class_index(labels, (*targets)[i]);
        if (c < 0)
            return phi_fail(PHI_ERROR_DATA, "the label of row %lld changed between passes",
                            (long long)i);
        if (!isnan(factors[c])) (*weights)[i] *= factors[c];
    }
    return options->balance_classes ? balance_classes(problem, *targets, *weights) : PHI_OK;
}

static phi_status refuse_one_class(const phi_labels *labels, int64_t only)
{
    if (labels->class_names)
        return phi_fail(PHI_ERROR_DATA,
                        "a classifier needs two classes, but only one carries weight: %s",
                        labels->class_names[only]);
    return phi_fail(PHI_ERROR_DATA,
                    "a classifier needs two classes, but only one carries weight: %.17g",
                    labels->classes[only]);
}

phi_status phi_problem_check_classes(const phi_problem *problem, const double *targets,
                                     const double *weights)
{
    double *totals = NULL;
    int64_t present = 0, first = 0;
    PHI_TRY(phi_problem_weigh_classes(problem, targets, weights, &totals, &present));
    if (present == 0) return phi_fail(PHI_ERROR_DATA, "every row has weight 0");
    while (!(totals[first] > 0)) first++;
    return present == 1 ? refuse_one_class(&problem->data->labels, first) : PHI_OK;
}

static phi_status prepare_classes(phi_problem *problem)
{
    phi_data *data = problem->data;
    const bool reweighted =
        problem->options.class_weight_count > 0 || problem->options.balance_classes;
    PHI_TRY(phi_data_find_classes(data));
    if (data->labels.class_count < 2) return refuse_one_class(&data->labels, 0);
    problem->outputs = phi_class_outputs(&data->labels, problem->options.loss);
    if (!reweighted && !data->weighted && !data->classes_declared) return choose_scaling(problem);
    const phi_arena_block *mark = problem->context->scratch.newest;
    double *targets = NULL, *weights = NULL;
    PHI_TRY(phi_problem_download(problem, &targets, &weights));
    PHI_TRY(phi_problem_check_classes(problem, targets, weights));
    if (reweighted) return phi_problem_reweigh(problem, weights);
    phi_arena_rewind(&problem->context->scratch, mark);
    return choose_scaling(problem);
}

phi_status phi_problem_mu(const phi_problem *problem, phi_penalty_kind kind, double penalty,
                          double *mu)
{
    const char *name = kind == PHI_PENALTY_C ? "C" : kind == PHI_PENALTY_MU ? "mu" : "alpha";
    const double total = problem->moments.total_weight;
    const bool may_be_zero =
        phi_asks_for_l1(&problem->options) ||
        (problem->options.loss == PHI_LOSS_SQUARE && problem->kernel.kind == PHI_KERNEL_NONE);
    if (!(penalty >= 0 && isfinite(penalty)))
        return phi_fail(PHI_ERROR_ARGUMENT, "%s must be finite and not negative, not %g", name,
                        penalty);
    if (penalty == 0 && (kind == PHI_PENALTY_C || !may_be_zero))
        return phi_fail(
            PHI_ERROR_ARGUMENT, "%s must be above 0%s", name,
            kind == PHI_PENALTY_C ? "" : ": only linear ridge and fits with l1 can do without it");
    *mu = kind == PHI_PENALTY_MU  ? penalty
          : kind == PHI_PENALTY_C ? 0.5 / total / penalty
                                  : penalty / total;
    if (penalty > 0 && !isnormal(*mu))
        return phi_fail(PHI_ERROR_RANGE, "%s = %g puts mu out of the range of float64", name,
                        penalty);
    return PHI_OK;
}

static phi_status resolve_penalties(phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    if (options->penalty_kind == PHI_PENALTY_AUTO) return PHI_OK;
    if (options->penalties && options->penalty_count != problem->outputs)
        return phi_fail(PHI_ERROR_ARGUMENT, "there are %lld penalties for %lld outputs",
                        (long long)options->penalty_count, (long long)problem->outputs);
    double *mu = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &mu));
    for (int64_t output = 0; output < problem->outputs; output++)
        PHI_TRY(phi_problem_mu(problem, options->penalty_kind,
                               options->penalties ? options->penalties[output] : options->penalty,
                               &mu[output]));
    problem->mu = mu;
    return PHI_OK;
}

static phi_status check_warm_start(const phi_problem *problem)
{
    const phi_model *start = problem->warm_start;
    if (!start) return PHI_OK;
    if (start->columns != problem->data->columns || start->outputs != problem->outputs ||
        start->kernel.kind != problem->kernel.kind)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "the warm start has %lld columns, %lld outputs and kernel %s, but this fit "
                        "has %lld, %lld and %s",
                        (long long)start->columns, (long long)start->outputs,
                        phi_kernel_name(start->kernel.kind), (long long)problem->data->columns,
                        (long long)problem->outputs, phi_kernel_name(problem->kernel.kind));
    return PHI_OK;
}

phi_status phi_problem_prepare(phi_data *data, const phi_fit_options *options, phi_watch *watch,
                               phi_problem *problem)
{
    *problem = (phi_problem){.context = data->context,
                             .data = data,
                             .outputs = data->target_count,
                             .watch = watch,
                             .moments = data->moments};
    phi_fit_options *chosen = &problem->options;
    PHI_TRY(phi_read_fit_options(options, chosen));
    PHI_TRY(phi_require_same(data->context, phi_hash_fit_options(chosen), "options"));
    if (chosen->length_scales && chosen->length_scale_count != data->columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "there are %lld length scales for %lld columns",
                        (long long)chosen->length_scale_count, (long long)data->columns);
    problem->loss = phi_loss_shape_of(chosen->loss, chosen->loss_parameter);
    problem->kernel =
        (phi_kernel_function){chosen->kernel, chosen->degree, chosen->gamma, chosen->coef0};
    problem->warm_start = chosen->warm_start;
    problem->l1 = chosen->select_l1 ? 0 : chosen->l1;
    PHI_TRY(problem->loss.margin ? prepare_classes(problem) : choose_scaling(problem));
    PHI_TRY(resolve_gamma(problem));
    PHI_TRY(check_warm_start(problem));
    return resolve_penalties(problem);
}

/* A column that a linear fit scaled by 0 has the coefficient 0, and is kept like any constant. */
static phi_status copy_scales(const phi_problem *problem, phi_model *model)
{
    const phi_fit_options *options = &problem->options;
    if (!problem->host_scale || (options->kernel == PHI_KERNEL_NONE && !options->standardize))
        return PHI_OK;
    double *scale = NULL;
    PHI_TRY(PHI_ARENA_COPY(&model->arena, problem->host_scale, model->columns, &scale));
    for (int64_t j = 0; j < model->columns; j++)
        if (scale[j] == 0) scale[j] = 1;
    model->scale = scale;
    return PHI_OK;
}

static phi_status describe(const phi_problem *problem, phi_model *model)
{
    const phi_fit_options *options = &problem->options;
    const phi_data *data = problem->data;
    model->loss = options->loss;
    model->loss_parameter = options->loss_parameter;
    model->kernel = problem->kernel;
    model->intercept = options->intercept != 0;
    model->standardize = options->standardize != 0;
    model->rows = data->total_rows;
    model->total_weight = problem->moments.total_weight;
    for (int64_t output = 0; output < model->outputs; output++) {
        if (problem->mu) model->reports[output].mu = problem->mu[output];
        model->reports[output].l1 = problem->l1;
    }
    if (options->kernel == PHI_KERNEL_NONE)
        PHI_TRY(PHI_ARENA_COPY(&model->arena, problem->moments.deviations, data->columns,
                               &model->deviations));
    phi_labels labels = data->labels;
    if (!problem->loss.margin) phi_forget_classes(&labels);
    PHI_TRY(
        phi_labels_copy(&model->arena, &labels, data->columns, data->target_count, &model->labels));
    const bool centred =
        options->standardize && (options->intercept || options->kernel != PHI_KERNEL_NONE);
    PHI_TRY(PHI_ARENA_COPY(&model->arena, centred ? problem->moments.means : NULL, data->columns,
                           &model->shift));
    return copy_scales(problem, model);
}

phi_status phi_problem_new_model(const phi_problem *problem, phi_model **model)
{
    PHI_TRY(phi_model_new(problem->data->columns, problem->outputs, model));
    (*model)->arena.backend = (*model)->dual_arena.backend = &problem->context->backend;
    return phi_model_keep_if(describe(problem, *model), model);
}

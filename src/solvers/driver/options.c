/* What can be checked of a fit's options without its data. */
#include "solvers/driver/problem.h"

#include <math.h>

enum { HIGHEST_DEGREE = 64, LONGEST_GRID = 1 << 16 };

static phi_status refuse(const char *why)
{
    return phi_fail(PHI_ERROR_ARGUMENT, "%s", why);
}

static bool is_penalty_unit(phi_penalty_kind kind)
{
    return kind == PHI_PENALTY_ALPHA || kind == PHI_PENALTY_MU || kind == PHI_PENALTY_C;
}

static phi_status check_enumerators(const phi_fit_options *options)
{
    if (!phi_solver_name(options->solver)) return refuse("solver names no known solver");
    if (!phi_kernel_name(options->kernel)) return refuse("kernel names no known kernel");
    if (!phi_criterion_name(options->criterion))
        return refuse("criterion names no known criterion");
    if (!is_penalty_unit(options->penalty_kind) && options->penalty_kind != PHI_PENALTY_AUTO)
        return refuse("penalty_kind names no known kind");
    if (!is_penalty_unit(options->grid_kind)) return refuse("grid_kind must be alpha, mu or C");
    if (options->landmark_rule != PHI_LANDMARKS_UNIFORM &&
        options->landmark_rule != PHI_LANDMARKS_PIVOTED)
        return refuse("landmark_rule names no known rule");
    return PHI_OK;
}

static phi_status check_list(const double *values, int64_t count, const char *name)
{
    if (count < 0 || (count > 0) != (values != NULL))
        return phi_fail(PHI_ERROR_ARGUMENT, "%s and its count must be given together", name);
    return PHI_OK;
}

static phi_status check_lists(const phi_fit_options *options)
{
    PHI_TRY(check_list(options->penalties, options->penalty_count, "penalties"));
    PHI_TRY(check_list(options->grid, options->grid_count, "grid"));
    PHI_TRY(check_list(options->class_labels, options->class_weight_count, "class_labels"));
    PHI_TRY(check_list(options->class_weights, options->class_weight_count, "class_weights"));
    PHI_TRY(check_list(options->length_scales, options->length_scale_count, "length_scales"));
    PHI_TRY(check_list(options->l1_grid, options->l1_grid_count, "l1_grid"));
    PHI_TRY(check_list(options->gamma_grid, options->gamma_grid_count, "gamma_grid"));
    if (options->grid_count > LONGEST_GRID || options->l1_grid_count > LONGEST_GRID ||
        options->gamma_grid_count > LONGEST_GRID)
        return phi_fail(PHI_ERROR_ARGUMENT, "a grid holds at most %d values", LONGEST_GRID);
    for (int64_t i = 0; i < options->gamma_grid_count; i++)
        if (!(options->gamma_grid[i] > 0 && isfinite(options->gamma_grid[i])))
            return refuse("gamma must be finite and above 0");
    for (int64_t i = 0; i < options->l1_grid_count; i++)
        if (!(options->l1_grid[i] > 0 && isfinite(options->l1_grid[i])))
            return refuse("the candidates for l1 must be finite and above 0");
    for (int64_t i = 0; i < options->class_weight_count; i++)
        if (!(options->class_weights[i] >= 0) || isinf(options->class_weights[i]))
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "the weight of class %.17g must be finite and not negative",
                            options->class_labels[i]);
    for (int64_t j = 0; j < options->length_scale_count; j++)
        if (!(options->length_scales[j] > 0) || !isnormal(options->length_scales[j]))
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "length scale %lld (from 0) must be finite and above 0", (long long)j);
    return PHI_OK;
}

static phi_status check_kernel(const phi_fit_options *options)
{
    const phi_kernel kernel = options->kernel;
    if (options->landmarks < 0) return refuse("landmarks is negative");
    if (kernel == PHI_KERNEL_NONE && (options->landmarks > 0 || options->length_scales))
        return refuse("landmarks and length scales need a kernel");
    if (kernel == PHI_KERNEL_PRECOMPUTED && (options->standardize || options->length_scales))
        return refuse("a precomputed kernel cannot be standardised or given length scales");
    if (options->select_gamma && (kernel == PHI_KERNEL_NONE || kernel == PHI_KERNEL_LINEAR ||
                                  kernel == PHI_KERNEL_PRECOMPUTED))
        return refuse("choosing gamma needs a kernel that has one");
    if (options->gamma != PHI_DEFAULT && !(options->gamma > 0 && isfinite(options->gamma)))
        return refuse("gamma must be finite and above 0");
    if (!(options->coef0 >= 0 && isfinite(options->coef0)))
        return refuse(
            "coef0 must be finite and not negative, or the kernel is not positive semidefinite");
    if (options->degree < 1 || options->degree > HIGHEST_DEGREE)
        return phi_fail(PHI_ERROR_ARGUMENT, "degree must be from 1 to %d", HIGHEST_DEGREE);
    return PHI_OK;
}

static phi_status check_amplitude(const phi_fit_options *options)
{
    if (options->amplitude == PHI_DEFAULT) return PHI_OK;
    if (!(options->amplitude > 0 && isfinite(options->amplitude)))
        return refuse("amplitude must be finite and above 0");
    if (options->loss != PHI_LOSS_SQUARE || options->kernel == PHI_KERNEL_NONE ||
        options->landmarks > 0)
        return refuse("amplitude needs the square loss and a kernel, with no landmarks");
    return PHI_OK;
}

static phi_status check_l1(const phi_fit_options *options)
{
    if (!(options->l1 >= 0 && isfinite(options->l1)))
        return phi_fail(PHI_ERROR_ARGUMENT, "l1 must be finite and not negative, not %g",
                        options->l1);
    if (options->l1_grid && !options->select_l1) return refuse("l1_grid needs select_l1");
    if (phi_asks_for_l1(options) && options->kernel != PHI_KERNEL_NONE)
        return phi_fail_suggesting(PHI_ERROR_UNSUPPORTED, PHI_OPTION_L1,
                                   "an L1 penalty needs a linear model: a kernel has no "
                                   "coefficient for each column");
    return PHI_OK;
}

static phi_status check_classifier(const phi_fit_options *options, bool classifies)
{
    if ((options->class_weight_count > 0 || options->balance_classes) && !classifies)
        return refuse("class weights need a margin loss");
    if (options->class_weight_count > 0 && options->balance_classes)
        return refuse("give class_weights or balance_classes, not both");
    if (options->probabilities && !classifies) return refuse("probabilities need a margin loss");
    if (options->loss == PHI_LOSS_SOFTMAX && options->penalties)
        return refuse("the softmax loss has one penalty for all its outputs");
    if (options->loss == PHI_LOSS_SOFTMAX && options->kernel != PHI_KERNEL_NONE &&
        options->landmarks == 0)
        return phi_fail_suggesting(PHI_ERROR_UNSUPPORTED, PHI_OPTION_LANDMARKS,
                                   "with a kernel, the softmax loss needs landmarks");
    return PHI_OK;
}

static bool scores_classifiers(phi_criterion criterion)
{
    return criterion == PHI_CRITERION_ERROR || criterion == PHI_CRITERION_AUC ||
           criterion == PHI_CRITERION_LOG_LOSS || criterion == PHI_CRITERION_BALANCED_ERROR;
}

static phi_status check_selection(const phi_fit_options *options, bool classifies)
{
    const bool automatic = options->penalty_kind == PHI_PENALTY_AUTO;
    const bool folded = options->folds > 0 || options->fold_of_row;
    const phi_criterion criterion = options->criterion;
    if (options->grid && !automatic) return refuse("a grid needs PHI_PENALTY_AUTO");
    if (options->penalties && automatic) return refuse("penalties cannot be given and chosen too");
    if (options->folds < 0 || options->folds == 1)
        return refuse("cross-validation needs at least 2 folds");
    if (options->folds > 0 && options->fold_of_row)
        return refuse("give folds or fold_of_row, not both");
    if (options->gamma_grid && !options->select_gamma)
        return refuse("gamma_grid needs select_gamma");
    if (scores_classifiers(criterion) && !classifies)
        return phi_fail(PHI_ERROR_ARGUMENT, "the criterion %s needs a margin loss",
                        phi_criterion_name(criterion));
    if (criterion == PHI_CRITERION_R2 && classifies)
        return refuse("the criterion r2 needs a residual loss");
    if (!phi_is_closed_form(criterion)) return PHI_OK;
    if (phi_asks_for_l1(options))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the criterion %s does not hold with an L1 penalty",
                        phi_criterion_name(criterion));
    if (options->loss != PHI_LOSS_SQUARE || options->landmarks > 0 || folded)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the criterion %s needs the square loss, with no landmarks or folds",
                        phi_criterion_name(criterion));
    if (criterion == PHI_CRITERION_LIKELIHOOD && options->kernel == PHI_KERNEL_NONE)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the criterion likelihood needs a kernel");
    return PHI_OK;
}

phi_status phi_read_fit_options(const phi_fit_options *given, phi_fit_options *options)
{
    *options = PHI_FIT_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(options, given, "options"));
    PHI_TRY(phi_loss_resolve(options->loss, &options->loss_parameter));
    const unsigned properties = phi_loss_properties(options->loss);
    const bool classifies = (properties & PHI_LOSS_IS_MARGIN) != 0;
    if (!(properties & PHI_LOSS_IS_CONVEX))
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the %s loss is not convex: it can be evaluated, but not fitted",
                        phi_loss_name(options->loss));
    if (!(options->tolerance > 0 && isfinite(options->tolerance)))
        return refuse("the tolerance must be finite and above 0");
    if (options->max_passes < 0) return refuse("max_passes is negative");
    PHI_TRY(check_enumerators(options));
    PHI_TRY(check_lists(options));
    PHI_TRY(check_kernel(options));
    PHI_TRY(check_amplitude(options));
    PHI_TRY(check_l1(options));
    PHI_TRY(check_classifier(options, classifies));
    return check_selection(options, classifies);
}

static uint64_t hash_list(uint64_t hash, const double *values, int64_t count)
{
    return phi_hash(hash, values, values && count > 0 ? (size_t)count * sizeof *values : 0);
}

uint64_t phi_hash_fit_options(const phi_fit_options *options)
{
    const double numbers[] = {options->loss,
                              options->solver,
                              options->loss_parameter,
                              options->tolerance,
                              (double)options->max_passes,
                              options->intercept != 0,
                              options->standardize != 0,
                              options->keep_duals != 0,
                              options->penalty_kind,
                              options->penalty,
                              options->kernel,
                              options->degree,
                              options->gamma,
                              options->coef0,
                              options->amplitude,
                              (double)options->landmarks,
                              options->landmark_rule,
                              options->select_gamma != 0,
                              options->criterion,
                              options->grid_kind,
                              (double)options->folds,
                              options->l1,
                              options->select_l1 != 0,
                              options->path_walks_l1 != 0,
                              options->probabilities != 0,
                              options->balance_classes != 0};
    uint64_t hash = phi_hash(PHI_HASH_START, numbers, sizeof numbers);
    hash = phi_hash(hash, &options->seed, sizeof options->seed);
    hash = hash_list(hash, options->penalties, options->penalty_count);
    hash = hash_list(hash, options->class_labels, options->class_weight_count);
    hash = hash_list(hash, options->class_weights, options->class_weight_count);
    hash = hash_list(hash, options->length_scales, options->length_scale_count);
    hash = hash_list(hash, options->grid, options->grid_count);
    hash = hash_list(hash, options->l1_grid, options->l1_grid_count);
    hash = hash_list(hash, options->gamma_grid, options->gamma_grid_count);
    const phi_model *start = options->warm_start;
    return start ? hash_list(hash, start->coefficients, (start->terms + 1) * start->outputs) : hash;
}

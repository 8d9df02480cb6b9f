#include "solvers/methods/newton/working_set.h"

#include "solvers/driver/budget.h"

/* Scattered rows are slower to read, so a larger share of them saves nothing. */
static const double LARGEST_SHARE = 0.5;
/* A larger pilot costs more, and ends nearer the optimum. Beyond the largest it does not pay. */
static const double PILOT_SHARE = 0.06, LEAST_PILOT_ROWS = 1000, LARGEST_PILOT_SHARE = 0.25;
/* Copies of streamed rows take at most these shares of the rows, and of the free memory. */
static const double COPIED_SHARE = 0.3, COPIES_ROOM = 0.5;

enum { SET_VECTORS = 6 };

static int64_t capacity_of(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    if (data->resident) return data->rows;
    const double row_bytes =
        (double)(data->columns * phi_type_bytes(data->type)) + SET_VECTORS * sizeof(double);
    const double room = COPIES_ROOM * (double)phi_memory_left(&problem->context->backend);
    return (int64_t)fmin(COPIED_SHARE * (double)data->rows, room / row_bytes);
}

static phi_status allocate(void *state)
{
    phi_working_set *set = state;
    const phi_newton *newton = set->newton;
    phi_context *context = newton->context;
    phi_operator *features = newton->primal->features;
    phi_array *const vectors[SET_VECTORS] = {&set->scores,  &set->first_scores, &set->targets,
                                             &set->weights, &set->leverages,    &set->multipliers};
    if (features->streamed) PHI_TRY(features->ops->hold_copies(features, set->capacity));
    for (int k = 0; k < SET_VECTORS; k++)
        PHI_TRY(phi_new_array(context, set->capacity, 1, vectors[k]));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, newton->at.scores.rows, 1, &set->list));
    PHI_TRY(PHI_NEW_HOST(context, newton->size, &set->first_point));
    return PHI_NEW_HOST(context, newton->size, &set->tilt);
}

phi_status phi_working_set_create(phi_newton *newton, phi_working_set *set)
{
    const phi_problem *problem = &newton->primal->problem;
    const phi_operator *features = newton->primal->features;
    const bool wanted = newton->factor.sampler.usable || phi_loss_may_kink(&problem->loss);
    *set = (phi_working_set){.newton = newton, .capacity = problem->data->rows};
    if (features->streamed) set->capacity = capacity_of(problem);
    if (!wanted || (features->streamed && (!features->ops->hold_copies || problem->data->sparse)))
        return PHI_OK;
    return phi_allocate_if_room(problem, allocate, set, newton->factor.workspace, &set->usable);
}

/* Point *values, unless it is NULL, at a copy of those that belong to the listed rows. */
static phi_status take(const phi_working_set *set, phi_array *copy, int64_t count,
                       const double **values)
{
    phi_context *context = set->newton->context;
    if (!*values) return PHI_OK;
    copy->rows = count;
    PHI_RUN(context, take, *copy, phi_vector(context, *values, set->list.rows), set->list.values);
    *values = copy->values;
    return PHI_OK;
}

/* Narrow to the rows whose newton->curvatures are not 0, if they are few enough. They get these
 * weights. */
static phi_status narrow(phi_working_set *set, const double *weights)
{
    phi_newton *newton = set->newton;
    phi_operator *features = newton->primal->features;
    const double *scores = newton->at.scores.values;
    int64_t count;
    PHI_RUN(newton->context, select, newton->curvatures.values, set->list.rows, set->list.values,
            &count);
    PHI_TRY(phi_count_listed(features, count, set->capacity, &set->kept));
    set->share = (double)set->kept / (double)features->problem->data->total_rows;
    if (set->share <= 0 || set->share > LARGEST_SHARE) return PHI_OK;

    set->function = newton->function;
    set->first_passes = phi_passes_made(newton);
    set->first_step = newton->steps;
    phi_copy_vector(set->first_point, newton->at.point, newton->size);
    newton->narrowed = true;
    newton->function.weights = weights;
    PHI_TRY(take(set, &set->scores, count, &scores));
    PHI_TRY(take(set, &set->targets, count, &newton->function.targets));
    PHI_TRY(take(set, &set->weights, count, &newton->function.weights));
    PHI_TRY(take(set, &set->multipliers, count, &newton->function.multipliers));
    PHI_TRY(take(set, &set->leverages, count, &newton->factor.sampler.leverages));
    newton->factor.share = set->share;
    newton->scores = set->scores;
    set->first_scores.rows = count;
    PHI_RUN(newton->context, copy, set->first_scores, set->scores);
    return features->ops->narrow(features, set->list.values, count, set->share);
}

/* Half of a pilot is drawn by the size of the rows' duals at the best constant (Fithian and Hastie
 * 2014). Those of each class sum to the same, so a class is in the sample however rare it is. */
static phi_status draw_pilot(phi_newton *newton, double size, phi_array weights)
{
    phi_context *context = newton->context;
    const phi_row_function *function = &newton->primal->rows.function;
    const phi_array importances = newton->trial_scores;
    phi_sampler sampler = newton->factor.sampler;
    if (function->weights)
        PHI_RUN(context, copy, weights, phi_vector(context, function->weights, weights.rows));
    else
        PHI_RUN(context, fill, weights, 1);
    double mass;
    PHI_RUN(context, row_map, function, weights.rows, newton->scores.values, NULL,
            importances.values, NULL, NULL);
    PHI_RUN(context, combine, newton->spare, -1, importances, 0, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, importances, importances, newton->spare);
    PHI_TRY(phi_primal_dot(newton->primal, importances, weights, &mass));
    const double mean = mass / newton->primal->problem.moments.total_weight;
    PHI_RUN(context, combine, importances, isnormal(mean) ? 1 / mean : 0, importances, 1,
            phi_no_array());
    if (sampler.leverages)
        PHI_RUN(context, map, PHI_MAP_PRODUCT, importances, importances, sampler.all_leverages);
    sampler.leverages = importances.values;
    return phi_sample(&sampler, size, weights);
}

phi_status phi_working_set_enter_pilot(phi_working_set *set, double rows_a_column)
{
    phi_newton *newton = set->newton;
    const double rows = (double)newton->primal->problem.moments.weighted_rows;
    const double least = fmax(rows_a_column * (double)newton->primal->width, LEAST_PILOT_ROWS);
    const double size = fmax(PILOT_SHARE * rows, least);
    if (newton->at.warm || size > LARGEST_PILOT_SHARE * rows || !set->usable ||
        !newton->factor.sampler.usable)
        return PHI_OK;
    PHI_TRY(draw_pilot(newton, size, newton->curvatures));
    return narrow(set, newton->curvatures.values);
}

/* The tilt is what the set's own gradient lacks of the whole. */
static phi_status find_tilt(phi_working_set *set)
{
    phi_newton *newton = set->newton;
    phi_copy_vector(set->tilt, newton->gradient, newton->size);
    PHI_TRY(phi_newton_differentiate(newton));
    phi_add_multiple(set->tilt, -1, newton->gradient, newton->size);
    phi_add_multiple(newton->gradient, 1, set->tilt, newton->size);
    newton->mismatch = phi_penalty_mismatch(&newton->primal->penalty, newton->gradient);
    newton->tilt = set->tilt;
    return PHI_OK;
}

static phi_array all_multipliers(const phi_working_set *set)
{
    return phi_vector(set->newton->context, set->function.multipliers, set->list.rows);
}

phi_status phi_working_set_enter(phi_working_set *set, double radius)
{
    phi_newton *newton = set->newton;
    if (!set->usable) return PHI_OK;
    phi_row_function wide = newton->function;
    wide.loss = phi_loss_widened(wide.loss, radius);
    set->radius = radius;
    PHI_RUN(newton->context, row_map, &wide, newton->scores.rows, newton->scores.values, NULL, NULL,
            NULL, newton->curvatures.values);
    PHI_TRY(narrow(set, newton->function.weights));
    if (!newton->narrowed) return PHI_OK;
    /* Any update of the multipliers would give the other rows their duals, so they get them now. */
    PHI_RUN(newton->context, copy, all_multipliers(set), newton->at.duals);
    return find_tilt(set);
}

phi_status phi_working_set_drift(phi_working_set *set, double *drift)
{
    phi_newton *newton = set->newton;
    const phi_array change = phi_in_use(newton, newton->trial_scores);
    PHI_RUN(newton->context, combine, change, 1, set->scores, -1, set->first_scores);
    PHI_TRY(phi_primal_dot(newton->primal, change, change, drift));
    *drift = sqrt(*drift / (double)set->kept);
    return PHI_OK;
}

double phi_working_set_work(const phi_working_set *set)
{
    const phi_newton *newton = set->newton;
    const double steps = (double)(newton->steps - set->first_step);
    const double seconds = newton->factor.ready ? phi_factor_seconds(&newton->factor) : 0;
    return phi_passes_made(newton) - set->first_passes +
           steps * seconds / newton->primal->features->pass_seconds;
}

/* The function keeps its loss, which the set may have changed, and the set's multipliers. */
static phi_status widen(phi_working_set *set)
{
    phi_newton *newton = set->newton;
    phi_operator *features = newton->primal->features;
    if (newton->tilt)
        PHI_RUN(newton->context, scatter, all_multipliers(set), set->multipliers, set->list.values);
    set->function.loss = newton->function.loss;
    newton->function = set->function;
    newton->narrowed = false;
    newton->factor.share = 1;
    if (newton->factor.sampler.leverages)
        newton->factor.sampler.leverages = newton->factor.sampler.all_leverages.values;
    newton->scores = newton->at.scores;
    newton->tilt = NULL;
    return features->ops->narrow(features, NULL, 0, 1);
}

phi_status phi_working_set_drop(phi_working_set *set)
{
    set->newton->at.fresh = false;
    return widen(set);
}

phi_status phi_working_set_leave(phi_working_set *set, double first_loss)
{
    phi_newton *newton = set->newton;
    PHI_TRY(widen(set));
    phi_copy_vector(newton->direction, newton->at.point, newton->size);
    phi_add_multiple(newton->direction, -1, set->first_point, newton->size);
    phi_copy_vector(newton->at.point, set->first_point, newton->size);
    newton->loss = first_loss;
    return phi_newton_jump(newton);
}

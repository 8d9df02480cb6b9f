#include "solvers/methods/newton/working_set.h"

#include <math.h>

static const double LARGEST_SHARE = 0.5;
static const double PILOT_SHARE = 0.06, LARGEST_PILOT_SHARE = 0.25;
static const double LEAST_PILOT_ROWS = 1000;
/* Copies of streamed rows take at most these shares of the rows, and of the free memory. */
static const double COPIED_SHARE = 0.3, COPIES_ROOM = 0.5;

enum { SET_VECTORS = 6 };

static int64_t capacity_of(const phi_search *search)
{
    const phi_data *data = search->problem->data;
    if (data->resident) return search->rows;
    const double row_bytes =
        (double)(data->columns * phi_type_bytes(data->type)) + SET_VECTORS * sizeof(double);
    const double room = COPIES_ROOM * (double)phi_memory_left(&search->context->backend);
    return (int64_t)fmin(COPIED_SHARE * (double)search->rows, room / row_bytes);
}

phi_status phi_working_set_create(phi_search *search, phi_working_set *set)
{
    phi_context *context = search->context;
    phi_operator *features = search->features;
    const bool copies = !features->ops->narrow;
    *set = (phi_working_set){0};
    if (copies && (!features->own_columns || search->problem->data->sparse)) return PHI_OK;
    const int64_t rows = set->capacity = capacity_of(search);
    const double bytes = sizeof(double) * (double)(search->rows + SET_VECTORS * rows) +
                         (copies ? phi_row_copies_bytes(features, rows) : 0);
    PHI_TRY(phi_search_has_room(search, bytes, &set->usable));
    if (!set->usable) return PHI_OK;
    if (copies) PHI_TRY(phi_row_operator_keep_copies(features, rows));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, search->rows, 1, &set->list));
    PHI_TRY(phi_new_array(context, rows, 1, &set->scores));
    PHI_TRY(phi_new_array(context, rows, 1, &set->first_scores));
    PHI_TRY(phi_new_array(context, rows, 1, &set->targets));
    PHI_TRY(phi_new_array(context, rows, 1, &set->weights));
    PHI_TRY(phi_new_array(context, rows, 1, &set->leverages));
    PHI_TRY(phi_new_array(context, rows, 1, &set->multipliers));
    PHI_TRY(PHI_NEW_HOST(context, search->width + 1, &set->first_point));
    return PHI_NEW_HOST(context, search->width + 1, &set->tilt);
}

/* List the rows whose newton->curvatures are not 0. */
static phi_status select_rows(phi_working_set *set, phi_newton *newton, int64_t *count)
{
    phi_search *search = newton->search;
    PHI_RUN(search->context, select, newton->curvatures.values, search->rows, set->list.values,
            count);
    double totals[] = {(double)*count, *count > set->capacity};
    PHI_TRY(phi_reduce_host(search->context, totals, 2, PHI_REDUCE_SUM));
    set->share = totals[0] / (double)search->problem->data->total_rows;
    set->active = set->share > 0 && set->share <= LARGEST_SHARE && totals[1] == 0;
    return PHI_OK;
}

/* Point *values, unless it is NULL, at a copy of those that belong to the listed rows. */
static phi_status take(const phi_working_set *set, phi_search *search, phi_array *copy,
                       int64_t count, const double **values)
{
    if (!*values) return PHI_OK;
    copy->rows = count;
    PHI_RUN(search->context, take, *copy, phi_vector(search->context, *values, search->rows),
            set->list.values);
    *values = copy->values;
    return PHI_OK;
}

static phi_status take_rows(phi_working_set *set, phi_newton *newton, int64_t count)
{
    phi_search *search = newton->search;
    const double *scores = search->scores.values;
    PHI_TRY(take(set, search, &set->scores, count, &scores));
    PHI_TRY(take(set, search, &set->targets, count, &newton->function.targets));
    PHI_TRY(take(set, search, &set->weights, count, &newton->function.weights));
    PHI_TRY(take(set, search, &set->multipliers, count, &newton->function.multipliers));
    PHI_TRY(take(set, search, &set->leverages, count, &newton->factor.sampler.leverages));
    phi_copy_point(search, set->first_point, search->point);
    set->first_passes = search->features->passes;
    set->first_step = search->report->iterations;
    newton->narrowed = true;
    newton->factor.share = set->share;
    newton->scores = set->scores;
    set->first_scores.rows = count;
    PHI_RUN(search->context, copy, set->first_scores, set->scores);
    return search->features->ops->narrow(search->features, set->list.values, count, &set->kept);
}

static double pilot_size(const phi_search *search, double rows_a_column)
{
    const double rows = (double)search->problem->moments.weighted_rows;
    const double least = fmax(rows_a_column * (double)search->width, LEAST_PILOT_ROWS);
    const double size = fmax(PILOT_SHARE * rows, least);
    return size <= LARGEST_PILOT_SHARE * rows ? size : 0;
}

/* Half of a pilot is drawn by the size of the rows' duals at the best constant (Fithian and Hastie
 * 2014). Those of each class sum to the same, so a class is in the sample however rare it is. */
static phi_status draw_pilot(phi_newton *newton, double size)
{
    phi_search *search = newton->search;
    phi_context *context = search->context;
    const phi_array importances = search->duals, weights = newton->curvatures;
    phi_sampler sampler = newton->factor.sampler;
    if (search->function.weights)
        PHI_RUN(context, copy, weights,
                phi_vector(context, search->function.weights, search->rows));
    else
        PHI_RUN(context, fill, weights, 1);
    double mass;
    PHI_RUN(context, row_map, &search->function, search->rows, search->scores.values, NULL,
            importances.values, NULL, NULL);
    PHI_RUN(context, combine, search->factors, -1, importances, 0, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, importances, importances, search->factors);
    PHI_TRY(phi_search_dot(search, importances, weights, &mass));
    const double mean = mass / search->problem->moments.total_weight;
    PHI_RUN(context, combine, importances, isnormal(mean) ? 1 / mean : 0, importances, 1,
            phi_no_array());
    if (sampler.leverages)
        PHI_RUN(context, map, PHI_MAP_PRODUCT, importances, importances, sampler.all_leverages);
    sampler.leverages = importances.values;
    return phi_sample(search, &sampler, size, weights);
}

phi_status phi_working_set_enter_pilot(phi_working_set *set, phi_newton *newton,
                                       double rows_a_column)
{
    phi_search *search = newton->search;
    const double size = pilot_size(search, rows_a_column);
    if (search->warm || size == 0 || !set->usable || !newton->factor.sampler.draws.values)
        return PHI_OK;
    PHI_TRY(draw_pilot(newton, size));
    int64_t count;
    PHI_TRY(select_rows(set, newton, &count));
    if (!set->active) return PHI_OK;
    newton->function.weights = newton->curvatures.values;
    return take_rows(set, newton, count);
}

/* The tilt is what the set's own gradient lacks of the whole. */
static phi_status find_tilt(phi_working_set *set, phi_newton *newton)
{
    const phi_search *search = newton->search;
    phi_copy_point(search, set->tilt, newton->gradient);
    PHI_TRY(phi_newton_differentiate(newton));
    phi_add_multiple(set->tilt, -1, newton->gradient, search->width + 1);
    phi_add_multiple(newton->gradient, 1, set->tilt, search->width + 1);
    newton->mismatch = phi_mismatch(search, newton->gradient);
    newton->tilt = set->tilt;
    return PHI_OK;
}

phi_status phi_working_set_enter(phi_working_set *set, phi_newton *newton, phi_array multipliers,
                                 double radius)
{
    phi_search *search = newton->search;
    if (!set->usable) return PHI_OK;
    int64_t count;
    phi_row_function wide = newton->function;
    wide.loss = phi_loss_widened(wide.loss, radius);
    set->radius = radius;
    PHI_RUN(search->context, row_map, &wide, search->rows, search->scores.values, NULL, NULL, NULL,
            newton->curvatures.values);
    PHI_TRY(select_rows(set, newton, &count));
    if (!set->active) return PHI_OK;

    PHI_TRY(take_rows(set, newton, count));
    /* Any update of the multipliers would give the other rows their duals, so they get them now. */
    PHI_RUN(search->context, copy, multipliers, search->duals);
    return find_tilt(set, newton);
}

phi_status phi_working_set_drift(phi_working_set *set, phi_search *search, double *drift)
{
    const phi_array change = phi_row_range(search->other_scores, 0, set->scores.rows);
    PHI_RUN(search->context, combine, change, 1, set->scores, -1, set->first_scores);
    PHI_TRY(phi_search_dot(search, change, change, drift));
    *drift = sqrt(*drift / (double)set->kept);
    return PHI_OK;
}

double phi_working_set_work(const phi_working_set *set, const phi_newton *newton)
{
    const phi_search *search = newton->search;
    const double steps = (double)(search->report->iterations - set->first_step);
    const double seconds = newton->factor.ready ? phi_factor_seconds(search, &newton->factor) : 0;
    return search->features->passes - set->first_passes +
           steps * seconds / search->features->pass_seconds;
}

phi_status phi_working_set_drop(phi_working_set *set, phi_newton *newton, phi_array multipliers)
{
    phi_search *search = newton->search;
    int64_t kept;
    set->active = newton->narrowed = false;
    newton->factor.share = 1;
    newton->function.targets = search->function.targets;
    newton->function.weights = search->function.weights;
    newton->function.multipliers = multipliers.values;
    newton->factor.sampler.leverages = newton->factor.sampler.all_leverages.values;
    newton->scores = search->scores;
    newton->tilt = NULL;
    return search->features->ops->narrow(search->features, NULL, 0, &kept);
}

phi_status phi_working_set_leave(phi_working_set *set, phi_newton *newton, phi_array multipliers,
                                 double first_loss)
{
    phi_search *search = newton->search;
    PHI_TRY(phi_working_set_drop(set, newton, multipliers));
    if (multipliers.columns > 0)
        PHI_RUN(search->context, scatter, multipliers, set->multipliers, set->list.values);
    phi_copy_point(search, newton->direction, search->point);
    phi_add_multiple(newton->direction, -1, set->first_point, search->width + 1);
    phi_copy_point(search, search->point, set->first_point);
    newton->loss = first_loss;
    return phi_newton_jump(newton);
}

#include "solvers/linear/working_set.h"

#include <math.h>

static const double LARGEST_SHARE = 0.5;

phi_status phi_working_set_create(phi_search *search, phi_working_set *set)
{
    phi_context *context = search->context;
    const int64_t rows = search->rows;
    *set = (phi_working_set){0};
    if (!search->features->ops->narrow) return PHI_OK;
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, rows, 1, &set->list));
    PHI_TRY(phi_new_array(context, rows, 1, &set->scores));
    PHI_TRY(phi_new_array(context, rows, 1, &set->first_scores));
    PHI_TRY(phi_new_array(context, rows, 1, &set->targets));
    PHI_TRY(phi_new_array(context, search->problem->weights ? rows : 0, 1, &set->weights));
    PHI_TRY(phi_new_array(context, rows, 1, &set->multipliers));
    PHI_TRY(PHI_NEW_HOST(context, search->width + 1, &set->first_point));
    return PHI_NEW_HOST(context, search->width + 1, &set->tilt);
}

/* The loss whose band, where rows have curvature, reaches `radius` further on each side. */
static phi_loss_shape widened(phi_loss_shape loss, double radius)
{
    const double inwards = fmin(loss.epsilon, radius);
    loss.epsilon -= inwards;
    loss.low -= (radius + inwards) * loss.inverse_width;
    loss.high += (radius + inwards) * loss.inverse_width;
    return loss;
}

static phi_status select_rows(phi_working_set *set, phi_newton *newton, int64_t *count)
{
    phi_search *search = newton->search;
    phi_row_function wide = newton->function;
    wide.loss = widened(wide.loss, set->radius);
    PHI_RUN(search->context, row_map, &wide, search->rows, search->scores.values, NULL, NULL, NULL,
            newton->curvatures.values);
    PHI_RUN(search->context, select, newton->curvatures.values, search->rows, set->list.values,
            count);
    double kept = (double)*count;
    PHI_TRY(phi_reduce_host(search->context, &kept, 1, PHI_REDUCE_SUM));
    set->share = kept / (double)search->problem->data->total_rows;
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
    newton->scores = set->scores;
    set->first_scores.rows = count;
    PHI_RUN(search->context, copy, set->first_scores, set->scores);
    return search->features->ops->narrow(search->features, set->list.values, count, &set->kept);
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
    if (!search->features->ops->narrow) return PHI_OK;
    int64_t count;
    set->radius = radius;
    PHI_TRY(select_rows(set, newton, &count));
    set->active = set->share > 0 && set->share <= LARGEST_SHARE;
    if (!set->active) return PHI_OK;

    phi_copy_point(search, set->first_point, search->point);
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

phi_status phi_working_set_leave(phi_working_set *set, phi_newton *newton, phi_array multipliers)
{
    phi_search *search = newton->search;
    int64_t kept;
    set->active = false;
    PHI_TRY(search->features->ops->narrow(search->features, NULL, 0, &kept));
    PHI_RUN(search->context, scatter, multipliers, set->multipliers, set->list.values);
    newton->function.targets = search->function.targets;
    newton->function.weights = search->function.weights;
    newton->function.multipliers = multipliers.values;
    newton->scores = search->scores;
    newton->tilt = NULL;

    phi_copy_point(search, newton->direction, search->point);
    phi_add_multiple(newton->direction, -1, set->first_point, search->width + 1);
    phi_copy_point(search, search->point, set->first_point);
    return phi_newton_jump(newton);
}

/* Setting up Nystrom features, and completing the model that was fitted on them. */
#include "predict/predict.h"
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/operators/kernel/precomputed.h"
#include "solvers/operators/nystrom/nystrom.h"

#include <math.h>

static bool is_ridge(const phi_problem *problem)
{
    return problem->options.loss == PHI_LOSS_SQUARE;
}

/* Of the largest factorisation, and of a pass with rows as wide as these. */
static double workspace_bytes(const phi_problem *problem, int64_t width)
{
    const phi_price factor =
        phi_algebra_price(problem, PHI_OP_CHOLESKY, PHI_F64, width + 1, width + 1, 0);
    const phi_price pass =
        phi_kernel_price(problem, PHI_OP_KERNEL_NORMAL, 1, width, problem->outputs + 1, PHI_F64);
    return fmax(factor.workspace, pass.workspace);
}

static phi_status allocate(phi_operator *features)
{
    phi_problem *problem = features->problem;
    phi_context *context = problem->context;
    phi_watch *watch = problem->watch;
    phi_nystrom *fit = NULL;
    PHI_TRY(phi_check_square(problem));
    PHI_TRY(PHI_NEW_HOST(context, 1, &fit));
    *fit = (phi_nystrom){.context = context, .problem = problem, .setup = watch->setup};
    if (!fit->setup) PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &fit->setup));
    fit->points = &fit->setup->landmarks.points;
    fit->width = features->width =
        watch->setup ? fit->points->rows.count
                     : phi_min(problem->options.landmarks, problem->moments.weighted_rows);
    features->state = fit;
    features->workspace = workspace_bytes(problem, fit->width);
    PHI_TRY(phi_evaluator_new(problem, &fit->evaluator));
    PHI_TRY(phi_new_zeros(context, fit->width + 1, problem->outputs, &fit->starts));
    if (context->backend.counting && !watch->setup) PHI_TRY(phi_count_landmarks(problem));
    if (!is_ridge(problem)) PHI_TRY(PHI_NEW_HOST(context, problem->data->rows, &fit->row_duals));
    phi_nystrom_foresee_values(fit);
    return phi_nystrom_price(features);
}

/* A fit that is cancelled meanwhile takes only a few landmarks: more, if they are to carry a warm
 * start, than for a constant. */
static phi_status choose_landmarks(phi_nystrom *fit)
{
    enum { FOR_A_CONSTANT = 32, FOR_A_START = 512 };
    phi_problem few = *fit->problem;
    phi_arena *kept = &few.watch->kept;
    const phi_arena_block *mark = fit->context->scratch.newest, *kept_mark = kept->newest;
    phi_landmarks *landmarks = &fit->setup->landmarks;
    bool abandoned = false;
    PHI_TRY(PHI_INTERRUPTIBLE(&few, phi_choose_landmarks(&few, &fit->evaluator, kept, landmarks),
                              &abandoned));
    if (!abandoned) return PHI_OK;
    phi_arena_rewind(&fit->context->scratch, mark);
    phi_arena_rewind(kept, kept_mark);
    few.options.landmarks =
        phi_min(few.options.landmarks, few.warm_start ? FOR_A_START : FOR_A_CONSTANT);
    return phi_choose_landmarks(&few, &fit->evaluator, kept, landmarks);
}

static phi_status shape_model(const phi_nystrom *fit)
{
    int64_t *numbers = NULL;
    PHI_TRY(PHI_ARENA_COPY(&fit->context->scratch, fit->points->numbers, fit->width, &numbers));
    phi_sort_numbers(numbers, fit->width);
    fit->model->gap_of = PHI_GAP_OF_LANDMARKS;
    return phi_set_support(fit->problem, numbers, fit->width, fit->model);
}

/* fit->starts = the function that agrees with the start at the landmarks, whatever its own support
 * was. */
static phi_status interpolate(const phi_nystrom *fit, const phi_model *start)
{
    phi_context *context = fit->context;
    const phi_array w = phi_row_range(fit->starts, 0, fit->width);
    const phi_array intercepts = phi_row_range(fit->starts, fit->width, 1);
    PHI_TRY(phi_load_model(context, start));
    PHI_RUN(context, copy, intercepts, phi_row_range(phi_model_array(start), start->terms, 1));
    const int64_t block = phi_rows_to_score(context, start);
    for (int64_t first = 0; first < fit->width; first += block) {
        const int64_t count = phi_min(block, fit->width - first);
        PHI_TRY(phi_model_scores(context, start, phi_some_rows(fit->points->rows, first, count),
                                 phi_row_range(w, first, count)));
    }
    PHI_RUN(context, combine, w, 1, w, -1, phi_repeated(intercepts, w));
    PHI_TRY(phi_triangle_solve(context, fit->setup->landmarks.lower, false, w));
    if (!fit->problem->options.intercept) PHI_RUN(context, fill, intercepts, 0);
    return phi_share(context, fit->starts);
}

static phi_status open_features(phi_operator *features)
{
    phi_nystrom *fit = features->state;
    phi_problem *problem = fit->problem;
    if (!problem->watch->setup) PHI_TRY(choose_landmarks(fit));
    problem->watch->setup = fit->setup;
    fit->model = features->model;
    fit->width = features->width = fit->points->rows.count;
    fit->starts = phi_row_range(fit->starts, 0, fit->width + 1);
    PHI_TRY(shape_model(fit));
    if (problem->warm_start) PHI_TRY(interpolate(fit, problem->warm_start));
    PHI_TRY(phi_nystrom_open_values(fit, features->reserved));
    PHI_TRY(phi_nystrom_price(features));
    if (!fit->setup->landmarks.dropped) return PHI_OK;
    /* The methods know only the landmarks that were kept, so they get half of the tolerance. */
    problem->options.tolerance /= 2;
    return phi_dropped_open(fit);
}

static phi_status note_duals(phi_operator *features, int64_t output, phi_array duals)
{
    const phi_nystrom *fit = features->state;
    if (!fit->setup->landmarks.dropped || is_ridge(fit->problem)) return PHI_OK;
    PHI_RUN(fit->context, copy, phi_host_array(fit->row_duals, duals.rows, 1), duals);
    return phi_dropped_note_duals(fit, output, fit->row_duals);
}

/* Those of ridge are twice the residuals. */
static phi_status find_duals(const phi_nystrom *fit, phi_array raw)
{
    phi_context *context = fit->context;
    const phi_model *model = fit->model;
    const phi_array duals = phi_host_array(model->duals, model->dual_count, model->outputs);
    phi_array room;
    PHI_TRY(phi_new_array(context, phi_nystrom_block_rows(fit->problem), model->outputs, &room));
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = room.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        const phi_array block = phi_row_range(room, 0, sweep.rows.count);
        PHI_TRY(phi_nystrom_scores(fit, &sweep.rows, raw, block));
        PHI_RUN(context, combine, block, 2, phi_sweep_targets(&sweep), -2, block);
        if (sweep.weights) { /* s d / s is 0 where s is */
            const phi_array weights = phi_repeated(
                phi_vector(context, sweep.weights + sweep.rows.first, block.rows), block);
            PHI_RUN(context, map, PHI_MAP_PRODUCT, block, block, weights);
            PHI_RUN(context, map, PHI_MAP_QUOTIENT, block, block, weights);
        }
        PHI_RUN(context, copy, phi_sweep_part(&sweep, duals), block);
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

/* From the order of L to that of the model's support. */
static phi_status sort_coefficients(const phi_nystrom *fit)
{
    const phi_model *model = fit->model;
    double *column = NULL;
    PHI_TRY(PHI_NEW_HOST(fit->context, fit->width, &column));
    for (int64_t output = 0; output < model->outputs; output++) {
        double *sorted = model->coefficients + output * (fit->width + 1);
        memcpy(column, sorted, (size_t)fit->width * sizeof *column);
        for (int64_t j = 0; j < fit->width; j++)
            sorted[phi_find_number(model->support_indices, fit->width, fit->points->numbers[j])] =
                column[j];
    }
    return PHI_OK;
}

static phi_status finish(phi_operator *features)
{
    const phi_nystrom *fit = features->state;
    phi_problem *problem = fit->problem;
    const phi_array raw = fit->starts;
    PHI_RUN(fit->context, copy, raw, phi_model_array(fit->model));
    if (is_ridge(problem) && problem->options.keep_duals) PHI_TRY(find_duals(fit, raw));
    if (fit->setup->landmarks.dropped) {
        problem->options.tolerance *= 2;
        if (is_ridge(problem)) PHI_TRY(phi_dropped_find_duals(fit, raw));
        PHI_TRY(phi_dropped_count(fit));
    }
    return sort_coefficients(fit);
}

const phi_operator_class phi_nystrom_class = {.kind = PHI_OPERATOR_NYSTROM,
                                              .name = "this loss with landmarks",
                                              .memory = "a fit with so many landmarks and rows",
                                              .advice = "try fewer landmarks, or fewer rows",
                                              .remedy = PHI_OPTION_LANDMARKS,
                                              .allocate = allocate,
                                              .open = open_features,
                                              .note_duals = note_duals,
                                              .finish = finish};

/* A Nystrom fit: its set-up, its start, and the choice of its method. */
#include "solvers/operators/nystrom/nystrom.h"

#include "predict/predict.h"
#include "solvers/driver/solvers.h"
#include "solvers/linalg/old_refinement.h"
#include "solvers/operators/kernel/precomputed.h"

#include "solvers/operators/operator.h"

#include <float.h>
#include <math.h>

phi_status phi_nystrom_to_raw(const phi_nystrom *fit, phi_array iterates, phi_array raw)
{
    PHI_RUN(fit->context, copy, raw, iterates);
    PHI_RUN(fit->context, solve_triangular, fit->setup->landmarks.lower, true,
            phi_row_range(raw, 0, fit->width));
    return phi_share(fit->context, raw);
}

phi_status phi_nystrom_end_sweep(const phi_nystrom *fit, phi_sweep *sweep, phi_array sums)
{
    PHI_TRY(phi_sweep_end(sweep, sums));
    PHI_RUN(fit->context, solve_triangular, fit->setup->landmarks.lower, false,
            phi_row_range(sums, 0, fit->width));
    return phi_share(fit->context, sums);
}

phi_status phi_nystrom_scores(const phi_nystrom *fit, const phi_rows *rows, phi_array raw,
                              phi_array out)
{
    PHI_RUN(fit->context, combine, out, 1, phi_repeated(phi_row_range(raw, fit->width, 1), out), 0,
            phi_no_array());
    return phi_kernel_product(&fit->values, rows, &fit->columns, phi_row_range(raw, 0, fit->width),
                              PHI_F64, out);
}

double phi_nystrom_score_error(const phi_nystrom *fit, double squares, double intercept)
{
    if (squares == 0) return 0; /* a constant is exact */
    return phi_kernel_rounding(fit->problem) * fit->setup->landmarks.largest * sqrt(squares) +
           DBL_EPSILON / 2 * fabs(intercept);
}

int64_t phi_nystrom_tile_rows(const phi_nystrom *fit, int64_t least)
{
    enum { MOST_ROWS = 16384, OTHER_CELLS = 3 };
    const phi_backend *backend = &fit->context->backend;
    if (backend->traits.memory == PHI_MEMORY_HOST) return least;
    const int64_t spare = phi_min(phi_scratch_limit(backend), phi_memory_left(backend) / 8);
    const int64_t affordable = spare / ((fit->width + OTHER_CELLS) * (int64_t)sizeof(double));
    return phi_max(least, phi_min(affordable, phi_min(fit->problem->data->rows, MOST_ROWS)));
}

int64_t phi_nystrom_block_rows(const phi_problem *problem)
{
    const int64_t most_cells = 1 << 18, room = phi_scratch_limit(&problem->context->backend) / 8;
    const int64_t cells = phi_min(most_cells, room / (int64_t)sizeof(double));
    return phi_max(phi_min(problem->data->rows, cells / (problem->outputs + 1)), 1);
}

phi_status phi_nystrom_keep(const phi_nystrom *fit, phi_array raw, int64_t output)
{
    const phi_model *model = fit->model;
    double *coefficients = model->coefficients + output * (fit->width + 1);
    PHI_TRY(phi_download(fit->context, fit->column, raw));
    for (int64_t j = 0; j < fit->width; j++)
        coefficients[phi_find_number(model->support_indices, fit->width, fit->points->numbers[j])] =
            fit->column[j];
    coefficients[fit->width] = fit->column[fit->width];
    return PHI_OK;
}

phi_status phi_nystrom_load_kept(const phi_nystrom *fit)
{
    const phi_model *model = fit->model;
    for (int64_t output = 0; output < model->outputs; output++) {
        phi_warm_coefficients(model, output, fit->points, fit->column);
        fit->column[fit->width] = model->coefficients[output * (fit->width + 1) + fit->width];
        PHI_TRY(phi_upload(fit->context, phi_column(fit->iterates, output), fit->column));
    }
    return PHI_OK;
}

bool phi_nystrom_f32_serves(const phi_nystrom *fit, double lambda)
{
    const phi_landmarks *landmarks = &fit->setup->landmarks;
    const double error = FLT_EPSILON * landmarks->largest;
    return phi_nystrom_gram_seconds(fit, fit->width, PHI_F32) <
               phi_nystrom_gram_seconds(fit, fit->width, PHI_F64) &&
           phi_within_f32(fit->problem, landmarks->largest) &&
           fit->problem->moments.total_weight * error * error * landmarks->inverse_norm < lambda;
}

static bool uses_cg(const phi_problem *problem)
{
    return problem->options.loss == PHI_LOSS_SQUARE && problem->options.solver < PHI_SOLVER_NEWTON;
}

static phi_status check_solver(const phi_problem *problem)
{
    const phi_solver solver = problem->options.solver;
    const bool square = problem->options.loss == PHI_LOSS_SQUARE;
    if (solver == PHI_SOLVER_AUTO || (square && solver == PHI_SOLVER_CG) ||
        (solver >= PHI_SOLVER_NEWTON && solver <= PHI_SOLVER_LBFGS))
        return PHI_OK;
    return phi_refuse_solver(problem, "this loss with landmarks",
                             square ? "cg, newton, newton-cg or lbfgs"
                                    : "newton, newton-cg or lbfgs");
}

static double solving_bytes(const phi_problem *problem)
{
    const double width = (double)problem->options.landmarks;
    return sizeof(double) * width * (width + (double)problem->outputs) +
           (uses_cg(problem) ? phi_nystrom_cg_bytes(problem) : phi_nystrom_newton_bytes(problem));
}

/* Of the largest factorisation, and of a pass with rows as wide as these. */
static double workspace_bytes(const phi_problem *problem)
{
    const int64_t width = phi_min(problem->options.landmarks, problem->moments.weighted_rows);
    const phi_price factor =
        phi_algebra_price(problem, PHI_OP_CHOLESKY, PHI_F64, width + 1, width + 1, 0);
    const phi_price pass =
        phi_kernel_price(problem, PHI_OP_KERNEL_NORMAL, 1, width, problem->outputs + 1, PHI_F64);
    return fmax(factor.workspace, pass.workspace);
}

static phi_status require_memory(const phi_problem *problem)
{
    const double width = (double)problem->options.landmarks;
    const double arrays = fmax(solving_bytes(problem), phi_landmarks_bytes(problem));
    /* The Newton family keeps values for each row, however few the landmarks are. */
    const bool rows_weigh_more = !uses_cg(problem) && (double)problem->data->rows > width * width;
    const double host_cells =
        (double)phi_weights_at_once(problem) + width * (3 * (double)problem->outputs + 4);
    return phi_admit(problem,
                     arrays + phi_problem_host_bytes(problem, host_cells * sizeof(double)) +
                         workspace_bytes(problem),
                     rows_weigh_more ? "this loss on so many rows" : "a fit with so many landmarks",
                     rows_weigh_more ? "try ridge, fewer rows, or a larger --memory"
                                     : "try fewer --landmarks, or a larger --memory");
}

static phi_status make_setup(phi_nystrom *fit, const phi_problem *problem)
{
    phi_watch *watch = problem->watch;
    PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &fit->setup));
    PHI_TRY(phi_choose_landmarks(problem, &fit->evaluator, &watch->kept, &fit->setup->landmarks));
    watch->setup = fit->setup;
    return PHI_OK;
}

/* A fit that is cancelled meanwhile takes only a few landmarks: more, if they are to carry a warm
 * start, than for a constant. */
static phi_status find_setup(phi_nystrom *fit)
{
    enum { FOR_A_CONSTANT = 32, FOR_A_START = 512 };
    const phi_arena_block *mark = fit->context->scratch.newest;
    phi_problem few = *fit->problem;
    bool abandoned = false;
    fit->setup = few.watch->setup;
    if (fit->setup) return PHI_OK;
    PHI_TRY(require_memory(fit->problem));
    PHI_TRY(PHI_INTERRUPTIBLE(fit->problem, make_setup(fit, fit->problem), &abandoned));
    if (!abandoned) return PHI_OK;
    phi_arena_rewind(&fit->context->scratch, mark);
    phi_watch_forget(few.watch);
    few.options.landmarks =
        phi_min(few.options.landmarks, few.warm_start ? FOR_A_START : FOR_A_CONSTANT);
    return make_setup(fit, &few);
}

static phi_status shape_model(const phi_nystrom *fit)
{
    int64_t *numbers = NULL;
    PHI_TRY(PHI_ARENA_COPY(&fit->context->scratch, fit->points->numbers, fit->width, &numbers));
    phi_sort_numbers(numbers, fit->width);
    fit->model->gap_of = PHI_GAP_OF_LANDMARKS;
    PHI_TRY(phi_set_support(fit->problem, numbers, fit->width, fit->model));
    if (!fit->problem->options.keep_duals) return PHI_OK;
    return phi_model_add_duals(fit->model, fit->problem->data->rows);
}

/* The function that agrees with the start at the landmarks, whatever its own support was. */
static phi_status start_warm(const phi_nystrom *fit, const phi_model *start)
{
    phi_context *context = fit->context;
    const phi_array w = phi_row_range(fit->iterates, 0, fit->width);
    const phi_array intercepts = phi_row_range(fit->iterates, fit->width, 1);
    PHI_TRY(phi_load_model(context, start));
    PHI_RUN(context, copy, intercepts, phi_row_range(phi_model_array(start), start->terms, 1));
    const int64_t block = phi_rows_to_score(context, start);
    for (int64_t first = 0; first < fit->width; first += block) {
        const int64_t count = phi_min(block, fit->width - first);
        PHI_TRY(phi_model_scores(context, start, phi_some_rows(fit->points->rows, first, count),
                                 phi_row_range(w, first, count)));
    }
    PHI_RUN(context, combine, w, 1, w, -1, phi_repeated(intercepts, w));
    PHI_RUN(context, solve_triangular, fit->setup->landmarks.lower, false, w);
    if (!fit->problem->options.intercept) PHI_RUN(context, fill, intercepts, 0);
    return phi_share(context, fit->iterates);
}

/* Those of ridge are twice the residuals. */
static phi_status find_duals(const phi_nystrom *fit)
{
    phi_context *context = fit->context;
    const phi_model *model = fit->model;
    const phi_array duals = phi_host_array(model->duals, model->dual_count, model->outputs);
    phi_array room;
    PHI_TRY(phi_new_array(context, phi_nystrom_block_rows(fit->problem), model->outputs, &room));
    PHI_TRY(phi_nystrom_load_kept(fit));
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = room.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        const phi_array block = phi_row_range(room, 0, sweep.rows.count);
        PHI_TRY(phi_nystrom_scores(fit, &sweep.rows, fit->iterates, block));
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

static phi_status minimise(const phi_nystrom *fit)
{
    return uses_cg(fit->problem) ? phi_nystrom_by_cg(fit) : phi_nystrom_by_newton(fit);
}

/* The methods know only the landmarks that were kept, so they get half of the tolerance. */
static phi_status minimise_without_dropped(phi_nystrom *fit)
{
    phi_problem *problem = fit->problem;
    const double tolerance = problem->options.tolerance;
    PHI_TRY(phi_dropped_open(fit, uses_cg(problem)));
    problem->options.tolerance = tolerance / 2;
    PHI_TRY(minimise(fit));
    problem->options.tolerance = tolerance;
    if (uses_cg(problem)) PHI_TRY(phi_dropped_find_duals(fit));
    return phi_dropped_count(fit);
}

phi_status phi_solve_nystrom(phi_problem *problem, phi_model *model)
{
    phi_nystrom fit = {.context = problem->context, .problem = problem, .model = model};
    PHI_TRY(check_solver(problem));
    PHI_TRY(phi_check_square(problem));
    PHI_TRY(phi_evaluator_new(problem, &fit.evaluator));
    PHI_TRY(find_setup(&fit));
    fit.points = &fit.setup->landmarks.points;
    fit.width = fit.points->rows.count;
    PHI_TRY(shape_model(&fit));
    PHI_TRY(PHI_NEW_HOST(fit.context, fit.width + 1, &fit.column));
    PHI_TRY(phi_new_zeros(fit.context, fit.width + 1, problem->outputs, &fit.iterates));
    if (problem->warm_start) PHI_TRY(start_warm(&fit, problem->warm_start));
    PHI_TRY(phi_nystrom_open_values(&fit, uses_cg(problem), solving_bytes(problem)));
    PHI_TRY(fit.setup->landmarks.dropped ? minimise_without_dropped(&fit) : minimise(&fit));
    return uses_cg(problem) && problem->options.keep_duals ? find_duals(&fit) : PHI_OK;
}

const phi_operator_class phi_nystrom_class = {.kind = PHI_OPERATOR_NYSTROM,
                                              .name = "a model on landmarks",
                                              .memory = "a fit with so many landmarks",
                                              .advice = "try fewer landmarks"};

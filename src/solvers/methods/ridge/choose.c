/* Which method a ridge problem gets. */
#include "solvers/driver/budget.h"
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/eigenvalues.h"

#include <math.h>

/* Squares of the system's size that the solver holds to factorise it, and to diagonalise it. */
static const double factor_squares = 3, eigen_squares = 4;
/* About what CG takes on text. */
static const double typical_cg_passes = 100;
/* About how many the library's own grid has, on well-scaled columns. */
static const double typical_penalties = 15;
/* About the fewest in which CG matches a factorisation, on dense columns that are uncorrelated. */
static const double least_cg_passes = 16;
/* About how many more passes of refinement a float32 Gram matrix needs than a float64 one. */
static const double extra_rough_passes = 2;
/* Up to this size an eigendecomposition is worth its exact leave-one-out, even for sparse rows. */
enum { LARGEST_SPARSE_EIGEN = 4096 };

static bool is_wide(const phi_problem *problem)
{
    return problem->data->columns > problem->moments.weighted_rows &&
           problem->context->group.ranks == 1;
}

static int64_t system_size(const phi_problem *problem)
{
    return is_wide(problem) ? problem->moments.weighted_rows : problem->data->columns;
}

/* Of Cholesky or an eigendecomposition. Its workspace counts the solver's own squares too. */
static phi_price factorising_price(const phi_problem *problem, phi_operation operation,
                                   int64_t size)
{
    const double squares = operation == PHI_OP_EIGEN ? eigen_squares : factor_squares;
    phi_work work = phi_algebra(operation, PHI_F64, size, size, 0);
    work.held = squares * phi_shape_bytes(work.x);
    phi_price price = phi_price_of(problem->context, work);
    price.workspace += work.held;
    return price;
}

static bool system_fits(const phi_problem *problem, phi_operation operation, double other_bytes)
{
    if (!is_wide(problem))
        return factorising_price(problem, operation, problem->data->columns).workspace +
                   other_bytes <=
               (double)phi_memory_left(&problem->context->backend);
    phi_problem dual = *problem; /* the n x n system is solved as kernel ridge */
    dual.kernel.kind = dual.options.kernel = PHI_KERNEL_LINEAR;
    return phi_kernel_ridge_has_room(&dual, operation, other_bytes);
}

/* Whether wide rows can be diagonalised as they are, dense, without taking their products. */
static bool root_serves(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const phi_ridge sizes = {.problem = (phi_problem *)problem,
                             .context = problem->context,
                             .columns = data->columns,
                             .targets = problem->outputs};
    const double work = (double)data->columns * pow((double)problem->moments.weighted_rows, 2);
    /* Where products hide a column, folds would need this root too, at every candidate. */
    const bool needed = phi_products_hide_columns(problem) && work <= pow(LARGEST_SPARSE_EIGEN, 3);
    return phi_ridge_root_bytes(&sizes) <= (double)phi_memory_left(&problem->context->backend) &&
           (!data->sparse || data->columns <= LARGEST_SPARSE_EIGEN || needed);
}

/* Asked before the fit has its iterate, sums, gradient and step, so they are allowed for. */
bool phi_ridge_can_diagonalise(const phi_problem *problem)
{
    if (is_wide(problem) && phi_products_hide_columns(problem)) return root_serves(problem);
    const double own = (4 * (double)problem->outputs + 2) * (double)(problem->data->columns + 8);
    return system_fits(problem, PHI_OP_EIGEN, 2 * sizeof(double) * own) &&
           (!problem->data->sparse || system_size(problem) <= LARGEST_SPARSE_EIGEN);
}

static double sweep_seconds(const phi_problem *problem, phi_operation operation,
                            phi_type arithmetic, int64_t vectors)
{
    const phi_data *data = problem->data;
    const phi_work work = {.operation = operation,
                           .arithmetic = arithmetic,
                           .x = phi_data_shape(data, data->rows),
                           .vectors = vectors,
                           .others = data->rows,
                           .symmetric = true,
                           .kernel = PHI_KERNEL_LINEAR,
                           .loss = PHI_FORM_QUADRATIC};
    return phi_sweep_price(data, work).seconds;
}

/* How many passes of CG take so long. */
static double as_passes(const phi_problem *problem, double seconds)
{
    return seconds / sweep_seconds(problem, PHI_OP_RISK, PHI_F64, problem->outputs);
}

/* How many passes of CG cost as much as factorising: infinitely many if that does not fit. */
static double passes_to_factorise(const phi_problem *problem)
{
    if (!system_fits(problem, PHI_OP_CHOLESKY, 0)) return INFINITY;
    if (!problem->data->sparse) return 0;
    const phi_operation squaring = is_wide(problem) ? PHI_OP_KERNEL_TILE : PHI_OP_GRAM;
    return as_passes(problem,
                     sweep_seconds(problem, squaring, PHI_F64, 0) +
                         factorising_price(problem, PHI_OP_CHOLESKY, system_size(problem)).seconds);
}

/* How many passes over tall dense rows cost as much as their Gram matrix; 0 for other rows. */
static double passes_to_square(const phi_problem *problem, phi_type arithmetic)
{
    const phi_data *data = problem->data;
    if (data->sparse || !data->resident || data->columns >= problem->moments.weighted_rows)
        return 0;
    return as_passes(problem, sweep_seconds(problem, PHI_OP_GRAM, arithmetic, 0));
}

/* Try whatever may be quicker than a float64 Gram matrix, given the passes that it and a float32
 * one cost. */
static phi_status avoid_squaring(phi_ridge *ridge, double passes, double f32_passes, bool *solved)
{
    const double rough_passes = f32_passes + extra_rough_passes;
    bool shared = true;
    phi_ridge_least_mu(ridge, &shared);
    const bool rough = shared && rough_passes <= passes;
    const double to_beat = rough ? rough_passes : passes;
    if (to_beat >= least_cg_passes) PHI_TRY(phi_ridge_try_cg(ridge, to_beat, solved));
    return rough && !*solved ? phi_ridge_try_rough_cholesky(ridge, passes + 1, solved) : PHI_OK;
}

/* Passes go first wherever they may be quicker than factorising in float64. */
static phi_status iterate_first(phi_ridge *ridge, bool *solved)
{
    const phi_problem *problem = ridge->problem;
    double passes[] = {passes_to_factorise(problem), passes_to_square(problem, PHI_F64),
                       passes_to_square(problem, PHI_F32)};
    PHI_TRY(phi_reduce_host(ridge->context, passes, 3, PHI_REDUCE_MAX));
    if (passes[0] > typical_cg_passes) {
        PHI_TRY(phi_ridge_by_cg(ridge, passes[0]));
        *solved = isinf(passes[0]) || phi_ridge_finished(ridge);
    } else if (problem->options.max_passes == 0) {
        PHI_TRY(avoid_squaring(ridge, passes[1], passes[2], solved));
    }
    return PHI_OK;
}

/* Whether this is a fold with enough penalties to share one eigendecomposition, which leaves room
 * for the other methods. */
static bool shares_spectrum(const phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    if (options->penalty_kind != PHI_PENALTY_AUTO || is_wide(problem)) return false;
    if (problem->watch->setup) return true;
    const int64_t size = problem->data->columns;
    const phi_price eigen = factorising_price(problem, PHI_OP_EIGEN, size);
    const double shared = sweep_seconds(problem, PHI_OP_GRAM, PHI_F64, 0) + eigen.seconds;
    const double each = sweep_seconds(problem, PHI_OP_GRAM, PHI_F32, 0) +
                        factorising_price(problem, PHI_OP_CHOLESKY, size).seconds;
    const double penalties = options->grid ? (double)options->grid_count : typical_penalties;
    return 2 * eigen.workspace <= (double)phi_memory_left(&problem->context->backend) &&
           as_passes(problem, shared) <
               penalties * fmin(as_passes(problem, each), typical_cg_passes) / 2;
}

static phi_status try_shared_spectrum(phi_ridge *ridge, bool *solved)
{
    double unshared = !shares_spectrum(ridge->problem);
    PHI_TRY(phi_reduce_host(ridge->context, &unshared, 1, PHI_REDUCE_MAX));
    return unshared > 0 ? PHI_OK : phi_ridge_by_kept_spectrum(ridge, solved);
}

/* Ill-conditioning shows only after some work. If a root does not fit then, CG does what it can. */
static phi_status solve_ill_conditioned(phi_ridge *ridge)
{
    bool shared = true;
    if (ridge->source != &phi_ridge_rows || phi_ridge_least_mu(ridge, &shared) == 0)
        return phi_ridge_by_root(ridge);
    double crowded =
        phi_ridge_root_bytes(ridge) > (double)phi_memory_left(&ridge->context->backend);
    PHI_TRY(phi_reduce_host(ridge->context, &crowded, 1, PHI_REDUCE_MAX));
    return crowded > 0 ? phi_ridge_by_cg(ridge, INFINITY) : phi_ridge_by_root(ridge);
}

phi_status phi_ridge_by_factorising(phi_ridge *ridge)
{
    const phi_solver forced = ridge->problem->options.solver;
    bool shared = true, solved = false;
    const double least_mu = phi_ridge_least_mu(ridge, &shared);
    if (forced == PHI_SOLVER_QR) return phi_ridge_by_root(ridge);
    if (forced == PHI_SOLVER_CHOLESKY && !shared)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the solver cholesky needs one penalty for all targets");
    if (forced == PHI_SOLVER_EIGEN || !shared) {
        phi_ridge_spectrum spectrum;
        PHI_TRY(phi_ridge_diagonalise(ridge, least_mu, &spectrum));
        return phi_ridge_by_spectrum(&spectrum);
    }
    PHI_TRY(phi_ridge_by_cholesky(ridge, &solved));
    if (solved) return PHI_OK;
    if (forced == PHI_SOLVER_CHOLESKY)
        return phi_fail(
            PHI_ERROR_UNSUPPORTED,
            "the columns are too ill-conditioned for the solver cholesky: use qr, or auto");
    return solve_ill_conditioned(ridge);
}

/* The n x n system is quick, but squares the condition number; the rows' own root does not. */
static phi_status solve_wide(phi_ridge *ridge)
{
    bool shared = true;
    if (!ridge->problem->mu || phi_ridge_least_mu(ridge, &shared) > 0) {
        const phi_status status = phi_ridge_by_dual(ridge);
        if (status == PHI_OK && phi_ridge_finished(ridge)) return PHI_OK;
        if (status != PHI_OK && (status != PHI_ERROR_RANGE || !ridge->problem->mu)) return status;
    }
    return solve_ill_conditioned(ridge);
}

/* Whether even the weakest of the library's own penalties left out some direction of the rows. */
static bool lacks_directions(const phi_ridge *ridge)
{
    const phi_problem *problem = ridge->problem;
    const phi_model *model = ridge->model;
    return !problem->mu && !problem->options.grid && model->curve_length > 0 &&
           model->curve[model->curve_length - 1].degrees_of_freedom <
               (double)problem->moments.weighted_rows - 0.5;
}

/* The rows' products lose a small column, and what varies little beside a factor common to many. */
static phi_status select_on_wide_rows(phi_ridge *ridge)
{
    phi_problem *problem = ridge->problem;
    if (!phi_products_hide_columns(problem)) {
        PHI_TRY(solve_wide(ridge));
        if (!lacks_directions(ridge) || !root_serves(problem) || problem->watch->cancelled)
            return PHI_OK;
        PHI_TRY(phi_ridge_begin(problem, ridge->model, &phi_ridge_rows, NULL, ridge));
    }
    problem->options.solver = PHI_SOLVER_QR;
    return phi_ridge_by_selection(ridge);
}

static phi_status select_and_solve(phi_ridge *ridge)
{
    const phi_problem *problem = ridge->problem;
    const phi_solver forced = problem->options.solver;
    if (forced != PHI_SOLVER_AUTO && forced != PHI_SOLVER_EIGEN)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the solver %s cannot score by %s",
                        phi_solver_name(forced), phi_criterion_name(problem->options.criterion));
    if (is_wide(problem)) return select_on_wide_rows(ridge);
    PHI_TRY(phi_require_memory(ridge->context,
                               factorising_price(problem, PHI_OP_EIGEN, ridge->columns).workspace,
                               "leave-one-out", "try cross-validation"));
    return phi_ridge_by_selection(ridge);
}

static phi_status solve(phi_ridge *ridge)
{
    const phi_problem *problem = ridge->problem;
    const phi_solver forced = problem->options.solver;
    if (problem->options.criterion != PHI_CRITERION_AUTO) return select_and_solve(ridge);
    bool shared = true;
    const bool penalised = phi_ridge_least_mu(ridge, &shared) > 0;
    if (!penalised && (forced == PHI_SOLVER_CG || forced == PHI_SOLVER_DUAL_CHOLESKY))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the solver %s needs a penalty above 0",
                        phi_solver_name(forced));
    if (forced == PHI_SOLVER_CG) return phi_ridge_by_cg(ridge, INFINITY);
    if (forced == PHI_SOLVER_DUAL_CHOLESKY) return phi_ridge_by_dual(ridge);
    bool solved = false;
    if (forced == PHI_SOLVER_AUTO && problem->watch->selecting)
        PHI_TRY(try_shared_spectrum(ridge, &solved));
    if (forced == PHI_SOLVER_AUTO && penalised && !solved) PHI_TRY(iterate_first(ridge, &solved));
    if (solved) return PHI_OK;
    if (is_wide(problem) && forced == PHI_SOLVER_AUTO) return solve_wide(ridge);
    if (!is_wide(problem) || forced != PHI_SOLVER_QR)
        PHI_TRY(phi_require_memory(
            ridge->context, factorising_price(problem, PHI_OP_CHOLESKY, ridge->columns).workspace,
            "factorising the normal equations", "try the solver cg, with a penalty above 0"));
    return phi_ridge_by_factorising(ridge);
}

/* After a cancellation that left no proved model: the warm start, or else a constant. */
static phi_status certify_start(phi_problem *problem, phi_model *model, phi_ridge *ridge)
{
    const phi_solver planned = ridge->solver ? ridge->solver : problem->options.solver;
    bool gaining = false;
    for (int64_t k = 0; !problem->mu && k < model->outputs; k++)
        model->reports[k].mu = 1 / problem->moments.total_weight;
    PHI_TRY(phi_ridge_begin(problem, model, &phi_ridge_rows, NULL, ridge));
    ridge->solver = planned ? planned : PHI_SOLVER_CHOLESKY;
    PHI_TRY(phi_ridge_load_mu(ridge));
    PHI_TRY(phi_ridge_load_iterate(ridge, problem->warm_start));
    PHI_TRY(phi_ridge_fit_intercepts(ridge));
    return phi_ridge_certify(ridge, (phi_linear_map){0}, &gaining);
}

/* The vectors of d that every method holds, and CG's where it may be the only one or the first. */
static phi_status admit_vectors(const phi_problem *problem)
{
    const double k = (double)problem->outputs;
    const double vector = sizeof(double) * (double)(problem->data->columns + PHI_EXTRA_SUMS);
    const double own = (4 * k + 1) * vector + phi_problem_host_bytes(problem, (k + 1) * vector);
    const phi_solver forced = problem->options.solver;
    const bool iterates = forced == PHI_SOLVER_AUTO
                              ? problem->data->sparse || !system_fits(problem, PHI_OP_CHOLESKY, own)
                              : forced == PHI_SOLVER_CG;
    return phi_admit(problem, own + (iterates ? (7 * k + 2) * vector : 0),
                     "ridge on so many columns", "try a larger --memory");
}

phi_status phi_solve_ridge(phi_problem *problem, phi_model *model)
{
    const phi_arena_block *mark = problem->context->scratch.newest;
    phi_ridge ridge;
    bool abandoned = false;
    PHI_TRY(admit_vectors(problem));
    PHI_TRY(phi_ridge_begin(problem, model, &phi_ridge_rows, NULL, &ridge));
    PHI_TRY(PHI_INTERRUPTIBLE(problem, solve(&ridge), &abandoned));
    if (abandoned && isnan(ridge.excess[0])) {
        phi_arena_rewind(&problem->context->scratch, mark);
        PHI_TRY(certify_start(problem, model, &ridge));
    }
    for (int64_t k = 0; abandoned && k < model->outputs; k++)
        phi_problem_finished(problem, &model->reports[k]);
    return problem->options.keep_duals ? phi_ridge_keep_duals(&ridge) : PHI_OK;
}

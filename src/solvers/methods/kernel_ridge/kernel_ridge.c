/* Exact kernel ridge: choosing its method, and its gamma. */
#include "solvers/driver/solvers.h"
#include "solvers/methods/kernel_ridge/dual_ridge.h"
#include "solvers/select/grid.h"

#include <float.h>
#include <math.h>

/* A factorisation that is nominally quicker than the first is float64, and gives the likelihood.
 * One that is quicker than the second is not worth replacing by an iteration. */
static const double instant_seconds = 0.1, short_seconds = 1.5;

enum { TYPICAL_GAMMAS = 8 };

/* Infinite if the method does not fit. */
static double seconds_within_memory(const phi_dual_ridge *ridge, phi_price price)
{
    return phi_ridge_size_fits(phi_dual_ridge_size(ridge), price.workspace) ? price.seconds
                                                                            : INFINITY;
}

static double factor_seconds(const phi_dual_ridge *ridge, phi_type type)
{
    return seconds_within_memory(
        ridge, phi_dual_ridge_cholesky_price(phi_dual_ridge_size(ridge), type, NULL));
}

static int64_t count_runs(const phi_model *model)
{
    int64_t runs = 0;
    for (int64_t first = 0; first < model->outputs; first += phi_same_mu_run(model, first)) runs++;
    return runs;
}

static bool must_be_f64(const phi_dual_ridge *ridge)
{
    const phi_fit_options *options = &ridge->training.problem->options;
    return options->solver == PHI_SOLVER_DUAL_CHOLESKY || options->criterion != PHI_CRITERION_AUTO;
}

static phi_type factor_type(const phi_dual_ridge *ridge, int64_t output)
{
    const double error =
        FLT_EPSILON * sqrt(phi_dual_ridge_largest(ridge) * phi_dual_ridge_trace(ridge));
    if (must_be_f64(ridge) || !(error < phi_dual_ridge_lambda(ridge, output))) return PHI_F64;
    const double wide = factor_seconds(ridge, PHI_F64);
    return isinf(wide) || wide > fmax(instant_seconds, factor_seconds(ridge, PHI_F32)) ? PHI_F32
                                                                                       : PHI_F64;
}

static phi_solver choose_solver(const phi_dual_ridge *ridge)
{
    const phi_problem *problem = ridge->training.problem;
    if (problem->options.solver != PHI_SOLVER_AUTO) return problem->options.solver;
    if (!problem->mu) return PHI_SOLVER_EIGEN;
    const phi_ridge_size size = phi_dual_ridge_size(ridge);
    const double factoring = factor_seconds(ridge, factor_type(ridge, 0));
    const double iterating = phi_dual_ridge_cg_seconds(size);
    const bool iterates = !must_be_f64(ridge) && factoring > fmax(short_seconds, iterating);
    const int64_t runs = count_runs(ridge->model);
    if (runs > 1 && seconds_within_memory(ridge, phi_dual_ridge_eigen_price(size, NULL)) <
                        (double)runs * (iterates ? iterating : factoring))
        return PHI_SOLVER_EIGEN;
    return iterates ? PHI_SOLVER_CG : PHI_SOLVER_DUAL_CHOLESKY;
}

static phi_status check_options(const phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    const phi_solver solver = options->solver;
    const bool scored = options->criterion != PHI_CRITERION_AUTO;
    if (solver == PHI_SOLVER_AUTO || solver == PHI_SOLVER_EIGEN) return PHI_OK;
    if (!problem->mu) return phi_refuse_solver(problem, "every mu at once", "or eigen");
    if (solver == PHI_SOLVER_DUAL_CHOLESKY || (solver == PHI_SOLVER_CG && !scored)) return PHI_OK;
    return scored ? phi_refuse_solver(problem, "kernel ridge with this criterion",
                                      "dual-cholesky or eigen")
                  : phi_refuse_solver(problem, "kernel ridge", "dual-cholesky, eigen or cg");
}

static phi_price price_of_solver(const phi_dual_ridge *ridge, phi_solver solver,
                                 phi_ridge_size size)
{
    if (solver == PHI_SOLVER_EIGEN) return phi_dual_ridge_eigen_price(size, NULL);
    if (solver == PHI_SOLVER_CG) return (phi_price){.seconds = phi_dual_ridge_cg_seconds(size)};
    return phi_dual_ridge_cholesky_price(size, factor_type(ridge, 0), NULL);
}

/* Refuse what cannot fit, and announce what is long. */
static phi_status open_work(const phi_dual_ridge *ridge, phi_solver solver)
{
    const phi_problem *problem = ridge->training.problem;
    const char *advice =
        problem->options.criterion == PHI_CRITERION_AUTO
            ? "try --solver cg, --landmarks, or a larger --memory"
            : "select on held-out rows with --cv, or try --landmarks or a larger --memory";
    phi_ridge_size size = phi_dual_ridge_size(ridge);
    double seconds = price_of_solver(ridge, solver, size).seconds;
    /* A fold's fit answers for the one on all rows, which would else be refused after the work. */
    if (problem->options.solver != PHI_SOLVER_AUTO)
        size.rows = (int64_t)phi_rows_answered_for(problem);
    const double bytes = price_of_solver(ridge, solver, size).workspace;
    if (isinf(bytes)) {
        problem->context->backend.shortfall = bytes;
        return phi_fail(PHI_ERROR_MEMORY, "the solver %s cannot take %lld rows here; %s",
                        phi_solver_name(solver), (long long)size.rows, advice);
    }
    if (bytes > 0)
        PHI_TRY(phi_admit(problem, bytes + size.held, "factorising the kernel matrix", advice));
    if (solver != PHI_SOLVER_EIGEN) seconds *= (double)count_runs(ridge->model);
    if (problem->options.select_gamma) seconds *= TYPICAL_GAMMAS;
    return phi_training_announce(&ridge->training, solver, seconds);
}

/* ---- At one gamma */

typedef struct output_run {
    phi_dual_ridge *ridge;
    int64_t first, count;
} output_run;

static void name_solver(const output_run *run, phi_solver solver)
{
    for (int64_t k = 0; k < run->count; k++)
        run->ridge->model->reports[run->first + k].solver = solver;
}

static phi_status iterate(const output_run *run, double affordable_seconds, bool *abandoned)
{
    phi_arena *scratch = &run->ridge->training.problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    name_solver(run, PHI_SOLVER_CG);
    PHI_TRY(
        phi_dual_ridge_by_cg(run->ridge, run->first, run->count, affordable_seconds, abandoned));
    phi_arena_rewind(scratch, mark);
    return PHI_OK;
}

/* *stalled is set, with nothing done, if the factor does not fit and need not be used. */
static phi_status factorise(const output_run *run, phi_type type, bool *stalled)
{
    phi_dual_ridge *ridge = run->ridge;
    phi_arena *scratch = &ridge->training.problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    *stalled = !must_be_f64(ridge) && isinf(factor_seconds(ridge, type));
    if (*stalled) return PHI_OK;
    name_solver(run, PHI_SOLVER_DUAL_CHOLESKY);
    PHI_TRY(phi_dual_ridge_by_cholesky(ridge, type, run->first, run->count, stalled));
    phi_arena_rewind(scratch, mark);
    return PHI_OK;
}

/* Each method hands over to the next if it gets nowhere. */
static phi_status solve_run(const output_run *run, phi_solver solver)
{
    phi_dual_ridge *ridge = run->ridge;
    const phi_problem *problem = ridge->training.problem;
    bool unsolved = true;
    if (solver == PHI_SOLVER_EIGEN) return phi_dual_ridge_by_eigen(ridge);
    if (solver == PHI_SOLVER_CG) {
        const double alternative = factor_seconds(ridge, factor_type(ridge, run->first));
        const bool free_to_leave = problem->options.solver == PHI_SOLVER_AUTO;
        PHI_TRY(iterate(run, free_to_leave && isfinite(alternative) ? alternative : 0, &unsolved));
        if (!unsolved || problem->watch->cancelled) return PHI_OK;
        phi_watch_forget(problem->watch);
    }
    if (factor_type(ridge, run->first) == PHI_F32) PHI_TRY(factorise(run, PHI_F32, &unsolved));
    if (unsolved) PHI_TRY(factorise(run, PHI_F64, &unsolved));
    return unsolved ? iterate(run, 0, &unsolved) : PHI_OK;
}

/* A cancellation leaves the best that is proved; or else the start, which is proved then. */
static phi_status solve_unless_cancelled(const output_run *run, phi_solver solver)
{
    phi_dual_ridge *ridge = run->ridge;
    const phi_problem *problem = ridge->training.problem;
    const phi_arena_block *mark = problem->context->scratch.newest;
    phi_report *reports = ridge->model->reports + run->first;
    if (!problem->watch->cancelled) {
        bool abandoned = false;
        PHI_TRY(PHI_INTERRUPTIBLE(problem, solve_run(run, solver), &abandoned));
        if (!abandoned) return PHI_OK;
        phi_arena_rewind(&problem->context->scratch, mark);
        phi_watch_forget(problem->watch);
        PHI_TRY(phi_dual_ridge_keep(ridge, false));
    }
    for (int64_t k = 0; k < run->count; k++) phi_problem_finished(problem, &reports[k]);
    if (isfinite(reports->objective)) return PHI_OK;
    return phi_dual_ridge_refine(ridge, &(phi_ridge_plan){.first = run->first, .count = run->count},
                                 NULL);
}

static phi_status solve(phi_dual_ridge *ridge, phi_solver solver)
{
    const phi_problem *problem = ridge->training.problem;
    phi_model *model = ridge->model;
    phi_open_reports(model->reports, model->outputs, solver);
    for (int64_t output = 0; output < model->outputs; output++) {
        /* The mu stands only if the fit is cancelled before one is chosen. */
        model->reports[output].mu =
            problem->mu ? problem->mu[output] : 1 / problem->moments.total_weight;
        ridge->chosen[output] = phi_blank_curve_point();
        ridge->chosen[output].mu = model->reports[output].mu;
        ridge->chosen[output].gamma = ridge->training.evaluator.kernel.gamma;
    }
    if (solver == PHI_SOLVER_EIGEN && !problem->watch->cancelled)
        return solve_unless_cancelled(&(output_run){ridge, 0, model->outputs}, solver);
    for (output_run run = {ridge, 0, 0}; run.first < model->outputs; run.first += run.count) {
        run.count = phi_same_mu_run(model, run.first);
        PHI_TRY(solve_unless_cancelled(&run, solver));
    }
    return PHI_OK;
}

/* ---- Over gammas. Each is solved as well as scored, which costs little more, so the best needs no
 * second factorisation and a cancelled search still has a model. */

typedef struct gamma_trials {
    phi_dual_ridge *ridge;
    phi_solver solver;
    phi_model *best, trial;
    double best_score;
    int64_t count;
    phi_curve_point *points; /* PHI_MOST_GAMMAS for each output, by ascending gamma */
} gamma_trials;

static void copy_results(const phi_model *from, phi_model *to)
{
    const size_t outputs = (size_t)from->outputs;
    memcpy(to->reports, from->reports, outputs * sizeof *to->reports);
    memcpy(to->coefficients, from->coefficients,
           outputs * (size_t)(from->terms + 1) * sizeof(double));
    if (from->duals)
        memcpy(to->duals, from->duals, outputs * (size_t)from->dual_count * sizeof(double));
}

static void insert_point(phi_curve_point *points, int64_t count, phi_curve_point point)
{
    for (; count > 0 && points[count - 1].gamma > point.gamma; count--)
        points[count] = points[count - 1];
    points[count] = point;
}

static phi_status try_gamma(void *state, double gamma, double *score)
{
    gamma_trials *trials = state;
    phi_dual_ridge *ridge = trials->ridge;
    const phi_problem *problem = ridge->training.problem;
    const phi_arena_block *mark = problem->context->scratch.newest;
    for (int64_t output = 0; output < problem->outputs; output++) {
        phi_report *report = &trials->trial.reports[output];
        report->passes = 0;
        report->iterations = 0;
        report->score = report->degrees_of_freedom = report->log_likelihood = NAN;
    }
    PHI_TRY(phi_dual_ridge_keep(ridge, false));
    PHI_TRY(phi_training_set_gamma(&ridge->training, gamma));
    PHI_TRY(solve(ridge, trials->solver));
    phi_arena_rewind(&problem->context->scratch, mark);
    *score = 0;
    for (int64_t output = 0; output < problem->outputs; output++) {
        const bool unproved = trials->trial.reports[output].stop == PHI_STOP_ROUNDING;
        *score += unproved ? phi_unproved_score(problem, &ridge->chosen[output])
                           : ridge->chosen[output].score;
        insert_point(trials->points + output * PHI_MOST_GAMMAS, trials->count,
                     ridge->chosen[output]);
    }
    if (trials->count++ > 0 && (problem->watch->cancelled || !(*score < trials->best_score)))
        return PHI_OK;
    trials->best_score = isnan(*score) ? INFINITY : *score;
    trials->best->kernel.gamma = gamma;
    copy_results(&trials->trial, trials->best);
    return PHI_OK;
}

static phi_status select_gamma(phi_dual_ridge *ridge, phi_solver solver)
{
    const phi_problem *problem = ridge->training.problem;
    phi_arena *scratch = &problem->context->scratch;
    phi_model *model = ridge->model;
    const int64_t outputs = model->outputs;
    gamma_trials trials = {.ridge = ridge, .solver = solver, .best = model, .trial = *model};
    phi_model *trial = &trials.trial;
    PHI_TRY(PHI_ARENA_COPY(scratch, model->reports, outputs, &trial->reports));
    PHI_TRY(PHI_ARENA_NEW(scratch, outputs * (model->terms + 1), &trial->coefficients));
    PHI_TRY(PHI_ARENA_COPY(scratch, model->duals, outputs * model->dual_count, &trial->duals));
    PHI_TRY(PHI_ARENA_NEW(scratch, outputs * PHI_MOST_GAMMAS, &trials.points));

    double gamma = 0;
    ridge->model = trial;
    problem->watch->selecting = true;
    const phi_status status = phi_search_gamma(problem, try_gamma, &trials, &gamma);
    problem->watch->selecting = false;
    ridge->model = model;
    PHI_TRY(status);
    PHI_TRY(phi_model_add_curve(model, problem->options.criterion, trials.count));
    for (int64_t output = 0; output < outputs; output++)
        memcpy(model->curve + output * trials.count, trials.points + output * PHI_MOST_GAMMAS,
               (size_t)trials.count * sizeof *model->curve);
    return PHI_OK;
}

phi_status phi_solve_kernel_ridge(phi_problem *problem, phi_model *model)
{
    const phi_fit_options *options = &problem->options;
    PHI_TRY(check_options(problem));
    if (options->criterion != PHI_CRITERION_AUTO && options->intercept &&
        problem->moments.weighted_rows < 2)
        return phi_fail(PHI_ERROR_DATA, "scoring by %s needs two rows that carry weight",
                        phi_criterion_name(options->criterion));
    phi_dual_ridge ridge;
    PHI_TRY(phi_dual_ridge_new(problem, model, &ridge));
    const phi_solver solver = choose_solver(&ridge);
    PHI_TRY(open_work(&ridge, solver));
    PHI_TRY(options->select_gamma ? select_gamma(&ridge, solver) : solve(&ridge, solver));
    for (int64_t output = 0; output < model->outputs; output++)
        model->reports[output].amplitude = options->amplitude == PHI_DEFAULT
                                               ? phi_likeliest_amplitude(model, output)
                                               : options->amplitude;
    const bool more_may_follow = problem->watch->selecting || problem->watch->admitted;
    return more_may_follow && !options->select_gamma ? PHI_OK : phi_dual_ridge_keep(&ridge, false);
}

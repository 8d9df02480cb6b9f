/* Choosing the methods for a problem, and running them on each of its outputs. */
#include "solvers/driver/budget.h"
#include "solvers/driver/solvers.h"
#include "solvers/methods/coordinate_descent.h"
#include "solvers/methods/newton/lagrangian.h"
#include "solvers/objective/duality_gap.h"
#include "solvers/select/eigenvalues.h"

#include <stdio.h>

/* Matrices of the columns may take this much memory, or as much as the rows do. */
static const double SMALL_BYTES = 32 << 20;
/* A factor is made at once if it costs no more than this many passes. */
static const double CHEAP_FACTOR_PASSES = 40;
/* A gap of fewer tolerances earns a second try, unless it is so small that rounding explains it. */
static const double NEAR_MISS = 100, LEAST_MISS = 1e-8;

/* Vectors as long as the rows, and as the columns. */
typedef struct vectors {
    double rows, columns;
} vectors;

static const vectors SEARCH_VECTORS = {5, 7}; /* with the operator's; resident rows take one more */
static const vectors NEWTON_VECTORS = {2, 8};
static const vectors HOST_VECTORS = {0, 36}, DESCENT_VECTORS = {9, 0};
/* With room for all that saves time, a factor aside, and for the backend's scratch space. */
static const vectors AMPLE_VECTORS = {24, 120};

typedef struct methods {
    phi_search search;
    phi_newton_plan plan;
    phi_factor factor;
    bool by_coordinates;
    phi_coordinate_descent descent;
    bool has_newton; /* after coordinate descent, it is set up only when first needed */
    phi_newton newton;
    phi_working_set set;
    phi_lagrangian lagrangian;
} methods;

static double bytes_of(const phi_problem *problem, int64_t width, vectors counts)
{
    return sizeof(double) *
           (counts.rows * (double)problem->data->rows + counts.columns * (double)(width + 1));
}

static double bytes_with_factor(const methods *chosen)
{
    const phi_search *search = &chosen->search;
    return bytes_of(search->problem, search->width, NEWTON_VECTORS) + phi_factor_bytes(search) +
           chosen->factor.workspace;
}

static phi_status factor_fits(const methods *chosen, bool *fits)
{
    const phi_search *search = &chosen->search;
    const phi_data *data = search->problem->data;
    const double cells = search->features->own_columns
                             ? data->stored_cells
                             : (double)data->total_rows * (double)search->width;
    *fits = phi_factor_bytes(search) <= fmax(SMALL_BYTES, cells * sizeof(double));
    return *fits ? phi_search_has_room(search, bytes_with_factor(chosen), fits) : PHI_OK;
}

/* Where a factor is dear, a method that needs none goes first, until it has cost as much. */
static phi_status choose_freely(methods *chosen)
{
    const phi_search *search = &chosen->search;
    const double seconds = phi_factor_seconds(search, &chosen->factor);
    bool fits;
    PHI_TRY(factor_fits(chosen, &fits));
    if (!fits)
        chosen->plan = (phi_newton_plan){PHI_SOLVER_NEWTON_CG, INFINITY};
    else if (seconds <= CHEAP_FACTOR_PASSES * search->features->pass_seconds)
        chosen->plan = (phi_newton_plan){PHI_SOLVER_NEWTON, INFINITY};
    else if (phi_loss_may_kink(&search->problem->loss))
        chosen->plan = (phi_newton_plan){PHI_SOLVER_NEWTON_CG, seconds};
    else
        chosen->plan = (phi_newton_plan){PHI_SOLVER_LBFGS, seconds};
    chosen->by_coordinates = chosen->plan.method != PHI_SOLVER_NEWTON &&
                             (!fits || search->problem->data->total_rows < search->width) &&
                             !phi_coordinate_descent_obstacle(search) &&
                             !phi_few_columns_dominate(search->problem);
    if (!chosen->by_coordinates) return PHI_OK;
    const double beside =
        fits ? bytes_with_factor(chosen) : bytes_of(search->problem, search->width, NEWTON_VECTORS);
    return phi_search_has_room(search,
                               beside + bytes_of(search->problem, search->width, DESCENT_VECTORS),
                               &chosen->by_coordinates);
}

static phi_status refuse(phi_solver solver, const char *reason)
{
    return phi_fail(PHI_ERROR_UNSUPPORTED, "the solver %s %s; try %s", phi_solver_name(solver),
                    reason, phi_solver_name(PHI_SOLVER_AUTO));
}

static phi_status choose(methods *chosen)
{
    phi_search *search = &chosen->search;
    const phi_solver solver = search->problem->options.solver;
    PHI_TRY(phi_factor_plan(search, &chosen->factor));
    chosen->plan = (phi_newton_plan){solver, INFINITY};
    switch (solver) {
    case PHI_SOLVER_AUTO: return choose_freely(chosen);
    case PHI_SOLVER_NEWTON_CG: return PHI_OK;
    case PHI_SOLVER_NEWTON:
        return phi_admit(search->problem, bytes_with_factor(chosen), "a Newton factor",
                         "try the solver newton-cg");
    case PHI_SOLVER_LBFGS:
        if (search->problem->loss.form != PHI_FORM_KINKED) return PHI_OK;
        return refuse(solver, "needs a smooth loss");
    case PHI_SOLVER_COORDINATE_DESCENT: {
        const char *obstacle = phi_coordinate_descent_obstacle(search);
        if (obstacle) return refuse(solver, obstacle);
        PHI_TRY(choose_freely(chosen));
        chosen->by_coordinates = true;
        return PHI_OK;
    }
    case PHI_SOLVER_DECOMPOSITION: return refuse(solver, "fits only exact kernel models");
    default: return refuse(solver, "fits only the square loss");
    }
}

static phi_status create_methods(phi_operator *features, methods *chosen)
{
    const phi_problem *problem = features->problem;
    *chosen = (methods){0};
    PHI_TRY(phi_search_create(features, &chosen->search));
    PHI_TRY(phi_problem_count_host(problem, bytes_of(problem, features->width, HOST_VECTORS)));
    PHI_TRY(choose(chosen));
    if (!chosen->by_coordinates) return PHI_OK;
    PHI_TRY(phi_problem_count_host(problem, bytes_of(problem, features->width, DESCENT_VECTORS)));
    return phi_coordinate_descent_create(&chosen->search, &chosen->descent);
}

/* What only saves time comes last, and takes the room that is left. */
static phi_status create_newton(methods *chosen)
{
    phi_search *search = &chosen->search;
    phi_sampler *sampler = &chosen->newton.factor.sampler;
    const bool may_kink = phi_loss_may_kink(&search->function.loss);
    PHI_TRY(phi_newton_create(search, chosen->plan, &chosen->factor, &chosen->newton));
    if (may_kink)
        PHI_TRY(phi_lagrangian_create(&chosen->newton, &chosen->set, &chosen->lagrangian));
    if (phi_plan_factorises(chosen->plan)) PHI_TRY(phi_sampler_create(search, sampler));
    if (may_kink || sampler->draws.values) PHI_TRY(phi_working_set_create(search, &chosen->set));
    chosen->has_newton = true;
    return PHI_OK;
}

static phi_status run_newton(methods *chosen, bool has_duals)
{
    phi_search *search = &chosen->search;
    if (!chosen->has_newton) PHI_TRY(create_newton(chosen));
    phi_newton_begin(&chosen->newton);
    search->report->solver = chosen->newton.method;
    if (chosen->plan.method != PHI_SOLVER_LBFGS && phi_needs_lagrangian(search))
        return phi_solve_kinked(&chosen->lagrangian, has_duals);
    return phi_solve_smooth(&chosen->newton, &chosen->set);
}

/* `earlier_mu` is that of the warm start's duals, which are in search->duals; 0 if it has none. */
static phi_status run_methods(methods *chosen, double earlier_mu)
{
    phi_search *search = &chosen->search;
    bool has_duals = search->warm && earlier_mu > 0;
    /* Without its duals, a warm start is of use only to Newton's method. */
    const bool forced = search->problem->options.solver == PHI_SOLVER_COORDINATE_DESCENT;
    if (chosen->by_coordinates && (has_duals || forced || !search->warm)) {
        const double dual_scale = has_duals ? fmin(search->report->mu / earlier_mu, 1) : 0;
        PHI_TRY(phi_solve_by_coordinates(&chosen->descent, dual_scale));
        if (!phi_search_goes_on(search)) return phi_conclude(search);
        PHI_TRY(phi_search_resume(search));
        has_duals = true;
    }
    PHI_TRY(run_newton(chosen, has_duals));
    /* On unequal columns a band can end too narrow for Newton's method. A new one starts wider. */
    const double gap = phi_search_gap(search);
    if (!phi_search_finished(search) && gap > LEAST_MISS && gap < NEAR_MISS * search->tolerance &&
        chosen->newton.function.loss.tau > 0) {
        PHI_TRY(phi_search_resume(search));
        PHI_TRY(run_newton(chosen, false));
    }
    return phi_conclude(search);
}

phi_status phi_minimise(phi_operator *features, int64_t output, double *iterate, double *duals,
                        phi_report *report)
{
    phi_arena *scratch = &features->problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    methods chosen;
    PHI_TRY(create_methods(features, &chosen));
    PHI_TRY(phi_search_start(&chosen.search, output, iterate, duals, report));
    PHI_TRY(run_methods(&chosen, 0));
    phi_arena_rewind(scratch, mark);
    return PHI_OK;
}

/* Put the warm start's duals, if it has some for these rows, in search->duals, made feasible. */
static phi_status load_duals(phi_search *search, double *earlier_mu)
{
    const phi_problem *problem = search->problem;
    const phi_model *earlier = problem->warm_start;
    *earlier_mu = 0;
    if (!search->warm) return PHI_OK;
    double lacking = earlier->dual_count != search->rows ||
                     earlier->loss != problem->options.loss ||
                     earlier->rows != problem->data->total_rows;
    PHI_TRY(phi_reduce_host(search->context, &lacking, 1, PHI_REDUCE_MAX));
    if (lacking > 0) return PHI_OK;
    *earlier_mu = earlier->reports[search->output].mu;
    if (search->rows > 0)
        PHI_TRY(phi_upload(search->context, search->duals,
                           earlier->duals + search->output * search->rows));
    return phi_search_clip_duals(search);
}

static phi_status solve_output(methods *chosen, phi_model *model, int64_t output)
{
    phi_search *search = &chosen->search;
    const phi_problem *problem = search->problem;
    const int64_t first = output * (model->terms + 1);
    double *iterate = model->coefficients + first, earlier_mu;
    double *duals = model->dual_count > 0 ? model->duals + output * model->dual_count : NULL;
    if (problem->warm_start)
        phi_problem_from_raw(problem, problem->warm_start->coefficients + first, iterate);
    PHI_TRY(phi_search_start(search, output, iterate, duals, &model->reports[output]));
    PHI_TRY(load_duals(search, &earlier_mu));
    PHI_TRY(run_methods(chosen, earlier_mu));
    phi_search_to_raw(search, iterate, iterate);
    return PHI_OK;
}

/* Refuse a fit that has no room for its least vectors. With rows in memory the CPU also leaves room
 * for the copies and blocks of a GPU that streams them, so a limit that serves it serves a GPU. */
static phi_status admit(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const char *task = "a linear fit with this loss";
    char advice[128];
    snprintf(advice, sizeof advice,
             "a memory limit of %.0f bytes is ample; or try ridge or fewer rows",
             bytes_of(problem, data->columns, AMPLE_VECTORS));
    const double vector = sizeof(double) * (double)data->rows;
    const double copies =
        vector * (double)(data->target_count + (data->weighted && !problem->weights));
    double bytes = bytes_of(problem, data->columns, SEARCH_VECTORS) +
                   bytes_of(problem, data->columns, NEWTON_VECTORS) +
                   (data->resident ? vector : copies);
    bytes += phi_problem_host_bytes(problem, bytes_of(problem, data->columns, HOST_VECTORS));
    const bool on_cpu = problem->context->backend.traits.memory == PHI_MEMORY_HOST;
    if (on_cpu && data->resident) return phi_admit(problem, bytes + copies + vector, task, advice);
    return phi_require_memory(problem->context, bytes, task, advice);
}

phi_status phi_solve_linear(phi_problem *problem, phi_model *model)
{
    for (int64_t output = 0; output < problem->outputs; output++)
        if (!(problem->mu[output] > 0))
            return refuse(problem->options.solver, "needs a penalty above 0");
    phi_operator features;
    methods chosen;
    PHI_TRY(admit(problem));
    PHI_TRY(phi_problem_hold_rows(problem));
    PHI_TRY(phi_row_operator(problem, &features));
    PHI_TRY(create_methods(&features, &chosen));
    PHI_TRY(phi_model_add_terms(model, features.width));
    if (problem->options.keep_duals) PHI_TRY(phi_model_add_duals(model, problem->data->rows));
    for (int64_t output = 0; output < problem->outputs; output++)
        PHI_TRY(solve_output(&chosen, model, output));
    return PHI_OK;
}

/* Ridge with more columns than rows: the n x n system is kernel ridge with the linear kernel, and
 * w = Z'c. */
#include "solvers/methods/ridge/ridge.h"

/* The slopes that a kernel model's coefficients stand for. */
static phi_status take_slopes(phi_ridge *ridge, const phi_model *dual)
{
    phi_context *context = ridge->context;
    const int64_t rows = ridge->problem->data->rows;
    double *spread = NULL;
    PHI_TRY(PHI_NEW_HOST(context, rows * ridge->targets, &spread));
    for (int64_t k = 0; k < ridge->targets; k++)
        for (int64_t term = 0; term < dual->terms; term++)
            spread[k * rows + dual->support_indices[term]] =
                dual->coefficients[k * (dual->terms + 1) + term];
    phi_array factors;
    PHI_TRY(phi_new_copy(context, phi_host_array(spread, rows, ridge->targets), &factors));
    PHI_RUN(context, fill, ridge->iterate, 0);
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    while (phi_sweep_next(&sweep))
        PHI_RUN(context, adjoint, &sweep.rows, phi_sweep_part(&sweep, factors), PHI_F64,
                ridge->iterate);
    ridge->passes += 2; /* this one, and the one that made the system */
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status take_selection(phi_ridge *ridge, const phi_model *dual)
{
    phi_model *model = ridge->model;
    if (dual->curve_length > 0)
        PHI_TRY(phi_model_add_curve(model, dual->criterion, dual->curve_length));
    for (int64_t i = 0; i < dual->curve_length * model->outputs; i++) {
        model->curve[i] = dual->curve[i];
        model->curve[i].gamma = model->curve[i].log_likelihood = phi_blank_curve_point().gamma;
    }
    for (int64_t k = 0; k < model->outputs; k++) {
        model->reports[k].mu = dual->reports[k].mu;
        model->reports[k].score = dual->reports[k].score;
        model->reports[k].degrees_of_freedom = dual->reports[k].degrees_of_freedom;
    }
    ridge->solver = dual->reports[0].solver;
    ridge->iterations += dual->reports[0].iterations;
    return phi_ridge_load_mu(ridge);
}

static phi_status take_solution(phi_ridge *ridge, const phi_model *dual)
{
    PHI_TRY(take_selection(ridge, dual));
    PHI_TRY(take_slopes(ridge, dual));
    PHI_TRY(phi_ridge_fit_intercepts(ridge));
    bool gaining = false;
    return phi_ridge_certify(ridge, (phi_linear_map){NULL, NULL}, &gaining);
}

phi_status phi_ridge_by_dual(phi_ridge *ridge)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    phi_problem problem = *ridge->problem;
    problem.kernel.kind = problem.options.kernel = PHI_KERNEL_LINEAR;
    problem.options.solver = problem.options.criterion == PHI_CRITERION_AUTO
                                 ? PHI_SOLVER_DUAL_CHOLESKY
                                 : PHI_SOLVER_AUTO;
    problem.options.keep_duals = 0;
    problem.warm_start = NULL;
    problem.indices_only = true;
    phi_model *dual = NULL;
    PHI_TRY(phi_solve(&problem, &dual));
    const phi_status status = take_solution(ridge, dual);
    phi_model_free(dual);
    phi_arena_rewind(&ridge->context->scratch, mark);
    return status;
}

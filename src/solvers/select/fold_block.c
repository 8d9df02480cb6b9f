#include "solvers/select/fold_block.h"

#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"

/* Each fold takes three numbers for a row. More of them at once would gain little. */
enum { MOST_FOLDS = 32 };

bool phi_may_share_reads(const phi_problem *problem, const phi_folds *folds)
{
    const phi_fit_options *options = &problem->options;
    return problem->loss.margin && problem->outputs == 1 && options->kernel == PHI_KERNEL_NONE &&
           !options->standardize && !phi_asks_for_l1(options) && options->max_passes == 0 &&
           options->solver == PHI_SOLVER_AUTO && folds->count > 1 && folds->count <= MOST_FOLDS;
}

/* The caller knows of one output. */
static int32_t tell_caller(const phi_progress *progress, void *state)
{
    const phi_fit_options *given = ((const phi_fold_block *)state)->given;
    phi_progress own = *progress;
    own.output = 0;
    own.outputs = 1;
    return given->progress(&own, given->progress_state);
}

/* A price that is only a guess will not do, since no method could take over the block. */
static phi_status pays(const phi_problem *block, const phi_problem *one_fold, double held_bytes,
                       bool *cheaper)
{
    const double weights = sizeof(double) * (double)(block->data->rows * block->outputs);
    const double held = held_bytes + weights + 3 * phi_model_bytes(block);
    double together, alone;
    phi_schedule schedule;
    PHI_TRY(phi_price_fit(block, held, &together));
    PHI_TRY(phi_price_fit(one_fold, held_bytes, &alone));
    *cheaper = together < (double)block->outputs * alone;
    if (!*cheaper) return PHI_OK;
    PHI_TRY(phi_plan_fit(block, held, &schedule));
    *cheaper = !schedule.choices->plan.speculative;
    return PHI_OK;
}

static phi_status weigh_folds(const phi_folds *folds, phi_problem *block)
{
    phi_context *context = block->context;
    const int64_t rows = block->data->rows;
    phi_array weights;
    double *column = NULL;
    PHI_TRY(phi_new_array(context, rows, folds->count, &weights));
    PHI_TRY(PHI_NEW_HOST(context, rows, &column));
    for (int64_t fold = 0; fold < folds->count; fold++) {
        phi_training_weights(folds, fold, rows, column);
        PHI_TRY(phi_upload(context, phi_column(weights, fold), column));
    }
    block->weights = weights.values;
    return PHI_OK;
}

phi_status phi_open_fold_block(const phi_problem *whole, const phi_folds *folds,
                               const phi_problem *one_fold, double held_bytes,
                               phi_fold_block *block, bool *opened)
{
    phi_problem *problem = &block->problem;
    *block = (phi_fold_block){.problem = *whole, .given = &whole->options};
    PHI_TRY(PHI_NEW_HOST(whole->context, folds->count, &block->mu));
    for (int64_t fold = 0; fold < folds->count; fold++) block->mu[fold] = one_fold->mu[0];
    problem->outputs = folds->count;
    problem->mu = block->mu;
    problem->options.keep_duals = 0;
    problem->options.progress = whole->options.progress ? tell_caller : NULL;
    problem->options.progress_state = block;
    PHI_TRY(pays(problem, one_fold, held_bytes, opened));
    return *opened ? weigh_folds(folds, problem) : PHI_OK;
}

phi_status phi_fit_fold_block(phi_fold_block *block, double mu, bool *proved)
{
    phi_problem *problem = &block->problem;
    phi_model *model = NULL;
    for (int64_t fold = 0; fold < problem->outputs; fold++) block->mu[fold] = mu;
    problem->warm_start = block->model;
    PHI_TRY(phi_solve(problem, &model));
    phi_model_free(block->model);
    block->model = model;
    *proved = !problem->watch->cancelled;
    for (int64_t fold = 0; fold < problem->outputs; fold++)
        *proved &= model->reports[fold].stop == PHI_STOP_CONVERGED;
    return PHI_OK;
}

#include "solvers/select/tally.h"

#include <math.h>

static int figure_of(phi_criterion criterion)
{
    switch (criterion) {
    case PHI_CRITERION_ERROR: return PHI_FIGURE_ERROR;
    case PHI_CRITERION_AUC: return PHI_FIGURE_AUC;
    case PHI_CRITERION_LOG_LOSS: return PHI_FIGURE_LOG_LOSS;
    case PHI_CRITERION_BALANCED_ERROR: return PHI_FIGURE_BALANCED_ERROR;
    case PHI_CRITERION_R2: return PHI_FIGURE_R2;
    default: return PHI_FIGURE_RISK;
    }
}

/* These two are best at 1, and a fold of one class or one row does not define them. */
static bool is_merit(int figure)
{
    return figure == PHI_FIGURE_AUC || figure == PHI_FIGURE_R2;
}

static void record(const phi_problem *problem, phi_tally *tally, int figure, double value,
                   double weight)
{
    if (is_merit(figure) && isnan(value)) return;
    tally->sums[figure] += weight * value;
    tally->weights[figure] += weight;
    if (figure != figure_of(problem->options.criterion)) return;
    tally->scored++;
    tally->score += value;
    tally->score_squared += value * value;
}

phi_curve_point phi_point_of(const phi_problem *problem, const phi_candidate *candidate,
                             int64_t output)
{
    const phi_tally *tally = &candidate->tallies[output];
    const int chosen = figure_of(problem->options.criterion);
    const double folds = tally->scored, mean = tally->score / folds;
    double means[PHI_FIGURES];
    for (int figure = 0; figure < PHI_FIGURES; figure++)
        means[figure] = tally->sums[figure] / tally->weights[figure];
    phi_curve_point point = phi_blank_curve_point();
    point.mu = tally->mu;
    point.l1 = candidate->l1;
    if (problem->kernel.kind != PHI_KERNEL_NONE) point.gamma = candidate->gamma;
    point.score = is_merit(chosen) ? 1 - means[chosen] : means[chosen];
    if (folds > 1)
        point.standard_error =
            sqrt(fmax(tally->score_squared / folds - mean * mean, 0) / (folds - 1));
    point.risk = means[PHI_FIGURE_RISK];
    point.error = means[PHI_FIGURE_ERROR];
    point.auc = means[PHI_FIGURE_AUC];
    point.log_loss = means[PHI_FIGURE_LOG_LOSS];
    point.balanced_error = means[PHI_FIGURE_BALANCED_ERROR];
    point.r2 = means[PHI_FIGURE_R2];
    point.nonzero = means[PHI_FIGURE_NONZERO];
    return point;
}

bool phi_is_unproved(const phi_model *model, int64_t output)
{
    const bool shared = phi_model_classifies(model);
    for (int64_t k = shared ? 0 : output; k < (shared ? model->outputs : output + 1); k++)
        if (model->reports[k].stop == PHI_STOP_ROUNDING) return true;
    return false;
}

void phi_tally_log_loss(const phi_problem *problem, double log_loss, double weight,
                        phi_candidate *candidate)
{
    for (int64_t k = 0; k < problem->outputs; k++)
        record(problem, &candidate->tallies[k], PHI_FIGURE_LOG_LOSS, log_loss, weight);
}

phi_status phi_tally_fold(const phi_problem *problem, const phi_model *model,
                          const phi_fold_figures *figures, double weight, phi_candidate *candidate)
{
    const phi_evaluation *all = &figures->all;
    const bool margin = problem->loss.margin, all_unproved = margin && phi_is_unproved(model, 0);
    candidate->folds++;
    for (int64_t k = 0; k < problem->outputs; k++) {
        phi_tally *tally = &candidate->tallies[k];
        phi_report report = PHI_REPORT_INIT;
        PHI_TRY(phi_model_report(model, k, &report));
        tally->unproved |= all_unproved || report.stop == PHI_STOP_ROUNDING;
        record(problem, tally, PHI_FIGURE_RISK, margin ? all->risk : figures->risks[k], weight);
        record(problem, tally, PHI_FIGURE_ERROR, all->error, weight);
        record(problem, tally, PHI_FIGURE_AUC, all->auc, weight);
        record(problem, tally, PHI_FIGURE_BALANCED_ERROR, all->balanced_error, weight);
        record(problem, tally, PHI_FIGURE_R2, figures->r2s[k], weight);
        record(problem, tally, PHI_FIGURE_NONZERO, (double)report.nonzero, 1);
    }
    if (!candidate->link) phi_tally_log_loss(problem, all->log_loss, weight, candidate);
    return PHI_OK;
}

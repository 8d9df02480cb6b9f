/* A fold's fit keeps S mu, and l1, as they are on all rows. No fit starts from a model that has
 * seen the fold's rows: what the tolerance left of that start would flatter its score. */
#include "solvers/select/held_out.h"

#include "predict/predict.h"
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/operators/kernel/stored.h"
#include "solvers/select/link.h"

#include <math.h>

/* The scores that links wait for take at most this share of the free memory, and this many bytes.
 * Candidates that do not fit make another round of the folds, whose first fits start cold. */
static const double KEPT_SHARE = 0.125, MOST_KEPT_BYTES = 1 << 30;

/* Some candidates on their way through the folds. */
typedef struct round_of_folds {
    phi_validation *validation;
    phi_candidate *candidates;
    int64_t count;
    double *risks, *r2s; /* room for one for each output */
    /* With `probabilities`: the held-out rows, one fold after another. On the host. */
    int64_t *starts; /* of each fold, and then their end */
    double *targets, *weights;
    double *scores; /* for each candidate, rows x outputs, row-major */
} round_of_folds;

/* ---- Tallies */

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

static phi_status record_fold(const round_of_folds *round, const phi_evaluation *held_out,
                              double weight, phi_candidate *candidate)
{
    const phi_problem *problem = round->validation->problem;
    const phi_model *model = round->validation->latest;
    const bool margin = problem->loss.margin, all_unproved = margin && phi_is_unproved(model, 0);
    candidate->folds++;
    for (int64_t k = 0; k < problem->outputs; k++) {
        phi_tally *tally = &candidate->tallies[k];
        phi_report report = PHI_REPORT_INIT;
        PHI_TRY(phi_model_report(model, k, &report));
        tally->unproved |= all_unproved || report.stop == PHI_STOP_ROUNDING;
        record(problem, tally, PHI_FIGURE_RISK, margin ? held_out->risk : round->risks[k], weight);
        record(problem, tally, PHI_FIGURE_ERROR, held_out->error, weight);
        record(problem, tally, PHI_FIGURE_AUC, held_out->auc, weight);
        record(problem, tally, PHI_FIGURE_BALANCED_ERROR, held_out->balanced_error, weight);
        record(problem, tally, PHI_FIGURE_R2, margin ? NAN : round->r2s[k], weight);
        record(problem, tally, PHI_FIGURE_NONZERO, (double)report.nonzero, 1);
        if (!round->scores) record(problem, tally, PHI_FIGURE_LOG_LOSS, held_out->log_loss, weight);
    }
    return PHI_OK;
}

/* ---- A fold's fits */

void phi_fix_choices(const phi_validation *validation, const phi_candidate *candidate,
                     phi_problem *problem)
{
    problem->mu = validation->mu;
    problem->l1 = problem->options.l1 = candidate->l1;
    problem->kernel.gamma = problem->options.gamma = candidate->gamma;
    problem->options.criterion = PHI_CRITERION_AUTO;
    problem->options.select_gamma = 0;
}

void phi_turn_to(phi_validation *validation, double gamma)
{
    if (gamma == validation->kept_gamma)
        phi_watch_reweighed(validation->problem);
    else
        phi_watch_forget(validation->problem->watch);
    validation->kept_gamma = gamma;
}

/* Where no row lies on a bend of the loss, the objective is flat in the intercept, and a fit ends
 * wherever its start leads. Such a row has a dual variable strictly between 0 and its bound. */
static phi_status has_loose_intercept(const phi_problem *problem, const phi_model *model,
                                      bool *loose)
{
    const phi_loss_shape *loss = &problem->loss;
    const double margin = 0.02;
    *loose = false;
    if (!problem->options.intercept || isinf(loss->high) || loss->form == PHI_FORM_LOGISTIC ||
        phi_is_joint(problem))
        return PHI_OK;
    for (int64_t output = 0; output < model->outputs; output++) {
        double largest[] = {0, 0}; /* share of its bound: of all, and of those short of it */
        for (int64_t i = 0; i < model->dual_count; i++) {
            const double dual = model->duals[output * model->dual_count + i];
            const double share = fabs(dual / (dual > 0 || loss->margin ? loss->high : loss->low));
            if (share > largest[0]) largest[0] = share;
            if (share > largest[1] && share < 1 - margin) largest[1] = share;
        }
        PHI_TRY(phi_reduce_host(problem->context, largest, 2, PHI_REDUCE_MAX));
        *loose |= largest[1] <= margin * largest[0];
    }
    return PHI_OK;
}

/* Into validation->latest. A warm start must not change the model, or a candidate's score would
 * depend on the others, and be that of another model than the last fit gives. */
static phi_status fit_fold(phi_validation *validation, phi_problem *training)
{
    for (;;) {
        const bool warm = training->warm_start != NULL;
        phi_model *model = NULL;
        bool loose = false;
        PHI_TRY(phi_solve(training, &model));
        phi_model_free(validation->latest);
        validation->latest = model;
        PHI_TRY(has_loose_intercept(training, model, &loose));
        training->warm_start = loose || training->options.max_passes > 0 ? NULL : model;
        if (!warm || !loose || training->watch->cancelled) return PHI_OK;
    }
}

static void set_penalties(const phi_validation *validation, const phi_candidate *candidate,
                          phi_problem *problem)
{
    const double all = validation->whole->moments.total_weight;
    phi_fix_choices(validation, candidate, problem);
    for (int64_t k = 0; k < problem->outputs; k++)
        validation->mu[k] = candidate->tallies[k].mu * all / problem->moments.total_weight;
}

/* The backend keeps this work space once it has scored a fold. */
static double scoring_workspace(const phi_problem *training)
{
    if (training->kernel.kind == PHI_KERNEL_NONE) return 0;
    const int64_t rows = training->data->rows, landmarks = training->options.landmarks;
    const int64_t terms = landmarks > 0 ? phi_min(landmarks, rows) : rows;
    return phi_kernel_price(training, PHI_OP_KERNEL_PRODUCT, rows, terms, training->outputs,
                            PHI_F64)
        .workspace;
}

/* Before the first fold, refuse what any later work would have no room for. A fit holds its own
 * model, and the one that it starts from. */
static phi_status check_memory(const round_of_folds *round, const phi_problem *training)
{
    const phi_validation *validation = round->validation;
    const double held =
        phi_model_bytes(training) + scoring_workspace(training) + validation->bytes_to_come;
    /* A fold's scores, and about as much again while they are evaluated. */
    const double scores =
        2 * sizeof(double) * (double)(validation->folds.most_rows * (training->outputs + 2));
    phi_problem whole = *validation->whole;
    phi_schedule schedule;
    set_penalties(validation, round->candidates, &whole);
    PHI_TRY(phi_plan_fit(&whole, held + phi_model_bytes(&whole), &schedule));
    PHI_TRY(phi_require_arrays(whole.context, held + scores, "scoring a fold", "try more folds"));
    return phi_plan_fit(training, held + phi_model_bytes(training), &schedule);
}

/* ---- A fold's scores */

/* The K of all rows, if it is stored and a fold's scores cost less from it than from new values. */
static phi_array readable_kernel(const phi_fold *fold, const phi_model *model)
{
    const phi_problem *problem = &fold->training;
    const phi_array matrix = phi_kernel_of_all_rows(problem);
    if (!matrix.values) return matrix;
    phi_work reading = phi_algebra(PHI_OP_SCORES, PHI_F64, fold->rows, matrix.rows, model->outputs);
    reading.x.layout = PHI_ROW_MAJOR;
    const phi_price making = phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, fold->rows,
                                              model->terms, model->outputs, PHI_F64);
    return phi_price_of(problem->context, reading).seconds < making.seconds ? matrix
                                                                            : phi_no_array();
}

/* On the rows of K, a kernel model is linear. */
static phi_status read_scores(const phi_fold *fold, const phi_model *model, phi_array matrix,
                              phi_array scores)
{
    phi_context *context = fold->training.context;
    const phi_matrix x = phi_array_matrix(phi_transposed(matrix));
    const phi_rows all = phi_all_rows(&x);
    phi_array spread, coefficients, list;
    phi_rows rows;
    PHI_TRY(phi_spread_over_columns(&context->scratch, model, matrix.rows, &spread));
    PHI_TRY(phi_new_copy(context, spread, &coefficients));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, matrix.rows, 1, &list));
    PHI_TRY(phi_select_rows(context, &all, fold->weights, list, &rows));
    PHI_RUN(context, scores, &rows, coefficients, PHI_F64, scores);
    return PHI_OK;
}

/* The fold's part of a host vector. */
static void pick_fold(const phi_folds *folds, const phi_fold *fold, const double *values,
                      double *part)
{
    for (int64_t i = 0; i < fold->training.data->rows; i++)
        if (phi_is_held_out(folds, fold->index, i)) *part++ = values[i];
}

/* `kept` is optional, and gets the scores row by row. */
static phi_status evaluate(const round_of_folds *round, const phi_fold *fold, double *kept,
                           phi_evaluation *evaluation)
{
    const phi_problem *problem = &fold->training;
    const phi_model *model = round->validation->latest;
    const phi_folds *folds = &round->validation->folds;
    unsigned wanted = kept ? PHI_WANT_ALL & ~PHI_WANT_LOG_LOSS : PHI_WANT_ALL;
    /* For an AUC, ranks exchange a score for each row. */
    if (problem->context->group.ranks > 1 &&
        round->validation->problem->options.criterion != PHI_CRITERION_AUC)
        wanted &= ~(unsigned)PHI_WANT_AUC;
    const phi_array matrix =
        problem->data->target_count == 1 ? readable_kernel(fold, model) : phi_no_array();
    if (!kept && !matrix.values)
        return phi_evaluate_figures(model, problem->data, &problem->loss, fold->weights, wanted,
                                    round->risks, round->r2s, evaluation);
    phi_array scores, labels; /* the targets, and their weights */
    double *picked = NULL;
    PHI_TRY(phi_new_array(problem->context, fold->rows, model->outputs, &scores));
    PHI_TRY(matrix.values ? read_scores(fold, model, matrix, scores)
                          : phi_held_out_scores(model, problem->data, fold->weights, scores));
    if (kept)
        PHI_RUN(problem->context, copy,
                phi_transposed(phi_host_array(kept, model->outputs, fold->rows)), scores);
    PHI_TRY(PHI_NEW_HOST(problem->context, 2 * fold->rows, &picked));
    pick_fold(folds, fold, folds->targets, picked);
    pick_fold(folds, fold, folds->weights, picked + fold->rows);
    PHI_TRY(phi_new_copy(problem->context, phi_host_array(picked, fold->rows, 2), &labels));
    return phi_evaluate_scores(model, problem->data, &problem->loss, scores, phi_column(labels, 0),
                               phi_column(labels, 1).values, wanted, round->risks, round->r2s,
                               evaluation);
}

static double *kept_scores(const round_of_folds *round, int64_t candidate, int64_t row)
{
    const phi_problem *problem = round->validation->problem;
    if (!round->scores) return NULL;
    return round->scores + (candidate * problem->data->rows + row) * problem->outputs;
}

static phi_status walk_fold(const round_of_folds *round, phi_fold *fold, int64_t first_row)
{
    phi_problem *training = &fold->training;
    phi_context *context = training->context;
    const phi_arena_block *mark = context->scratch.newest;
    for (int64_t i = 0; i < round->count && !training->watch->cancelled; i++) {
        phi_candidate *candidate = &round->candidates[i];
        phi_evaluation evaluation;
        /* A new path of l1 starts at 0, which is nearer than the end of the last. */
        if (candidate->l1 > training->l1) training->warm_start = NULL;
        set_penalties(round->validation, candidate, training);
        PHI_TRY(fit_fold(round->validation, training));
        if (training->watch->cancelled) break;
        PHI_TRY(evaluate(round, fold, kept_scores(round, i, first_row), &evaluation));
        PHI_TRY(record_fold(round, &evaluation, fold->weight, candidate));
        phi_arena_rewind(&context->scratch, mark);
        /* On a GPU its support rows would take room from the next fit. */
        phi_unload_model(context);
    }
    return PHI_OK;
}

static phi_status score_fold(const round_of_folds *round, int64_t index)
{
    phi_validation *validation = round->validation;
    const phi_folds *folds = &validation->folds;
    phi_fold fold;
    phi_problem *training = &fold.training;
    phi_turn_to(validation, round->candidates->gamma);
    const phi_status status = phi_hold_out(validation->problem, folds, index, &fold);
    if (status == PHI_ERROR_DATA)
        return phi_fail_wrapping(status, "fold %lld (from 0) cannot be held out: %s",
                                 (long long)index, phi_last_error());
    PHI_TRY(status);
    set_penalties(validation, round->candidates, training);
    training->warm_start = NULL;
    training->options.keep_duals = phi_duals_help_warm_start(training) && !phi_is_joint(training);
    if (!validation->latest) PHI_TRY(check_memory(round, training));
    if (!round->scores) return walk_fold(round, &fold, 0);
    const int64_t first = round->starts[index];
    round->starts[index + 1] = first + fold.rows;
    pick_fold(folds, &fold, folds->targets, round->targets + first);
    pick_fold(folds, &fold, folds->own_weights, round->weights + first);
    return walk_fold(round, &fold, first);
}

/* ---- Links */

/* One link for the rows of all folds, and its log loss on each. */
static phi_status fit_link(const round_of_folds *round, int64_t index)
{
    const phi_problem *problem = round->validation->problem;
    phi_candidate *candidate = &round->candidates[index];
    const phi_link_sample sample = {.labels = &problem->data->labels,
                                    .rows = round->starts[candidate->folds],
                                    .outputs = problem->outputs,
                                    .scores = kept_scores(round, index, 0),
                                    .targets = round->targets,
                                    .weights = round->weights};
    PHI_TRY(phi_fit_link(problem->context, &sample, candidate->link));
    for (int64_t fold = 0; fold < candidate->folds; fold++) {
        double sums[] = {0, 0}; /* of the loss and of the weight */
        for (int64_t i = round->starts[fold]; i < round->starts[fold + 1]; i++) {
            sums[0] += sample.weights[i] * phi_link_loss(&sample, candidate->link, i);
            sums[1] += sample.weights[i];
        }
        PHI_TRY(phi_reduce_host(problem->context, sums, 2, PHI_REDUCE_SUM));
        for (int64_t k = 0; k < problem->outputs; k++)
            record(problem, &candidate->tallies[k], PHI_FIGURE_LOG_LOSS, sums[0] / sums[1],
                   sums[1]);
    }
    return PHI_OK;
}

/* Make room for the held-out scores of as many of the round's candidates as fit, or of one. */
static phi_status keep_scores(round_of_folds *round)
{
    const phi_problem *problem = round->validation->problem;
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows, cells = rows * problem->outputs;
    const double room =
        fmin(KEPT_SHARE * (double)phi_memory_left(&context->backend), MOST_KEPT_BYTES);
    double negated = -fmin((double)round->count, room / sizeof(double) / (double)cells);
    PHI_TRY(phi_reduce_host(context, &negated, 1, PHI_REDUCE_MAX));
    round->count = phi_max((int64_t)-negated, 1);
    PHI_TRY(phi_require_memory(context,
                               phi_problem_host_bytes(problem, (double)cells * sizeof(double)),
                               "keeping the held-out scores for probabilities", NULL));
    PHI_TRY(PHI_NEW_HOST(context, round->validation->folds.count + 1, &round->starts));
    PHI_TRY(PHI_NEW_HOST(context, rows, &round->targets));
    PHI_TRY(PHI_NEW_HOST(context, rows, &round->weights));
    return PHI_NEW_HOST(context, round->count * cells, &round->scores);
}

static phi_status score_round(round_of_folds *round)
{
    const phi_problem *problem = round->validation->problem;
    phi_context *context = problem->context;
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &round->risks));
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &round->r2s));
    if (problem->options.probabilities) PHI_TRY(keep_scores(round));
    const phi_arena_block *mark = context->scratch.newest;
    for (int64_t fold = 0; fold < round->validation->folds.count; fold++) {
        if (!problem->watch->cancelled) PHI_TRY(score_fold(round, fold));
        phi_arena_rewind(&context->scratch, mark);
    }
    for (int64_t i = 0; round->scores && i < round->count; i++)
        if (round->candidates[i].folds > 0) PHI_TRY(fit_link(round, i));
    return PHI_OK;
}

phi_status phi_score_candidates(phi_validation *validation, phi_candidate *candidates,
                                int64_t count)
{
    phi_arena *scratch = &validation->problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    for (int64_t done = 0; done < count;) {
        round_of_folds round = {
            .validation = validation, .candidates = candidates + done, .count = count - done};
        PHI_TRY(score_round(&round));
        phi_arena_rewind(scratch, mark);
        done += round.count;
    }
    return PHI_OK;
}

/* A fold's fit keeps S mu, and l1, as they are on all rows. No fit starts from a model that has
 * seen the fold's rows: what the tolerance left of that start would flatter its score. */
#include "solvers/select/held_out.h"

#include "predict/predict.h"
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/operators/kernel/stored.h"
#include "solvers/select/condensed.h"
#include "solvers/select/fold_block.h"
#include "solvers/select/link.h"

#include <math.h>

/* What only saves cold starts takes at most this share of the free memory, and this many bytes: the
 * models at the last gamma, and the scores that links wait for. Candidates whose scores do not fit
 * make another round of the folds. */
static const double KEPT_SHARE = 0.125, MOST_KEPT_BYTES = 1 << 30;

/* Some candidates on their way through the folds. */
typedef struct round_of_folds {
    phi_validation *validation;
    phi_candidate *candidates;
    int64_t count;
    bool opens_gamma; /* they are its first */
    /* With `probabilities`: the held-out rows, one fold after another. On the host. */
    int64_t *starts; /* of each fold, and then their end */
    double *targets, *weights;
    double *scores; /* for each candidate, rows x outputs, row-major */
} round_of_folds;

static double spare_bytes(const phi_context *context)
{
    return fmin(KEPT_SHARE * (double)phi_memory_left(&context->backend), MOST_KEPT_BYTES);
}

/* ---- A fold's fits */

void phi_release_validation(phi_validation *validation)
{
    phi_model_free(validation->latest);
    for (int64_t fold = 0; validation->neighbours && fold < validation->folds.count; fold++)
        phi_model_free(validation->neighbours[fold]);
}

/* Replace *copy by the problem's model, with the outputs from `first` on and no support rows. */
static phi_status copy_outputs(const phi_problem *problem, const phi_model *from, int64_t first,
                               phi_model **copy)
{
    const int64_t size = from->terms + 1;
    phi_model_free(*copy);
    PHI_TRY(phi_problem_new_model(problem, copy));
    phi_model *to = *copy;
    to->terms = from->terms;
    memcpy(to->reports, from->reports + first, (size_t)to->outputs * sizeof *to->reports);
    PHI_TRY(PHI_ARENA_COPY(&to->arena, from->support_indices, to->terms, &to->support_indices));
    return PHI_ARENA_COPY(&to->arena, from->coefficients + first * size, to->outputs * size,
                          &to->coefficients);
}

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
static phi_status fit_fold(phi_validation *validation, phi_condensed *condensed,
                           phi_problem *training)
{
    const bool condenses = phi_condensed_serves(condensed, training);
    if (condenses != validation->kept_condensed) phi_watch_forget(training->watch);
    validation->kept_condensed = condenses;
    for (;;) {
        const bool warm = training->warm_start != NULL;
        phi_model *model = NULL;
        bool loose = false;
        const phi_problem solved = condenses ? phi_on_condensed(condensed, training) : *training;
        PHI_TRY(phi_solve(&solved, &model));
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

/* An exact kernel's dual variables stay feasible when gamma changes. */
static phi_status plan_neighbours(phi_validation *validation, const phi_problem *whole, double held)
{
    const phi_fit_options *options = &validation->problem->options;
    if (!options->select_gamma || options->landmarks > 0 || options->loss == PHI_LOSS_SQUARE ||
        options->loss == PHI_LOSS_SQUARE_MARGIN)
        return PHI_OK;
    phi_problem slim = *whole;
    slim.indices_only = true;
    const double bytes = (double)validation->folds.count * phi_model_bytes(&slim);
    double seconds;
    PHI_TRY(phi_price_fit(whole, held + bytes, &seconds));
    validation->keeps_neighbours = !isnan(seconds) && bytes <= spare_bytes(whole->context);
    return PHI_OK;
}

/* Before the first fold, refuse what any later work would have no room for. A fit holds its own
 * model, and the one that it starts from. */
static phi_status check_memory(const round_of_folds *round, const phi_problem *training)
{
    phi_validation *validation = round->validation;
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
    PHI_TRY(phi_plan_fit(training, held + phi_model_bytes(training), &schedule));
    return plan_neighbours(validation, &whole, held + phi_model_bytes(&whole) + scores);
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

/* An AUC would send a score for each row between the ranks, so there it must be the criterion. */
static unsigned wanted_figures(const phi_problem *problem)
{
    unsigned wanted = PHI_WANT_ALL;
    if (problem->options.probabilities) wanted &= ~(unsigned)PHI_WANT_LOG_LOSS;
    if (problem->context->group.ranks > 1 && problem->options.criterion != PHI_CRITERION_AUC)
        wanted &= ~(unsigned)PHI_WANT_AUC;
    return wanted;
}

/* `kept` is optional, and gets the scores row by row. */
static phi_status evaluate(const round_of_folds *round, const phi_fold *fold, double *kept,
                           phi_fold_figures *figures)
{
    const phi_problem *problem = &fold->training;
    const phi_model *model = round->validation->latest;
    const phi_folds *folds = &round->validation->folds;
    const unsigned wanted = wanted_figures(round->validation->problem);
    const phi_array matrix =
        problem->data->target_count == 1 ? readable_kernel(fold, model) : phi_no_array();
    if (!kept && !matrix.values)
        return phi_evaluate_figures(model, problem->data, &problem->loss, fold->weights, wanted,
                                    figures->risks, figures->r2s, &figures->all);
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
                               phi_column(labels, 1).values, wanted, figures->risks, figures->r2s,
                               &figures->all);
}

static double *kept_scores(const round_of_folds *round, int64_t candidate, int64_t fold)
{
    const phi_problem *problem = round->validation->problem;
    if (!round->scores) return NULL;
    return round->scores +
           (candidate * problem->data->rows + round->starts[fold]) * problem->outputs;
}

/* Tally validation->latest as a candidate's model for this fold. */
static phi_status score_latest(const round_of_folds *round, const phi_fold *fold, int64_t candidate)
{
    const phi_problem *problem = round->validation->problem;
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_fold_figures figures;
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &figures.risks));
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &figures.r2s));
    PHI_TRY(evaluate(round, fold, kept_scores(round, candidate, fold->index), &figures));
    PHI_TRY(phi_tally_fold(problem, round->validation->latest, &figures, fold->weight,
                           &round->candidates[candidate]));
    phi_arena_rewind(&context->scratch, mark);
    /* On a GPU its support rows would take room from the next fit. */
    phi_unload_model(context);
    return PHI_OK;
}

/* ---- The folds in turn */

static phi_status open_fold(const round_of_folds *round, int64_t index, phi_fold *fold)
{
    const phi_folds *folds = &round->validation->folds;
    PHI_TRY(phi_hold_out(round->validation->problem, folds, index, fold));
    if (!round->scores) return PHI_OK;
    const int64_t first = round->starts[index];
    round->starts[index + 1] = first + fold->rows;
    pick_fold(folds, fold, folds->targets, round->targets + first);
    pick_fold(folds, fold, folds->own_weights, round->weights + first);
    return PHI_OK;
}

/* Make fold->training the problem of the round's first candidate. */
static phi_status open_training(const round_of_folds *round, int64_t index, phi_fold *fold)
{
    phi_validation *validation = round->validation;
    phi_problem *training = &fold->training;
    phi_turn_to(validation, round->candidates->gamma);
    PHI_TRY(open_fold(round, index, fold));
    PHI_TRY(phi_train_on_the_rest(&validation->folds, fold));
    set_penalties(validation, round->candidates, training);
    training->warm_start = NULL;
    training->options.keep_duals = phi_duals_help_warm_start(training) && !phi_is_joint(training);
    return validation->latest ? PHI_OK : check_memory(round, training);
}

/* The candidates from `first` on. */
static phi_status walk_fold(const round_of_folds *round, int64_t index, int64_t first)
{
    phi_validation *validation = round->validation;
    phi_fold fold;
    phi_problem *training = &fold.training;
    phi_condensed condensed;
    PHI_TRY(open_training(round, index, &fold));
    PHI_TRY(phi_condense(training, round->count - first,
                         validation->bytes_to_come + 2 * phi_model_bytes(training), &condensed));
    phi_model **neighbour = &validation->neighbours[index];
    const bool opens_gamma = round->opens_gamma && validation->keeps_neighbours;
    if (opens_gamma) training->warm_start = *neighbour;
    for (int64_t i = first; i < round->count && !training->watch->cancelled; i++) {
        /* A new path of l1 starts at 0, which is nearer than the end of the last. */
        if (round->candidates[i].l1 > training->l1) training->warm_start = NULL;
        set_penalties(validation, &round->candidates[i], training);
        PHI_TRY(fit_fold(validation, &condensed, training));
        if (training->watch->cancelled) break;
        if (opens_gamma && i == 0 && training->warm_start)
            PHI_TRY(copy_outputs(training, validation->latest, 0, neighbour));
        PHI_TRY(score_latest(round, &fold, i));
    }
    return PHI_OK;
}

/* ---- The folds side by side */

static phi_status score_block(const round_of_folds *round, const phi_model *block,
                              int64_t candidate)
{
    phi_validation *validation = round->validation;
    phi_arena *scratch = &validation->problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    for (int64_t index = 0; index < block->outputs; index++) {
        phi_fold fold;
        PHI_TRY(open_fold(round, index, &fold));
        PHI_TRY(copy_outputs(validation->problem, block, index, &validation->latest));
        PHI_TRY(score_latest(round, &fold, candidate));
        phi_arena_rewind(scratch, mark);
    }
    return PHI_OK;
}

/* *done counts the candidates that it scores. From the first that it cannot prove, they are left to
 * the methods that fit one fold. */
static phi_status walk_block(const round_of_folds *round, phi_fold_block *block, int64_t *done)
{
    const phi_validation *validation = round->validation;
    phi_fold fold;
    bool going = phi_may_share_reads(validation->problem, &validation->folds);
    if (!going) return PHI_OK;
    PHI_TRY(open_training(round, 0, &fold));
    phi_problem whole = *validation->problem;
    phi_fix_choices(validation, round->candidates, &whole);
    PHI_TRY(phi_open_fold_block(&whole, &validation->folds, &fold.training,
                                validation->bytes_to_come, block, &going));
    while (going && *done < round->count) {
        PHI_TRY(phi_fit_fold_block(block, round->candidates[*done].tallies->mu, &going));
        if (going) PHI_TRY(score_block(round, block->model, (*done)++));
    }
    return PHI_OK;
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
        phi_tally_log_loss(problem, sums[0] / sums[1], sums[1], candidate);
    }
    return PHI_OK;
}

/* Make room for the held-out scores of as many of the round's candidates as fit, or of one. */
static phi_status keep_scores(round_of_folds *round)
{
    const phi_problem *problem = round->validation->problem;
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows, cells = rows * problem->outputs;
    const double room = spare_bytes(context);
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
    if (problem->options.probabilities) PHI_TRY(keep_scores(round));
    const phi_arena_block *mark = context->scratch.newest;
    phi_fold_block block = {0};
    int64_t done = 0;
    const phi_status status = problem->watch->cancelled ? PHI_OK : walk_block(round, &block, &done);
    phi_model_free(block.model);
    PHI_TRY(status);
    phi_arena_rewind(&context->scratch, mark);
    for (int64_t fold = 0; done < round->count && fold < round->validation->folds.count; fold++) {
        if (!problem->watch->cancelled) PHI_TRY(walk_fold(round, fold, done));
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
        round_of_folds round = {.validation = validation,
                                .candidates = candidates + done,
                                .count = count - done,
                                .opens_gamma = !validation->latest ||
                                               candidates->gamma != validation->kept_gamma};
        PHI_TRY(score_round(&round));
        phi_arena_rewind(scratch, mark);
        done += round.count;
    }
    return PHI_OK;
}

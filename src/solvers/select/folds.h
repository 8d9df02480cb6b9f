/* Dividing a problem's rows into folds. */
#ifndef PHI_SOLVERS_FOLDS_H
#define PHI_SOLVERS_FOLDS_H

#include "solvers/driver/problem.h"

/* All on the host, for this rank's rows. */
typedef struct phi_folds {
    int64_t count; /* that are held out in turn, from fold 0 */
    /* Too few classes can be held out for a link, so one fold holds all rows, and is fitted too. */
    bool in_sample;
    int32_t *of_row;
    int64_t most_rows; /* with `probabilities`: in one fold */
    double *targets, *weights;
    double *own_weights; /* with `probabilities`: the weights before class weights */
    int64_t unscored_class_count, *unscored_classes; /* as in phi_model_info */
} phi_folds;

/* The caller's folds, or seeded ones that share out each class evenly. A class whose rows are all
 * in one fold is never held out, and a fold that had only such rows is dropped. */
phi_status phi_make_folds(const phi_problem *problem, phi_folds *folds);

static inline bool phi_is_held_out(const phi_folds *folds, int64_t index, int64_t row)
{
    return folds->weights[row] > 0 && (folds->in_sample || folds->of_row[row] == index);
}

typedef struct phi_fold {
    int64_t index, rows;   /* that it holds out on this rank */
    double weight;         /* of those on all ranks */
    const double *weights; /* in the backend's memory, for all rows: 0 outside the fold */
    double *spare;         /* on the host, as long as those */
    phi_problem training;  /* the problem; after phi_train_on_the_rest, without the fold */
} phi_fold;

phi_status phi_hold_out(const phi_problem *problem, const phi_folds *folds, int64_t index,
                        phi_fold *fold);
phi_status phi_train_on_the_rest(const phi_folds *folds, phi_fold *fold);

/* The rows' weights in a fit that leaves out this fold. */
void phi_training_weights(const phi_folds *folds, int64_t index, int64_t rows, double *weights);

/* Whether the options leave mu, l1 or gamma to be chosen. */
static inline bool phi_chooses(const phi_fit_options *options)
{
    return options->penalty_kind == PHI_PENALTY_AUTO || options->select_l1 || options->select_gamma;
}

/* Whether they ask for scores, and not just for the link that held-out rows also give. */
static inline bool phi_asks_for_scores(const phi_fit_options *options)
{
    return phi_chooses(options) || options->folds > 0 || options->fold_of_row;
}

#endif

/* S times the objective of a classifier's outputs, taken together, over some features A:
 *
 *     softmax            sum s (ln sum_k exp(f_k) - f_y) + sum_k penalty(w_k), one problem;
 *     against the rest   sum s loss(y_k f_k) + penalty(w_k), a problem for each output k,
 *
 * where f_k = A (w_k, b_k), and the loss is smooth. A point has a column (w_k, b_k) for each
 * output. Without l1, a softmax's columns sum to 0 over the classes that carry weight. */
#ifndef PHI_SOLVERS_OBJECTIVE_BLOCK_PRIMAL_H
#define PHI_SOLVERS_OBJECTIVE_BLOCK_PRIMAL_H

#include "solvers/objective/primal.h"

/* With an intercept, a softmax's class of no weight has no optimum. It gets this constant score.
 * Some other class scores 0 or more, so its probability underflows to 0 at every x. */
#define PHI_ABSENT_SCORE (-1000.0)

typedef struct phi_block_primal {
    phi_primal primal; /* the held rows, the penalty, and scratch space for one output */
    phi_context *context;
    bool joint;
    int64_t first, outputs; /* the block, among the problem's outputs */
    /* On the host, for each of them: the weight of its class, the intercept of the best constant,
     * and the objective there. A softmax's outputs each have its whole objective. */
    double *class_weights, *constants, *at_zero;
    double *totals; /* of each one's weights */

    /* The columns in use, and the output of each, counted from `first` */
    int64_t count, *places;
    phi_row_function function;
    phi_array positives;
    phi_array weights; /* rows x count, where the outputs are folds; or no array */
    phi_array scores;  /* rows x count */
    phi_array sums;    /* scratch space in the shape of those of `risk` */
    phi_array row;     /* scratch space: 1 x count */

    /* On the host, (width + 1) x outputs each: the last certificate's point, which it turns into
     * the model's coefficients; and its A' s a, before any scaling for l1. */
    double *host_points, *correlations;
    double *host_row; /* scratch space: one for each output */
    struct phi_block_certificate *certificate;
} phi_block_primal;

/* The price of a pass that gives the gradients of so many outputs. */
double phi_block_pass_seconds(const phi_operator *features, int64_t outputs, phi_type arithmetic);

/* Take its memory, for blocks of up to `widest` outputs, and equip the operator. */
phi_status phi_block_create(phi_operator *features, int64_t widest, phi_block_primal *block);

/* Turn to a block, with all its columns in use, and find its best constant. */
phi_status phi_block_select(phi_block_primal *block, int64_t first, int64_t outputs, double mu);

/* Use the first `count` of block->places; or all the outputs, in order. */
phi_status phi_block_use(phi_block_primal *block, int64_t count);
phi_status phi_block_use_all(phi_block_primal *block);

/* point = the best constant, for the columns in use; and a model's coefficients, for all. */
phi_status phi_block_constant(phi_block_primal *block, phi_array point);
phi_status phi_block_from_model(phi_block_primal *block, const phi_model *model, phi_array point);

/* Whether an output is a softmax's class with PHI_ABSENT_SCORE. */
static inline bool phi_is_absent(const phi_block_primal *block, int64_t output)
{
    return block->joint && block->primal.problem.options.intercept &&
           block->class_weights[output] == 0;
}

/* The columns in use of an array that has one for each output. */
static inline phi_array phi_used(const phi_block_primal *block, phi_array array)
{
    return phi_column_range(array, 0, block->count);
}

/* block->sums as room for A' times the columns in use. */
static inline phi_array phi_block_products(const phi_block_primal *block)
{
    return phi_array_of(block->sums.memory, PHI_F64, block->sums.values, block->primal.width + 1,
                        block->count);
}

/* ---- block_gap.c */

/* Part of phi_block_create. */
phi_status phi_block_gap_create(phi_block_primal *block);

/* Prove a point in the backend's memory, with its best intercepts, as all the block's outputs.
 * `allowances` are the excesses that are hoped for, in the units of P; they set the accuracy of the
 * intercepts. The proof's duals take the place of block->scores. A point whose objective overflows
 * gets an infinite bound. */
phi_status phi_block_gap(phi_block_primal *block, phi_array point, const double *allowances,
                         phi_proof *proof);

#endif

/* What every exact kernel fit starts from: the rows that carry weight, in the backend's memory. */
#ifndef PHI_SOLVERS_KERNEL_TRAINING_H
#define PHI_SOLVERS_KERNEL_TRAINING_H

#include "solvers/driver/budget.h"
#include "solvers/operators/kernel/evaluator.h"
#include "solvers/operators/operator.h"

/* Some of the training points, named by positions in the backend's memory: see matrix.h. */
typedef struct phi_subset {
    phi_points points; /* with no places or numbers on the host */
    phi_array room;    /* for its list and its columns */
} phi_subset;

/* Room for the points whose coefficients are not 0, in a product. */
typedef struct phi_support {
    phi_subset subset;
    phi_array list;
    int64_t *host_list;
    double *host_values;
} phi_support;

/* The state of an operator of phi_kernel_class. Until it is open, only its problem, evaluator and
 * size are set. The model then has a term for each point, in their order. */
typedef struct phi_training {
    phi_problem *problem;
    phi_evaluator evaluator;
    phi_points points;
    int64_t size;
    /* On the host, for each point */
    double *weights;
    double *targets; /* column-major, as many columns as the data has */
    double *diagonal;
    double largest; /* on the diagonal */
    /* Set by a method that uses matrix.h */
    phi_support support;
    double outputs; /* that are fitted together: each is charged its share of a pass */
} phi_training;

/* From a host value for each point to one for each of the data's rows, as duals are kept. */
void phi_spread_to_rows(const phi_training *training, const double *of_points, double *of_rows);

#endif

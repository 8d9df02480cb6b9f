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
    /* Room for the points whose coefficients are not 0, in a product */
    phi_subset support;
    phi_array support_list, support_values;
} phi_training;

/* Refuses several ranks, and a precomputed matrix that is no kernel's. `vectors` is the number of
 * backend vectors, as long as the points, that the solver cannot do without. */
phi_status phi_training_new(phi_problem *problem, int64_t vectors, phi_training *training);

/* From a value for each point to one for each of the data's rows, as duals are kept; on the host.
 */
void phi_spread_to_rows(const phi_training *training, const double *of_points, double *of_rows);

phi_status phi_training_set_gamma(phi_training *training, double gamma);

/* How many fits like its first a cross-validation is worth. Warm starts make later ones cheaper. */
double phi_validation_fits(const phi_fit_options *options);

/* Announce work that is long enough to mention. */
phi_status phi_training_announce(const phi_training *training, phi_solver solver, double seconds);

/* Let the caller cancel work that has no objective or gap to tell of. Every rank must. */
phi_status phi_pulse(const phi_problem *problem, int64_t output, const phi_report *report);

/* What phi_training_new asks of the memory limit. */
double phi_training_bytes(const phi_problem *problem, int64_t vectors);

/* The refusal of a forced solver: `fit` names the kind of fit, and `solvers` those that it has. */
phi_status phi_refuse_solver(const phi_problem *problem, const char *fit, const char *solvers);

#endif

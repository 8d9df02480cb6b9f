/* Ridge the plain way, in extended precision, for tests to hold the library to. */
#ifndef PHI_TESTS_RIDGE_REFERENCE_H
#define PHI_TESTS_RIDGE_REFERENCE_H

#include "core/context.h"
#include "support/fixtures.h"

#include <stdbool.h>

/* Row-major. The weights are optional. */
typedef struct ridge_case {
    int64_t rows, columns, targets;
    double *x, *y, *weights;
    bool intercept;
} ridge_case;

/* Noisy linear targets of columns with unequal means and scales, a third of the cells 0, and all
 * exact in float32. Weights, if any, include zeros. */
ridge_case ridge_case_new(int64_t rows, int64_t columns, int64_t targets, bool weighted,
                          uint64_t seed);

phi_matrix ridge_case_x(const ridge_case *problem);
phi_fit_options ridge_case_options(const ridge_case *problem, double alpha);
phi_model *ridge_case_fit(phi_context *context, const ridge_case *problem,
                          const phi_fit_options *options);

/* The minimiser for one target, the intercept last, by elimination on the normal equations. */
double *reference_ridge(const ridge_case *problem, int64_t target, double alpha);
double reference_score(const ridge_case *problem, const double *coefficients, int64_t row);
double reference_objective(const ridge_case *problem, int64_t target, double alpha,
                           const double *coefficients);

/* The model's coefficients for one target are the reference's, and its report is true. */
void assert_matches_reference(const ridge_case *problem, const phi_model *model, int64_t target,
                              double alpha, double bound);

/* A context whose planner takes `reprice` of each operation's true seconds. One at a time. */
typedef double repricer(const phi_work *work, double seconds);
phi_context *context_with_prices(test_device device, repricer *reprice);

#endif

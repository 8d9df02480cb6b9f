/* Small kernel problems, and their solutions by plain serial code in long double. */
#ifndef PHI_TESTS_KERNEL_REFERENCE_H
#define PHI_TESTS_KERNEL_REFERENCE_H

#include "support/fixtures.h"

typedef struct kernel_case {
    int64_t rows, columns, targets;
    double *x, *y;   /* row-major; x is exact in float32 */
    double *weights; /* or NULL */
    phi_fit_options options;
} kernel_case;

/* Smooth targets with noise, a fifth of x zero, rbf and alpha 0.3. Some weights are 0. */
kernel_case kernel_case_new(int64_t rows, int64_t columns, int64_t targets, bool weighted,
                            uint64_t seed);

/* Every kernel in turn, with and without weights, intercept, standardising and length scales. */
enum { KERNEL_KINDS = 7 };
kernel_case kernel_case_variant(int64_t rows, int variant);

/* The rows as they are; and in a layout and type that change with the variant. */
phi_matrix kernel_case_x(const kernel_case *problem);
phi_matrix kernel_case_x_variant(const kernel_case *problem, int variant);

phi_model *kernel_case_fit(phi_context *context, const kernel_case *problem);

/* Its status is the caller's to check. */
phi_status kernel_case_try(phi_context *context, const kernel_case *problem, phi_model **model);

double kernel_case_weight(const kernel_case *problem, int64_t row);
double kernel_case_total(const kernel_case *problem);

/* The kernel between all the rows. */
double *reference_kernel(const kernel_case *problem);

/* Row-major features whose products are the kernel, within the span of the model's support. */
double *reference_features(const kernel_case *problem, const phi_model *model, int64_t *width);

typedef struct reference_fit {
    double *scores; /* of all the rows */
    double penalty; /* the squared norm of the function */
} reference_fit;

/* What the model's own coefficients give. */
reference_fit reference_evaluate(const kernel_case *problem, const phi_model *model,
                                 int64_t output);

/* The best ridge fit: exact for no model, else within the span of its support. */
reference_fit reference_ridge(const kernel_case *problem, const phi_model *model, int64_t output,
                              double alpha);

/* The report must give the model's true objective, and a gap that bounds its true excess. */
void assert_honest_ridge(const kernel_case *problem, const phi_model *model, int64_t output);

/* The model's own predictions for the rows must be those of the best fit. */
void assert_best_ridge(const kernel_case *problem, const phi_model *model, int64_t output,
                       double bound);

void assert_same_scores(const kernel_case *problem, const phi_model *a, const phi_model *b,
                        double bound);

phi_model_info model_info(const phi_model *model);
double *model_duals(const phi_model *model);

#endif

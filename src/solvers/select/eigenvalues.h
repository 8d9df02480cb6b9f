/* Estimates of the eigenvalues that a penalty is measured against: those of the columns'
 * covariance, or of K / n. A direction of eigenvalue e is shrunk by about e / (e + mu). */
#ifndef PHI_SOLVERS_EIGENVALUES_H
#define PHI_SOLVERS_EIGENVALUES_H

#include "solvers/operators/kernel/points.h"

/* Of the rows as solvers see them, or of a precomputed kernel. The same on every rank. */
typedef struct phi_eigenvalues {
    double spread;  /* the rows' mean squared distance from their mean: the trace */
    double offset;  /* the squared length of that mean */
    double *values; /* in no order; a direction may have several estimates */
    int64_t count;
} phi_eigenvalues;

/* From the columns' variances alone, with no pass over the rows. In the scratch arena. */
phi_status phi_diagonal_eigenvalues(const phi_problem *problem, phi_eigenvalues *found);

/* Those, and the ones that correlations or outliers hide from the variances. */
phi_status phi_estimate_eigenvalues(const phi_problem *problem, phi_eigenvalues *found);

/* What the problem's kernel makes of them at one gamma. */
typedef struct phi_kernel_scales {
    double spread;   /* of the rows' features */
    double diagonal; /* the mean of k(x, x) */
    double rounding; /* under this mu, a kernel model's scores have few digits; 0 with no kernel */
    double smallest, largest; /* of the eigenvalues above `rounding` */
} phi_kernel_scales;

phi_kernel_scales phi_scales_at(const phi_problem *problem, const phi_eigenvalues *columns,
                                double gamma);

/* Whether rounding takes a direction out of the products of rows, which are the linear kernel.
 * Ranks may differ on it. */
bool phi_products_hide_columns(const phi_problem *problem);

/* Whether a few columns make nearly all of the rows' length, so that the rows are all but
 * parallel. Ranks may differ on it. */
bool phi_few_columns_dominate(const phi_problem *problem);

/* Seeded rows that carry weight, on every rank, in the scratch arena. */
phi_status phi_sample_points(const phi_problem *problem, int64_t count, phi_points *points);

/* The variance of the bulk of 2 * pairs values, which outliers do not raise; infinity if too few
 * of them differ. It spoils the values. */
double phi_bulk_variance(double *values, int64_t pairs);

/* Given how much of a target each direction explains, weakest first and in units of what chance
 * would: how many of the first explain no more together, by a chi-squared test. */
int64_t phi_count_irrelevant(const double *explained, int64_t count);

/* The ascending order of doubles, for qsort. */
int phi_compare_doubles(const void *left, const void *right);

/* ---- covariance_eigenvalues.c */

/* The covariance's eigenvalues, and what they take at most. The weakest are left out if the targets
 * do not depend on them, as when one column is the rounded sum of others. `values` has room for
 * one a column. */
phi_price phi_covariance_eigenvalues_price(const phi_problem *problem);
phi_status phi_covariance_eigenvalues(const phi_problem *problem, double *values, int64_t *count);

#endif

/* The coefficients that may move, with their columns and what has been computed of them. It lasts
 * from one solve to the next while the weights stay, so a path of l1 seldom makes it anew.
 *
 * A variable is a column of one output. The intercepts are the last variables. */
#ifndef PHI_SOLVERS_PROXIMAL_WORKING_SET_H
#define PHI_SOLVERS_PROXIMAL_WORKING_SET_H

#include "core/random.h"
#include "solvers/methods/proximal/columns.h"
#include "solvers/methods/proximal/subproblem.h"

/* The Hessian as a whole matrix, on the host: see gram.c. */
typedef struct phi_dense_hessian {
    phi_array sums; /* the columns' Gram matrix, in the backend's memory */
    double *matrix, *factor;
    bool formed; /* for the curvatures in hand */
} phi_dense_hessian;

/* A sparse copy by columns, with the column of ones, on the host: see sparse.c. */
typedef struct phi_sparse_columns {
    int64_t *starts;
    int32_t *rows;
    double *values;
    double *curvatures, *inverse_totals; /* host copies of the set's */
    double *products, *means;            /* rows x outputs, and one for each row */
    phi_random random;                   /* that orders the sweeps */
} phi_sparse_columns;

typedef struct phi_working_columns {
    phi_context *context;
    phi_columns columns;
    phi_subproblem sub;
    int64_t outputs;
    /* For each variable: its place in a point, and in `coefficients`; its column's size. */
    int64_t *places, *cells;
    double *sizes;
    phi_array coefficients; /* (columns + 1) x outputs */
    double *host_coefficients;

    /* The Hessian of the loss in a row's scores is diag(h), less h h' / sum h for the softmax.
     * These arrays are those of the solve in hand. */
    phi_array curvatures;       /* h: rows x outputs */
    phi_array inverse_totals;   /* 1 / sum h, and 0 where that is; no array for one output */
    phi_array spare, row_spare; /* rows x outputs; and for the softmax, rows x 1 */

    phi_dense_hessian dense;
    phi_sparse_columns sparse;
    double products; /* that a subproblem is expected to take without the whole matrix */
    double seconds;  /* the price of the rounds on this set and those before it */
} phi_working_columns;

/* During a count: the memory that the largest set cannot do without. */
phi_status phi_count_working_set(const phi_operator *features, int64_t outputs);

/* Points and correlations, v = A' s a, are (width + 1) x outputs. */

/* If an earlier solve left a set that holds the point's support, *set is that, and out = A point
 * comes from its columns, which saves a pass. Otherwise *set is NULL. */
phi_status phi_kept_scores(phi_operator *features, const double *point, phi_array out,
                           phi_working_columns **set);

/* How many coefficients outside the set have a size above `bound`. */
int64_t phi_count_outside(const phi_working_columns *set, const double *values, double bound);

/* Replace the kept set by the point's support, and the variables that are nearest to joining it;
 * or by all the columns, whose Hessian is then to be formed. */
phi_status phi_choose_working_set(phi_operator *features, int64_t outputs, double l1, bool all,
                                  const double *point, const double *correlations,
                                  phi_working_columns **set);

/* out = A variables; and variables = A' factors. */
phi_status phi_set_scores(phi_working_columns *set, const double *variables, phi_array out);
phi_status phi_set_adjoint(phi_working_columns *set, phi_array factors, double *variables);

#endif

/* A matrix of features A, with a last column of ones, known only by what it does: the rows
 * themselves, or their Nystrom features. Coefficients and gradients have width + 1 rows, the
 * intercept last. Per-row values cover this rank's rows; sums cover all ranks. Every operation
 * counts its pass, or its part of one, with phi_spend_passes. */
#ifndef PHI_SOLVERS_OPERATOR_H
#define PHI_SOLVERS_OPERATOR_H

#include "solvers/driver/problem.h"

typedef struct phi_operator phi_operator;

typedef enum phi_operator_kind {
    PHI_OPERATOR_ROWS = 1,
    PHI_OPERATOR_NYSTROM = 2,
    PHI_OPERATOR_KERNEL = 4,
    PHI_OPERATOR_MOMENTS = 8 /* rows that only an accumulator knows; it has no `ops` */
} phi_operator_kind;

/* How the driver makes an operator of one kind. */
typedef struct phi_operator_class {
    phi_operator_kind kind;
    const char *name;   /* as in "the solver qr does not fit <name>" */
    const char *memory; /* as in "<memory> needs 3 GiB" */
    const char *advice; /* that ends such a refusal; or NULL */
    phi_option remedy;  /* that such a refusal suggests */
    /* Take the memory that every method needs of it, and set its width and prices. It does nothing
     * else: see phi_count_bytes_of. */
    phi_status (*allocate)(phi_operator *);
    /* Do the work of setting up, and give the model its terms. The width may shrink. */
    phi_status (*open)(phi_operator *);
    /* Optional: take note of the dual variables behind an output's best bound so far. */
    phi_status (*note_duals)(phi_operator *, int64_t output, phi_array duals);
    /* Optional: complete the model, once it holds the best coefficients and their gaps. */
    phi_status (*finish)(phi_operator *);
} phi_operator_class;

extern const phi_operator_class phi_rows_class, phi_nystrom_class, phi_kernel_class,
    phi_moments_class;

typedef struct phi_operator_ops {
    /* Take the memory that the entries below need, some of it for each row. A method that uses them
     * calls this from its `allocate`. */
    phi_status (*equip)(phi_operator *);
    /* Between a point and the coefficients of a model, both on the host. `model` is a task's start.
     */
    phi_status (*from_model)(phi_operator *, const phi_model *model, int64_t output, double *point);
    phi_status (*to_model)(phi_operator *, const double *point, double *coefficients);
    /* out = A coefficients, for any number of columns up to the problem's outputs. */
    phi_status (*scores)(phi_operator *, phi_array coefficients, phi_array out);
    /* out = A' factors, likewise. */
    phi_status (*adjoint)(phi_operator *, phi_array factors, phi_array out);
    /* The backend's `risk` with its gradient, likewise; `scores` is optional. */
    phi_status (*risk)(phi_operator *, const phi_row_function *, phi_array coefficients,
                       phi_array sums, phi_array scores);
    /* Set the H of the three below to diag(weights); NULL is the identity. The weights must then
     * stay as they are. Rows of weight 0 cost nothing; *kept counts the others, on all ranks. */
    phi_status (*weigh)(phi_operator *, const double *weights, int64_t *kept);
    /* The lower triangle of out = A'HA. Float32 is used only if its errors can be small beside the
     * `ridge` that the caller will add to the diagonal. */
    phi_status (*gram)(phi_operator *, phi_type arithmetic, double ridge, phi_array out);
    /* out = A'HA v, for one vector. */
    phi_status (*normal)(phi_operator *, phi_array v, phi_array out);
    /* out = the diagonal of A'HA, or an estimate that serves a preconditioner. */
    phi_status (*diagonal)(phi_operator *, phi_array out);
    /* How far rounding may move the scores of a point that is on the host. *usual is a root mean
     * square, the same on every rank; `out` is optional, and gets each row's own. */
    phi_status (*rounding)(phi_operator *, const double *point, double *usual, phi_array out);
    /* Let A be only the listed rows, a `share` of those of all ranks; or all again for NULL.
     * Per-row values then have one for each listed row, H must be set anew, and `risk` is not
     * called. */
    phi_status (*narrow)(phi_operator *, const int64_t *list, int64_t count, double share);
    /* Optional. Where rows are streamed, `narrow` needs them dense, and this room for copies. */
    phi_status (*hold_copies)(phi_operator *, int64_t capacity);
    /* Optional. For every row, the mean square of its cells, each in units of its column's size. */
    phi_status (*leverages)(phi_operator *, phi_array out);
} phi_operator_ops;

struct phi_operator {
    const phi_operator_class *of;
    const phi_operator_ops *ops;
    double reserved;  /* the bytes that `open` must leave for the methods */
    phi_model *model; /* that is being fitted; NULL while bytes are counted */
    double workspace; /* the most bytes that a backend operation of `open` takes */
    phi_problem *problem;
    int64_t width;
    /* Prices on all rows, the same on every rank: of `risk`, and of `gram` in each arithmetic. */
    double pass_seconds, gram_seconds, f32_gram_seconds;
    double gram_workspace; /* the bytes that `gram` takes beyond the backend's scratch space */
    void *state;
    bool streamed;    /* some rank reads its rows anew in every pass */
    bool own_columns; /* the features are the problem's columns, so an iterate has a raw form */
    bool rough;       /* while a method sets this, `risk` may work in float32 */
};

/* The price of the products of so many of the problem's rows with each other (rows.c). */
phi_price phi_row_products_price(const phi_problem *problem, int64_t rows);

/* The solvers that work through the table above. */
static inline bool phi_fits_any_loss(phi_solver solver)
{
    return solver == PHI_SOLVER_NEWTON || solver == PHI_SOLVER_NEWTON_CG ||
           solver == PHI_SOLVER_LBFGS || solver == PHI_SOLVER_COORDINATE_DESCENT ||
           solver == PHI_SOLVER_PROXIMAL_NEWTON;
}

/* *total = the sum over ranks of `count`; or 0 if any rank's is above its capacity. */
static inline phi_status phi_count_listed(const phi_operator *features, int64_t count,
                                          int64_t capacity, int64_t *total)
{
    double sums[] = {(double)count, count > capacity};
    PHI_TRY(phi_reduce_host(features->problem->context, sums, 2, PHI_REDUCE_SUM));
    *total = sums[1] > 0 ? 0 : (int64_t)sums[0];
    return PHI_OK;
}

#endif

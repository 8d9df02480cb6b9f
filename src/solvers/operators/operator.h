/* A matrix of features A, with a last column of ones, known only by what it does: the rows
 * themselves, or their Nystrom features. Coefficients and gradients have width + 1 rows, the
 * intercept last. Per-row values cover this rank's rows; sums cover all ranks. */
#ifndef PHI_SOLVERS_OPERATOR_H
#define PHI_SOLVERS_OPERATOR_H

#include "solvers/driver/problem.h"

typedef struct phi_operator phi_operator;

typedef enum phi_operator_kind {
    PHI_OPERATOR_ROWS = 1,
    PHI_OPERATOR_NYSTROM = 2,
    PHI_OPERATOR_KERNEL = 4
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

extern const phi_operator_class phi_rows_class, phi_nystrom_class, phi_kernel_class;

typedef struct phi_operator_ops {
    /* out = A coefficients. */
    phi_status (*scores)(phi_operator *, phi_array coefficients, phi_array out);
    /* out = A' factors. */
    phi_status (*adjoint)(phi_operator *, phi_array factors, phi_array out);
    /* The backend's `risk` with its gradient, in float64; `scores` is optional. */
    phi_status (*risk)(phi_operator *, const phi_row_function *, phi_array coefficients,
                       phi_array sums, phi_array scores);
    /* Set the H of the three below to diag(weights); NULL is the identity. The weights must then
     * stay as they are. Rows of weight 0 cost nothing; *kept counts the others, on all ranks. */
    phi_status (*weigh)(phi_operator *, const double *weights, int64_t *kept);
    /* The lower triangle of out = A'HA. */
    phi_status (*gram)(phi_operator *, phi_type arithmetic, phi_array out);
    /* out = A'HA v, for one vector. */
    phi_status (*normal)(phi_operator *, phi_array v, phi_array out);
    /* out = the diagonal of A'HA, or an estimate that serves a preconditioner. */
    phi_status (*diagonal)(phi_operator *, phi_array out);
    /* How far rounding may move the scores of a point that is on the host. *usual is a root mean
     * square, the same on every rank; `out` is optional, and gets each row's own. */
    phi_status (*rounding)(phi_operator *, const double *point, double *usual, phi_array out);
    /* Optional, on all ranks or none. Let A be only the listed rows, or all again for NULL. Per-row
     * values then have one for each listed row, H must be set anew, and `risk` is not called.
     * *kept counts the listed rows of all ranks. */
    phi_status (*narrow)(phi_operator *, const int64_t *list, int64_t count, int64_t *kept);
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
    double passes;    /* made so far; a part of the rows counts as that part of a pass */
    bool own_columns; /* the features are the problem's columns, so an iterate has a raw form */
};

/* The problem's own rows, shifted and scaled. Allocates in the scratch arena. */
phi_status phi_row_operator(phi_problem *problem, phi_operator *features);

/* Give `narrow` to such an operator on dense rows that some rank streams. That rank then keeps a
 * copy of the listed rows, of which there may be `capacity`. */
double phi_row_copies_bytes(const phi_operator *features, int64_t capacity);
phi_status phi_row_operator_keep_copies(phi_operator *features, int64_t capacity);

/* Minimise the problem's objective, for one output, over linear functions of the features: the
 * entry to the Newton family. The problem's rows must be held.
 * @param iterate  Host, width + 1: the start, and then the best point found.
 * @param duals    Host, one for each of the rank's rows; or NULL.
 * @param report   Comes with its mu; gets the rest. */
phi_status phi_minimise(phi_operator *features, int64_t output, double *iterate, double *duals,
                        phi_report *report);

#endif

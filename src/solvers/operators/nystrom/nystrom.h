/* One Nystrom fit. A is the matrix of the rows' features with a last column of ones; it is never
 * formed. An iterate is w and then the intercept; its raw form has the landmarks' coefficients, in
 * the order of L. The model holds them in that order too, until the operator finishes it. */
#ifndef PHI_SOLVERS_NYSTROM_NYSTROM_H
#define PHI_SOLVERS_NYSTROM_NYSTROM_H

#include "solvers/linalg/cholesky.h"
#include "solvers/operators/nystrom/landmarks.h"
#include "solvers/operators/operator.h"

/* What a path shares: nothing here depends on mu. */
typedef struct phi_nystrom_setup {
    phi_landmarks landmarks;
    phi_array kept; /* the kernel's values, a row for each of the rank's; or no array */
    /* Where landmarks were dropped, on the host: the pool's weights, and ridge's targets */
    double *pool_weights, *pool_targets;
    /* Ridge only */
    double sample;           /* about how many rows estimate A' diag(s) A; 0 until chosen */
    double threshold, share; /* of that sample: see phi_nystrom_gram */
    phi_type arithmetic;     /* of its features */
    phi_array gram;          /* room to keep the estimate in; or no array */
    bool summed;             /* it is there */
} phi_nystrom_setup;

typedef struct phi_nystrom {
    phi_context *context;
    phi_problem *problem;
    phi_model *model;
    phi_evaluator evaluator;
    phi_nystrom_setup *setup;
    const phi_points *points;
    int64_t width;
    phi_array starts; /* the caller's warm start, as an iterate for each output */
    /* What gives the values between the rows of phi_nystrom_next and the landmarks */
    phi_evaluator values;
    phi_points columns;
    bool expects_kept;  /* until it is open: prices take the values to be kept */
    double *pool_duals; /* host, where landmarks were dropped: a column for each output */
    double *row_duals;  /* host: room for those of one output, unless it is ridge */
    struct phi_nystrom_rows *rows; /* what the operator's `equip` adds */
} phi_nystrom;

/* raw = the raw form of some iterates. And in place: from sums of kernel values to sums of
 * features, over all ranks. */
phi_status phi_nystrom_to_raw(const phi_nystrom *fit, phi_array iterates, phi_array raw);
phi_status phi_nystrom_end_sweep(const phi_nystrom *fit, phi_sweep *sweep, phi_array sums);

/* out = A v for some rows of phi_nystrom_next, from the raw form of v. */
phi_status phi_nystrom_scores(const phi_nystrom *fit, const phi_rows *rows, phi_array raw,
                              phi_array out);

/* How far rounding may move a score, given the sum of the squares of the landmarks' coefficients.
 * It matters only where large ones cancel. */
double phi_nystrom_score_error(const phi_nystrom *fit, double squares, double intercept);

/* How many rows to take at a time where each needs room for a few values an output. */
int64_t phi_nystrom_block_rows(const phi_problem *problem);

/* The rows in a stored tile of kernel values. Each tile costs a GPU several launches, so there it
 * grows beyond `least` into spare memory. */
int64_t phi_nystrom_tile_rows(const phi_nystrom *fit, int64_t least);

/* iterates = a task's start, for the outputs from `first` on. */
phi_status phi_nystrom_start(const phi_nystrom *fit, const phi_model *start, int64_t first,
                             phi_array iterates);

/* Whether float32 is quicker, and moves A' diag(s) A by little beside this lambda. */
bool phi_nystrom_f32_serves(const phi_nystrom *fit, double lambda);

/* ---- values.c */

/* Set fit->expects_kept. The choice among the Newton methods depends on the price of a pass. */
void phi_nystrom_foresee_values(phi_nystrom *fit);

/* Set fit->values and fit->columns. The set-up keeps the kernel's values if that is priced below
 * making them in every pass, and leaves `reserved` bytes. */
phi_status phi_nystrom_open_values(phi_nystrom *fit, double reserved);

/* phi_sweep_next, but kept values take the place of the rows. */
bool phi_nystrom_next(const phi_nystrom *fit, phi_sweep *sweep);

/* The price of a tile, a product or kernel_normal on so many of those rows. */
double phi_nystrom_seconds(const phi_nystrom *fit, phi_operation operation, int64_t rows,
                           int64_t vectors, phi_type arithmetic);

/* ---- dropped.c, for a set-up whose landmarks.dropped is set */

/* Allocates fit->pool_duals. */
phi_status phi_dropped_open(phi_nystrom *fit);

/* Note an output's dual variables, of the rank's rows on the host; or find those of ridge, from
 * the raw form of all its outputs. */
phi_status phi_dropped_note_duals(const phi_nystrom *fit, int64_t output, const double *duals);
phi_status phi_dropped_find_duals(const phi_nystrom *fit, phi_array raw);

/* Add to each gap what the dropped landmarks could have gained. */
phi_status phi_dropped_count(const phi_nystrom *fit);

/* ---- gram.c */

/* Work space for Gram matrices in either arithmetic, so that making one allocates nothing. */
typedef struct phi_gram_room {
    phi_array held;   /* a column for each row that waits to be added: twice as many in float32 */
    phi_array narrow; /* a panel of L, or of those columns, in float32 */
    phi_array roots, list;
    double *host_roots, *weights;
    int64_t *host_list;
} phi_gram_room;

/* In the scratch arena. */
phi_status phi_gram_room_new(const phi_nystrom *fit, phi_gram_room *room);

typedef struct phi_gram_request {
    const phi_gram_room *room;
    const double *weights; /* for all the rank's rows, in place of the problem's; or NULL */
    double threshold;      /* a lighter row is raised to this weight or dropped, by fair chance */
    phi_type arithmetic;   /* of the features; their products are in the type of the result */
} phi_gram_request;

/* The lower triangle of out = A' diag(weights) A, over all ranks; with a threshold, an estimate
 * to precondition by. The whole matrix is at least *share times `out`, which may be in panels, and
 * is float32 if the arithmetic is. */
phi_status phi_nystrom_gram(const phi_nystrom *fit, phi_gram_request request, phi_array out,
                            double *share);

typedef struct phi_sample_room {
    phi_array raw, weights, targets, list;
    double *host_weights;
} phi_sample_room;

phi_status phi_sample_room_new(const phi_nystrom *fit, int64_t columns, phi_sample_room *room);

/* out = the set-up's estimate times v: afresh, and in float64. */
phi_status phi_nystrom_sample_product(const phi_nystrom *fit, const phi_sample_room *room,
                                      phi_array v, phi_array out);

/* out = A' diag(s) (A v - y) over the rows of that sample and in its arithmetic, for the targets
 * from `first` on. */
phi_status phi_nystrom_sample_gradient(const phi_nystrom *fit, const phi_sample_room *room,
                                       int64_t first, phi_array v, phi_array out);

double phi_nystrom_gram_seconds(const phi_nystrom *fit, int64_t rows, phi_type arithmetic);

/* ---- operator.c */

/* Set the operator's table and prices. */
phi_status phi_nystrom_price(phi_operator *features);

#endif

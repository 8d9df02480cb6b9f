/* The random parts of a case: sizes, rows and losses. */
#ifndef PHI_TESTS_DRAW_H
#define PHI_TESTS_DRAW_H

#include "operand.h"

bool one_in(int chances);
int64_t draw_below(int64_t count);
double draw_uniform(void); /* in [-1, 1) */
phi_type draw_type(void);
#define DRAW_FROM(choices) (choices)[draw_below(sizeof(choices) / sizeof *(choices))]

/* A size on, or just off, the widths of vectors, warps and tiles. Now and then it is 0. */
int64_t draw_size(int64_t limit);

typedef struct extent {
    int64_t rows, columns;
} extent;

/* Anything from tall to wide, of at most `cells`. */
extent draw_extent(int64_t cells);

/* Cells and shifts lie within 1 of their column's offset, which is 0 unless the rows are far. */
enum { CELL_SPREAD = 2, FAR_OFFSET = 10000 };

typedef struct test_matrix {
    phi_matrix on_backend, on_host;
    operand *values, *row_starts, *column_indices;
    int64_t stored_cells;
} test_matrix;

/* The case number picks the layout and the types, so that a dozen cases cover them all; another
 * `variant` picks others. */
test_matrix draw_matrix(extent size, int variant, bool far);
phi_type matrix_type(int variant);

/* The values that a row stores, as one row of the host's copy. */
phi_array stored_row(const test_matrix *matrix, int64_t row);

typedef struct test_rows {
    phi_rows on_backend, on_host;
    test_matrix matrix;
} test_rows;

/* A range or a list of `size.rows` rows from a matrix that may have more. */
test_rows draw_rows(extent size, int variant, bool far);

/* Give rows a shift and a scale, or leave them without. Far rows always get a shift. */
void draw_standardising(test_rows *rows, bool far);

/* NULL, or positive weights and some zeros. */
operand *draw_weights(int64_t count);

/* `count` row numbers below `limit`. */
operand *draw_list(int64_t count, int64_t limit, bool repeats);

typedef struct test_function {
    phi_row_function on_backend, on_host;
} test_function;

/* One of the losses of one score that have these phi_loss_property bits. */
phi_loss_shape draw_loss(unsigned properties);

/* A loss bound to `count` rows. Rows of weight 0 have targets that would make it infinite. */
test_function draw_function(phi_loss_shape loss, int64_t count, int64_t candidates);

/* Now and then, give each candidate its own weights. */
void draw_own_weights(test_function *function, int64_t count, int64_t candidates);

/* Rows of weight 0 are of none of the classes. */
test_function draw_softmax(int64_t count, int64_t classes);

/* Now and then, put a loss of the family under the augmented Lagrangian. */
void draw_augmentation(test_function *function, int64_t count);

/* Feasible dual variables, some at their bounds. */
operand *draw_duals(role use, const phi_row_function *on_host, int64_t count);

#endif

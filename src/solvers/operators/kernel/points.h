/* Sets of training rows that stand on either side of a kernel matrix. */
#ifndef PHI_SOLVERS_KERNEL_POINTS_H
#define PHI_SOLVERS_KERNEL_POINTS_H

#include "solvers/driver/problem.h"

typedef struct phi_points {
    phi_rows rows;
    int64_t *places;  /* host: each point's row of rows.x */
    int64_t *numbers; /* host: its training row, which is its column in a precomputed matrix */
    phi_array list, columns; /* the same two in the backend's memory */
    bool numbered_in_order;  /* the numbers are 0, 1, 2 and so on */
} phi_points;

/* An empty set, with room for `capacity` of the rows of source->x. */
phi_status phi_points_new(phi_arena *arena, const phi_rows *source, int64_t capacity,
                          phi_points *points);

/* Make the set the first `count` of its places and numbers. */
phi_status phi_points_commit(phi_context *context, phi_points *points, int64_t count);

/* Make `to` the points at these positions of `from`. */
phi_status phi_points_pick(phi_context *context, const phi_points *from, const int64_t *positions,
                           int64_t count, phi_points *to);

/* A view of `count` of them, from position `first`. */
phi_points phi_some_points(const phi_points *points, int64_t first, int64_t count);

/* Give back the blocks through which rows are streamed to a GPU. A later sweep takes them again. */
void phi_free_streaming_room(const phi_problem *problem);

/* A copy of the training rows with these ascending numbers, on every rank. */
phi_status phi_points_copy(const phi_problem *problem, const int64_t *numbers, int64_t count,
                           phi_arena *arena, phi_points *points);

/* Give the model these ascending training rows as its support, and zeroed coefficients. */
phi_status phi_set_support(const phi_problem *problem, const int64_t *numbers, int64_t count,
                           phi_model *model);

/* The warm start's coefficient for each point: 0 for one outside its support. */
void phi_warm_coefficients(const phi_model *start, int64_t output, const phi_points *points,
                           double *coefficients);

/* The position of a number among ascending ones, or -1. */
int64_t phi_find_number(const int64_t *numbers, int64_t count, int64_t number);
void phi_sort_numbers(int64_t *numbers, int64_t count);

/* Copy host integers to the start of a backend array. */
phi_status phi_upload_numbers(phi_context *context, phi_array to, const int64_t *from,
                              int64_t count);

/* Those of a range of rows whose value is not 0. `values` has one for each row of the range, and
 * chosen->x is cut to the range so that they are its per-row values. `list` is room for as many. */
phi_status phi_select_rows(phi_context *context, const phi_rows *range, const double *values,
                           phi_array list, phi_rows *chosen);

#endif

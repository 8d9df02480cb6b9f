/* Choosing landmarks by randomly pivoted Cholesky, in the room of their own factor. When a panel of
 * the factor is full its pivots move to the top rows, which the later panels leave out. */
#include "solvers/driver/budget.h"
#include "solvers/linalg/pivoted.h"
#include "solvers/operators/nystrom/landmarks.h"

enum { MOVED_COLUMNS = 128 }; /* at once: more take memory, and fewer take launches */

typedef struct pivot_search {
    const phi_problem *problem;
    phi_weighted_kernel matrix;
    phi_pivoted pivoted;
    phi_points rest;    /* the points of the current panel's rows */
    int64_t *from, *to; /* host: the rows that move */
    double *moving;     /* host: a value for each */
    bool *is_pivot;     /* host: for each of the panel's top rows */
    phi_array list, spare;
} pivot_search;

static phi_status allocate(phi_context *context, const phi_points *pool, int64_t width,
                           pivot_search *self)
{
    PHI_TRY(phi_points_new(&context->scratch, &pool->rows, pool->rows.count, &self->rest));
    PHI_TRY(PHI_NEW_HOST(context, 2 * width, &self->from));
    PHI_TRY(PHI_NEW_HOST(context, 2 * width, &self->to));
    PHI_TRY(PHI_NEW_HOST(context, 2 * width, &self->moving));
    PHI_TRY(PHI_NEW_HOST(context, width, &self->is_pivot));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, 2 * width, 2, &self->list));
    return phi_new_array(context, phi_min(2 * width, pool->rows.count),
                         phi_min(width, MOVED_COLUMNS), &self->spare);
}

phi_status phi_count_pivots(phi_context *context, int64_t pool, int64_t width)
{
    pivot_search counted;
    PHI_TRY(allocate(context, &(phi_points){.rows.count = pool}, width, &counted));
    return phi_count_ahead(&context->scratch, phi_pivoted_bytes(pool, width));
}

/* Each pivot goes to the row of its number. Other top rows go where a pivot came from. */
static int64_t list_moves(const pivot_search *self)
{
    const int64_t *pivots = self->pivoted.pivots, rank = self->pivoted.rank;
    int64_t count = rank, displaced = 0;
    memset(self->is_pivot, 0, (size_t)rank * sizeof(bool));
    for (int64_t j = 0; j < rank; j++)
        if (pivots[j] < rank) self->is_pivot[pivots[j]] = true;
    for (int64_t j = 0; j < rank; j++) {
        self->from[j] = pivots[j];
        self->to[j] = j;
        if (pivots[j] < rank) continue;
        while (self->is_pivot[displaced]) displaced++;
        self->from[count] = displaced++;
        self->to[count++] = pivots[j];
    }
    return count;
}

static void move_values(const pivot_search *self, int64_t count, double *values)
{
    for (int64_t j = 0; j < count; j++) self->moving[j] = values[self->from[j]];
    for (int64_t j = 0; j < count; j++) values[self->to[j]] = self->moving[j];
}

static phi_status move_rows(const pivot_search *self, int64_t count, phi_array part)
{
    phi_context *context = self->problem->context;
    for (int64_t first = 0; first < part.columns; first += self->spare.columns) {
        const phi_array some =
            phi_column_range(part, first, phi_min(self->spare.columns, part.columns - first));
        const phi_array spare = phi_block(self->spare, 0, 0, count, some.columns);
        PHI_RUN(context, take, spare, some, self->list.values);
        PHI_RUN(context, scatter, some, spare, phi_column(self->list, 1).values);
    }
    return PHI_OK;
}

/* `order` has the current panel's rows. */
static phi_status raise_pivots(pivot_search *self, int64_t *order)
{
    phi_context *context = self->problem->context;
    const phi_pivoted *pivoted = &self->pivoted;
    const int64_t count = list_moves(self);
    PHI_TRY(phi_upload_numbers(context, phi_column(self->list, 0), self->from, count));
    PHI_TRY(phi_upload_numbers(context, phi_column(self->list, 1), self->to, count));
    for (int64_t first = 0; first <= pivoted->earlier; first += pivoted->whole.columns)
        PHI_TRY(move_rows(self, count, phi_pivoted_columns(pivoted, first)));
    move_values(self, count, pivoted->diagonal);
    move_values(self, count, pivoted->unexplained);
    for (int64_t j = 0; j < count; j++) self->from[j] = order[self->from[j]];
    for (int64_t j = 0; j < count; j++) order[self->to[j]] = self->from[j];
    return PHI_OK;
}

phi_status phi_draw_pivots(const phi_problem *problem, const phi_evaluator *evaluator,
                           const phi_points *pool, int64_t most, phi_array factor, int64_t *order,
                           int64_t *rank)
{
    phi_context *context = problem->context;
    pivot_search self = {.problem = problem};
    phi_pivoted *pivoted = &self.pivoted;
    for (int64_t i = 0; i < factor.rows; i++) order[i] = i;
    PHI_TRY(allocate(context, pool, factor.columns, &self));
    PHI_TRY(phi_points_pick(context, pool, order, factor.rows, &self.rest));
    PHI_TRY(phi_weighted_kernel_new(evaluator, &self.rest, NULL, &context->scratch, &self.matrix));
    PHI_TRY(
        phi_pivoted_new(&self.matrix, factor, problem->options.seed, &context->scratch, pivoted));
    /* Ranks may find different numbers of pivots, and must meet at the same checkpoints. */
    for (int64_t first = 0, found = 0; first < most; first += factor.columns) {
        if (found == first) {
            if (first > 0) phi_pivoted_next_panel(pivoted);
            PHI_TRY(phi_points_pick(context, pool, order + first, factor.rows - first, &self.rest));
            PHI_TRY(phi_pivoted_extend(pivoted, &self.matrix, phi_min(factor.columns, most - first),
                                       0));
            if (pivoted->rank > 0) PHI_TRY(raise_pivots(&self, order + first));
            *rank = found += pivoted->rank;
        }
        if (first + factor.columns < most) PHI_TRY(phi_checkpoint(problem));
    }
    return PHI_OK;
}

/* What a block's step adds to the scores of the active rows. These running scores only choose and
 * start the next blocks, so the product is in float32 where that is quicker. Its error shows on the
 * block's own rows, whose changes are known in float64. */
#include "solvers/methods/decomposition/decomposition.h"

/* The block's vectors, in turn. Its spare holds the changes of all its coefficients. */
enum { EXACT_CHANGES, MOVED, MOVED_POSITIONS, MOVED_CHANGES };

/* The least ratio of a slack to its error. A higher one renews the scores more often. */
static const double LEAST_RATIO = 16;
/* Float32 must cost under this share of float64, since scores that drift must be renewed. */
static const double F32_SHARE = 0.75;

/* About how much slack scores with this mean squared error would hide. */
static double noise_of(const phi_worker *self, double squared_error)
{
    const phi_subproblem *active = &self->ascent->active;
    const double smoothing = has_quadratic_dual(&active->loss) ? active->loss.smoothing : 1;
    const double rows = fmax(active->survey.free_count, (double)self->block.rows.count);
    return rows * self->ascent->mean_cost * fmin(sqrt(squared_error), squared_error / smoothing);
}

/* It spoils the list of moved rows. */
static phi_status block_dot(const phi_block_problem *block, phi_array a, phi_array b, double *dot)
{
    phi_context *context = block->rows.context;
    const phi_array sum = phi_row_range(phi_block_vector(block, MOVED), 0, 1);
    PHI_RUN(context, dots, sum, a, b);
    return phi_download(context, dot, sum);
}

/* The block's subset becomes the rows whose coefficients have changed, by these changes. */
static phi_status list_moved(phi_block_problem *block, phi_array *changes)
{
    const phi_subproblem *rows = &block->rows;
    phi_context *context = rows->context;
    int64_t *list = phi_block_vector(block, MOVED).values, count = 0;
    int64_t *positions = phi_block_vector(block, MOVED_POSITIONS).values;
    PHI_RUN(context, select, rows->spare, rows->count, list, &count);
    *changes = phi_row_range(phi_block_vector(block, MOVED_CHANGES), 0, count);
    PHI_RUN(context, take, *changes, phi_for_rows(rows, rows->spare), list);
    PHI_RUN(context, take, phi_positions(context, positions, count),
            phi_positions(context, rows->positions, rows->count), list);
    return phi_subset_pick(block->training, positions, count, &block->subset);
}

static phi_status multiply(phi_worker *self, phi_array changes, phi_type arithmetic)
{
    phi_ascent *ascent = self->ascent;
    const phi_array products = phi_for_rows(&ascent->active, self->ascent->products);
    PHI_TRY(phi_subset_pick(self->training, ascent->active.positions, ascent->active.count,
                            &self->active_points));
    PHI_RUN(ascent->active.context, fill, products, 0);
    self->ascent->seconds +=
        phi_product_seconds(self->training, products.rows, changes.rows, arithmetic);
    return phi_matrix_product(self->training, &self->active_points, &self->block.subset, changes,
                              arithmetic, products);
}

/* Keep a float32 product if its error is small beside `scale`, an objective; else give them up. */
static phi_status check_product(phi_worker *self, double scale)
{
    const phi_block_problem *block = &self->block;
    const phi_subproblem *rows = &block->rows;
    const phi_array errors = phi_for_rows(rows, rows->spare);
    double squares;
    PHI_RUN(rows->context, take, errors,
            phi_for_rows(&self->ascent->active, self->ascent->products), block->places);
    PHI_RUN(rows->context, combine, errors, 1, errors, -1, phi_block_vector(block, EXACT_CHANGES));
    PHI_TRY(block_dot(block, errors, errors, &squares));
    const double squared_error = squares / (double)rows->count;
    self->ascent->f32_updates =
        isfinite(squares) && LEAST_RATIO * noise_of(self, squared_error) <= scale;
    if (self->ascent->f32_updates) self->ascent->round.squared_drift += squared_error;
    return PHI_OK;
}

static phi_status multiply_cheaply(phi_worker *self, double scale)
{
    const phi_training *training = self->training;
    const int64_t scored = self->ascent->active.count;
    phi_array changes;
    PHI_TRY(list_moved(&self->block, &changes));
    if (self->ascent->f32_updates && changes.rows > 0 &&
        phi_product_seconds(training, scored, changes.rows, PHI_F32) <
            F32_SHARE * phi_product_seconds(training, scored, changes.rows, PHI_F64)) {
        PHI_TRY(multiply(self, changes, PHI_F32));
        PHI_TRY(check_product(self, scale));
        if (self->ascent->f32_updates) return PHI_OK;
    }
    return multiply(self, changes, PHI_F64);
}

phi_status phi_find_score_changes(phi_worker *self, double *curvature)
{
    const phi_block_problem *block = &self->block;
    const phi_subproblem *rows = &block->rows, *start = &block->start,
                         *active = &self->ascent->active;
    phi_context *context = rows->context;
    const phi_array steps = phi_for_rows(rows, rows->spare);
    const phi_array exact = phi_block_vector(block, EXACT_CHANGES);
    const phi_array products = phi_for_rows(active, self->ascent->products);
    const double shift = rows->intercept - start->intercept;
    PHI_RUN(context, combine, steps, 1, phi_for_rows(rows, rows->duals), -1,
            phi_for_rows(rows, start->duals));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, steps, steps, phi_for_rows(rows, rows->costs));
    PHI_RUN(context, combine, exact, 1, phi_for_rows(rows, rows->scores), -1,
            phi_for_rows(rows, start->scores));
    if (rows->count == active->count) PHI_RUN(context, copy, products, exact);
    PHI_RUN(context, combine, exact, 1, exact, -shift, phi_no_array());
    PHI_TRY(block_dot(block, steps, exact, curvature));
    if (rows->count == active->count) return PHI_OK;
    PHI_TRY(multiply_cheaply(
        self, fmin(self->ascent->slack, self->ascent->dual_objective + *curvature / 2)));
    PHI_RUN(context, combine, products, 1, products, shift, phi_no_array());
    return PHI_OK;
}

bool phi_scores_have_drifted(const phi_worker *self)
{
    const double noise = LEAST_RATIO * noise_of(self, self->ascent->round.squared_drift);
    return noise > fmax(self->ascent->slack, phi_slack_goal(self->ascent));
}

phi_status phi_renew_scores(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    phi_context *context = ascent->active.context;
    const phi_array scores = phi_for_rows(&ascent->active, ascent->active.scores);
    const double *c = ascent->output->point;
    PHI_TRY(phi_download(context, ascent->all.duals, ascent->duals));
    phi_find_kernel_point(ascent->output);
    PHI_RUN(context, fill, scores, ascent->active.intercept);
    PHI_TRY(phi_subset_pick(self->training, ascent->active.positions, ascent->active.count,
                            &self->active_points));
    PHI_TRY(phi_support_product(self->training, &self->active_points, &c, ascent->spare, scores));
    self->ascent->seconds += phi_support_seconds(self, scores.rows);
    self->ascent->round.squared_drift = 0;
    return phi_measure_active(self);
}

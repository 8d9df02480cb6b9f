/* What a block's step adds to the scores of the awake rows. These running scores only steer, so
 * the product is in float32 where that is quicker. Its error shows on the block's own rows, whose
 * changes are known in float64. */
#include "solvers/methods/decomposition/decomposition.h"

/* The block's vectors, in turn. Its spare holds the changes of all its coefficients. */
enum { EXACT_CHANGES, MOVED, MOVED_POSITIONS, MOVED_CHANGES };

/* The least ratio of a slack to the noise in it at which the scores still steer well. */
static const double least_ratio = 16;

/* About how much slack scores with this mean squared error would hide. */
static double noise_of(const phi_machine *machine, double squared_error)
{
    const phi_subproblem *awake = &machine->awake;
    const double smoothing = has_quadratic_dual(&awake->loss) ? awake->loss.smoothing : 1;
    const double rows = fmax(awake->survey.free_count, (double)machine->block.rows.count);
    return rows * machine->mean_cost * fmin(sqrt(squared_error), squared_error / smoothing);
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

/* out += the product of the block's subset with these coefficients, on the awake rows. */
static phi_status add_product(phi_machine *machine, phi_array coefficients, phi_type arithmetic,
                              phi_array out)
{
    if (coefficients.rows == 0) return PHI_OK;
    phi_machine_count_product(machine, out.rows, coefficients.rows, arithmetic);
    return phi_kernel_adjoint(&machine->training.evaluator, &machine->block.subset.points.rows,
                              &machine->awake_points.points, coefficients, arithmetic, out);
}

static phi_status multiply(phi_machine *machine, phi_array changes, phi_type arithmetic)
{
    const phi_array products = phi_for_rows(&machine->awake, machine->products);
    PHI_RUN(machine->awake.context, fill, products, 0);
    return add_product(machine, changes, arithmetic, products);
}

/* Keep a float32 product if its error is small beside `scale`, an objective; else give them up. */
static phi_status check_product(phi_machine *machine, double scale)
{
    const phi_block_problem *block = &machine->block;
    const phi_subproblem *rows = &block->rows;
    const phi_array errors = phi_for_rows(rows, rows->spare);
    double squares;
    PHI_RUN(rows->context, take, errors, phi_for_rows(&machine->awake, machine->products),
            block->places);
    PHI_RUN(rows->context, combine, errors, 1, errors, -1, phi_block_vector(block, EXACT_CHANGES));
    PHI_TRY(block_dot(block, errors, errors, &squares));
    const double squared_error = squares / (double)rows->count;
    machine->steers_in_f32 =
        isfinite(squares) && least_ratio * noise_of(machine, squared_error) <= scale;
    if (machine->steers_in_f32) machine->squared_drift += squared_error;
    return PHI_OK;
}

static phi_status multiply_cheaply(phi_machine *machine, double scale)
{
    const double worthwhile = 0.75; /* of the price, since scores that drift must be renewed */
    const phi_training *training = &machine->training;
    const int64_t scored = machine->awake.count;
    phi_array changes;
    PHI_TRY(list_moved(&machine->block, &changes));
    if (machine->steers_in_f32 && changes.rows > 0 &&
        phi_product_price(training, scored, changes.rows, PHI_F32).seconds <
            worthwhile * phi_product_price(training, scored, changes.rows, PHI_F64).seconds) {
        PHI_TRY(multiply(machine, changes, PHI_F32));
        PHI_TRY(check_product(machine, scale));
        if (machine->steers_in_f32) return PHI_OK;
    }
    return multiply(machine, changes, PHI_F64);
}

phi_status phi_machine_find_changes(phi_machine *machine, double *curvature)
{
    const phi_block_problem *block = &machine->block;
    const phi_subproblem *rows = &block->rows, *start = &block->start, *awake = &machine->awake;
    phi_context *context = rows->context;
    const phi_array steps = phi_for_rows(rows, rows->spare);
    const phi_array exact = phi_block_vector(block, EXACT_CHANGES);
    const phi_array products = phi_for_rows(awake, machine->products);
    const double shift = rows->intercept - start->intercept;
    PHI_RUN(context, combine, steps, 1, phi_for_rows(rows, rows->duals), -1,
            phi_for_rows(rows, start->duals));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, steps, steps, phi_for_rows(rows, rows->costs));
    PHI_RUN(context, combine, exact, 1, phi_for_rows(rows, rows->scores), -1,
            phi_for_rows(rows, start->scores));
    if (rows->count == awake->count) PHI_RUN(context, copy, products, exact);
    PHI_RUN(context, combine, exact, 1, exact, -shift, phi_no_array());
    PHI_TRY(block_dot(block, steps, exact, curvature));
    if (rows->count == awake->count) return PHI_OK;
    PHI_TRY(
        multiply_cheaply(machine, fmin(machine->slack, machine->dual_objective + *curvature / 2)));
    PHI_RUN(context, combine, products, 1, products, shift, phi_no_array());
    return PHI_OK;
}

bool phi_machine_has_drifted(const phi_machine *machine)
{
    const double noise = least_ratio * noise_of(machine, machine->squared_drift);
    return noise > fmax(machine->finesse * machine->slack, phi_machine_allowance(machine));
}

/* The support goes through the block's vectors, a part at a time. */
phi_status phi_machine_renew_scores(phi_machine *machine)
{
    phi_block_problem *block = &machine->block;
    phi_context *context = block->rows.context;
    const phi_array scores = phi_for_rows(&machine->awake, machine->awake.scores);
    int64_t *positions = phi_block_vector(block, MOVED_POSITIONS).values;
    PHI_TRY(phi_download(context, machine->all.duals, machine->duals));
    const int64_t support = phi_machine_list_support(machine);
    PHI_RUN(context, fill, scores, machine->awake.intercept);
    for (int64_t first = 0; first < support; first += block->rows.count) {
        const int64_t count = phi_min(block->rows.count, support - first);
        const phi_array coefficients =
            phi_row_range(phi_block_vector(block, MOVED_CHANGES), 0, count);
        PHI_TRY(phi_upload_numbers(context, phi_positions(context, positions, count),
                                   machine->support + first, count));
        PHI_TRY(phi_upload(context, coefficients, machine->host_changes + first));
        PHI_TRY(phi_subset_pick(block->training, positions, count, &block->subset));
        PHI_TRY(add_product(machine, coefficients, PHI_F64, scores));
    }
    machine->squared_drift = 0;
    return phi_machine_measure_awake(machine);
}

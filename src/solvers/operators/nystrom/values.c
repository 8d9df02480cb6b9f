/* The kernel's values between the rows and the landmarks: made in every pass, or made once and
 * then read as a precomputed kernel. */
#include "solvers/operators/nystrom/nystrom.h"

/* The usual passes of ridge and of the Newton family; and what a selection or a path is worth, in
 * fits that share the values. */
static const double cg_steps = 15, cg_certificates = 1.5, newton_passes = 30, sharing_fits = 8;

static int64_t rows_at_once(const phi_nystrom *fit)
{
    enum { ENOUGH_FOR_A_LAUNCH = 16384 };
    return phi_min(fit->problem->data->rows, ENOUGH_FOR_A_LAUNCH);
}

static double made_seconds(const phi_nystrom *fit, phi_operation operation, int64_t rows,
                           int64_t vectors, phi_type arithmetic)
{
    const phi_data *data = fit->problem->data;
    const phi_work upload = {.operation = PHI_OP_UPLOAD, .x = phi_data_shape(data, rows)};
    return phi_kernel_price(fit->problem, operation, rows, fit->width, vectors, arithmetic)
               .seconds +
           (data->resident ? 0 : phi_sweep_price(data, upload).seconds);
}

static double read_seconds(const phi_nystrom *fit, phi_operation operation, int64_t rows,
                           int64_t vectors)
{
    phi_work work = phi_algebra(operation, PHI_F64, rows, fit->width, vectors);
    work.x.layout = PHI_ROW_MAJOR;
    return phi_stored_price(fit->context, work).seconds;
}

double phi_nystrom_seconds(const phi_nystrom *fit, phi_operation operation, int64_t rows,
                           int64_t vectors, phi_type arithmetic)
{
    return fit->setup->kept.values || fit->expects_kept
               ? read_seconds(fit, operation, rows, vectors)
               : made_seconds(fit, operation, rows, vectors, arithmetic);
}

static bool keeping_pays(const phi_nystrom *fit)
{
    /* Memory is worth something, and is slow to touch for the first time. */
    const double least_saving = 1.3, fresh_visits = 2;
    /* CG makes up for somewhat dearer steps by a larger sample, and so takes fewer. */
    const double least_cg_ratio = 4;
    const phi_problem *problem = fit->problem;
    const bool by_cg = problem->options.loss == PHI_LOSS_SQUARE;
    const int64_t rows = problem->data->rows, vectors = by_cg ? problem->outputs : 1;
    const phi_operation pass = by_cg ? PHI_OP_KERNEL_NORMAL : PHI_OP_KERNEL_PRODUCT;
    const double fits = problem->watch->expected_fits > 1 ? sharing_fits : 1;
    const double total_weight = problem->moments.total_weight;
    const phi_type steering =
        by_cg && phi_nystrom_f32_serves(fit, fit->model->reports->mu * total_weight) ? PHI_F32
                                                                                     : PHI_F64;
    const double steps = fits * (by_cg ? cg_steps : newton_passes * (double)problem->outputs);
    const double certificates = by_cg ? fits * cg_certificates : 0;
    const double wide = made_seconds(fit, pass, rows, vectors, PHI_F64);
    const double read = read_seconds(fit, pass, rows, vectors);
    if (by_cg && wide < least_cg_ratio * read) return false;
    const double made =
        steps * made_seconds(fit, pass, rows, vectors, steering) + certificates * wide;
    const double kept =
        made_seconds(fit, PHI_OP_KERNEL_TILE, rows, 0, PHI_F64) +
        fresh_visits *
            phi_algebra_price(problem, PHI_OP_ELEMENTWISE, PHI_F64, rows, fit->width, 0).seconds +
        (steps + certificates) * read;
    return least_saving * kept < made;
}

/* They take at most a quarter of what is spare, since other ranks and programs may share it. */
static bool keeping_fits(const phi_nystrom *fit, double reserved)
{
    const phi_backend *backend = &fit->context->backend;
    const phi_data *data = fit->problem->data;
    const double bytes = sizeof(double) * (double)data->rows *
                             (double)(fit->width + phi_target_count(fit->problem) + 1) +
                         phi_evaluator_bytes(fit->width, rows_at_once(fit));
    return 4 * bytes + reserved <= (double)(phi_memory_left(backend) - phi_scratch_limit(backend));
}

void phi_nystrom_foresee_values(phi_nystrom *fit)
{
    fit->expects_kept =
        fit->problem->options.loss != PHI_LOSS_SQUARE && keeping_fits(fit, 0) && keeping_pays(fit);
}

static phi_status make_values(const phi_nystrom *fit, phi_array values, bool *finite)
{
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    while (phi_sweep_next(&sweep))
        PHI_TRY(phi_kernel_tile(&fit->evaluator, &sweep.rows, fit->points, false,
                                phi_sweep_part(&sweep, values)));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    *finite = true;
    if (phi_kernel_measure(fit->evaluator.kernel.kind) != PHI_DOT_PRODUCT) return PHI_OK;
    const phi_matrix matrix = phi_array_matrix(values);
    phi_fault fault;
    PHI_RUN(fit->context, find_fault, &matrix, false, &fault);
    *finite = fault.kind == PHI_FAULT_NONE;
    return PHI_OK;
}

/* A row of weight 0 may overflow, which only the kernel operations skip. */
static phi_status keep_values(const phi_nystrom *fit)
{
    phi_arena *arena = &fit->problem->watch->kept;
    const phi_arena_block *mark = arena->newest;
    phi_array values;
    bool finite = false, abandoned = false;
    PHI_TRY(phi_arena_array(arena, PHI_F64, fit->width, fit->problem->data->rows, &values));
    PHI_TRY(PHI_INTERRUPTIBLE(fit->problem, make_values(fit, phi_transposed(values), &finite),
                              &abandoned));
    if (finite && !abandoned)
        fit->setup->kept = phi_transposed(values);
    else
        phi_arena_rewind(arena, mark);
    return PHI_OK;
}

phi_status phi_nystrom_open_values(phi_nystrom *fit, double reserved)
{
    phi_context *context = fit->context;
    fit->expects_kept = false;
    fit->values = fit->evaluator;
    fit->columns = *fit->points;
    if (!fit->setup->kept.values && !fit->problem->watch->cancelled && fit->width > 0 &&
        fit->problem->data->rows > 0 && keeping_fits(fit, reserved) && keeping_pays(fit))
        PHI_TRY(keep_values(fit));
    if (!fit->setup->kept.values) return PHI_OK;
    PHI_TRY(phi_problem_hold_rows(fit->problem));
    PHI_TRY(phi_evaluator_of_stored(context, fit->width, rows_at_once(fit), &fit->values));
    PHI_TRY(phi_points_new(&context->scratch, &fit->points->rows, fit->width, &fit->columns));
    for (int64_t j = 0; j < fit->width; j++) fit->columns.places[j] = fit->columns.numbers[j] = j;
    return phi_points_commit(context, &fit->columns, fit->width);
}

bool phi_nystrom_next(const phi_nystrom *fit, phi_sweep *sweep)
{
    if (!fit->setup->kept.values) return phi_sweep_next(sweep);
    const phi_matrix values = phi_array_matrix(fit->setup->kept);
    sweep->position += sweep->rows.count;
    sweep->rows = phi_some_rows(phi_all_rows(&values), sweep->position,
                                phi_min(values.rows - sweep->position, sweep->max_rows));
    sweep->targets = fit->problem->targets;
    sweep->weights = sweep->row_weights;
    return sweep->rows.count > 0;
}

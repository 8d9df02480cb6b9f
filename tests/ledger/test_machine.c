/* What exact kernel machines, and the copy of their support rows, ask of a GPU. */
#include "book.h"
#include "core/data.h"
#include "priced.h"

#include <math.h>

TestSuite(machine, .timeout = LEDGER_TIMEOUT);

enum { ROWS = 3000, COLUMNS = 12 };

static const json_t *ledger_of_machine(const char *card, phi_loss loss, phi_report *report)
{
    const double *cells = test_normals(ROWS * COLUMNS, 1);
    double *y = test_allocate(ROWS, sizeof *y);
    for (int64_t i = 0; i < ROWS; i++) y[i] = cells[i * COLUMNS] * cells[i * COLUMNS + 1] > 0.2;
    const phi_matrix x = phi_dense_f64(cells, ROWS, COLUMNS);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.kernel = PHI_KERNEL_RBF;
    options.gamma = 0.1;
    options.tolerance = 1e-2;
    phi_context *context = ledger_context(card, 0);
    phi_model *model = test_fit(context, &x, y, 1, NULL, &options);
    *report = test_report(model, 0);
    phi_model_free(model);
    return ledger_finish(context);
}

Test(machine, a_block_is_chosen_and_solved_on_the_device)
{
    static const char *const cards[] = {"h100", "rtx4090"};
    for (int k = 0; k < 2; k++) {
        phi_report report;
        const json_t *ledger = ledger_of_machine(cards[k], PHI_LOSS_HINGE, &report);
        const double blocks = (double)report.iterations, vector_bytes = ROWS * sizeof(double);
        cr_assert(blocks >= 4 && ledger_figure(ledger, "cholesky", "calls") == 0);
        cr_assert(ledger_figure(ledger, "working_set", "calls") == blocks);
        /* With those of the whole call's start and end. */
        cr_assert(ledger_figure(ledger, NULL, "waits") <= 30 * blocks, "%g waits for %g blocks",
                  ledger_figure(ledger, NULL, "waits"), blocks);
        /* The rows, the support, and a few vectors a round: a sixth of one block's matrix. */
        cr_assert(ledger_figure(ledger, NULL, "bytes_copied") <= (2 * COLUMNS + 36) * vector_bytes);
    }
}

Test(machine, running_scores_are_float32_where_float64_is_slow)
{
    phi_report report;
    const json_t *ledger = ledger_of_machine("rtx4090", PHI_LOSS_HINGE, &report);
    cr_assert(ledger_figure(ledger, "kernel_product", "f32_flops") >=
              2.0 * COLUMNS * ROWS * ROWS / 2);
}

static phi_status fit_within(phi_context *context, const phi_matrix *x, const double *y,
                             phi_loss loss)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.kernel = PHI_KERNEL_RBF;
    options.tolerance = 1e-3;
    phi_data *data = test_data(context, x, y, 1, NULL);
    phi_model *model = NULL;
    const phi_status status = phi_fit(data, &options, &model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return status;
}

Test(machine, a_limit_that_suits_the_cpu_suits_a_gpu)
{
    enum { FEW_ROWS = 150 };
    int fitted = 0, refused = 0, k = 0;
    for (int64_t limit = 50000; limit < 200000; limit += limit / 24, k++) {
        const int64_t columns = k % 2 ? 3 : 70;
        const phi_matrix dense =
            phi_dense_f64(test_normals(FEW_ROWS * columns, 3), FEW_ROWS, columns);
        const phi_matrix x = test_convert(&dense, k % 3 ? PHI_ROW_MAJOR : PHI_CSR, PHI_F64);
        const double *y = test_normals(FEW_ROWS, 4);
        const phi_loss loss = k % 4 < 2 ? PHI_LOSS_HUBER : PHI_LOSS_ABSOLUTE;
        const bool fits = fit_within(test_context(ON_CPU, limit), &x, y, loss) == PHI_OK;
        ++*(fits ? &fitted : &refused);
        if (!fits) continue;
        cr_assert_eq(fit_within(ledger_context("h100", limit), &x, y, loss), PHI_OK, "%ld: %s",
                     limit, phi_last_error());
    }
    cr_assert(fitted > 0 && refused > 0);
}

/* Every other row, in memory that holds few of them at a time or all. Gives the waits. */
static double waits_to_copy_rows(const phi_matrix *dense, phi_layout layout, int64_t spare_bytes)
{
    const int64_t count = dense->rows / 2, columns = dense->columns;
    const phi_matrix x = test_convert(dense, layout, PHI_F32);
    const double *y = test_allocate(dense->rows, sizeof *y), *cells = dense->values;
    int64_t *numbers = test_allocate(count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++) numbers[i] = 2 * i + 1;
    double waits[2];
    for (int copies = 0; copies < 2; copies++) {
        phi_context *context = ledger_context("h100", 0);
        phi_data *data = test_data(context, &x, y, 1, NULL);
        if (spare_bytes > 0)
            context->backend.memory_limit = context->backend.memory_used + spare_bytes;
        ASSERT_OK(phi_enter(context));
        phi_matrix copy;
        ASSERT_OK(phi_data_copy_rows(data, numbers, copies * count, &context->scratch, &copy));
        double *got = test_allocate(count * columns, sizeof *got);
        for (int64_t i = 0; i < copy.rows; i++) {
            const int32_t *starts = copy.row_starts, *indices = copy.column_indices;
            const int64_t end = starts ? starts[i + 1] : (i + 1) * columns;
            for (int64_t at = starts ? starts[i] : i * columns; at < end; at++)
                got[starts ? i * columns + indices[at] : at] = ((const float *)copy.values)[at];
            cr_assert_arr_eq(got + i * columns, cells + numbers[i] * columns,
                             columns * sizeof *got);
        }
        phi_leave(context, PHI_OK);
        phi_data_free(data);
        waits[copies] = ledger_figure(ledger_finish(context), NULL, "waits");
    }
    return waits[1] - waits[0];
}

Test(machine, ten_thousand_support_rows_take_ten_waits)
{
    enum { ALL_ROWS = 20000, WIDTH = 22 };
    double *cells = test_normals(ALL_ROWS * WIDTH, 2);
    for (int64_t at = 0; at < ALL_ROWS * WIDTH; at++)
        cells[at] = at / WIDTH % 7 == 1 ? 0 : (int)(2 * cells[at]);
    const phi_matrix dense = phi_dense_f64(cells, ALL_ROWS, WIDTH);
    const phi_layout layouts[] = {PHI_ROW_MAJOR, PHI_COLUMN_MAJOR, PHI_CSR};
    for (int k = 0; k < 3; k++) {
        const double waits = waits_to_copy_rows(&dense, layouts[k], 0);
        cr_assert(waits >= 1 && waits <= 10, "%g", waits);
        cr_assert(waits_to_copy_rows(&dense, layouts[k], 100000) > waits);
    }
}

/* ---- Prices */

typedef struct dual_case {
    phi_work work;
    phi_dual_problem problem;
    phi_array kernel, room;
} dual_case;

static void run_on_dual(phi_context *context, void *state)
{
    const dual_case *given = state;
    const phi_dual_problem *problem = &given->problem;
    phi_backend *backend = &context->backend;
    const phi_pair_goal goal = {problem->loss, -1, given->work.vectors};
    phi_dual_survey survey;
    phi_pair_result result;
    if (given->work.operation == PHI_OP_DUAL_SURVEY)
        ASSERT_OK(backend->ops->dual_survey(backend, problem, NULL, &survey));
    else if (given->work.operation == PHI_OP_WORKING_SET)
        ASSERT_OK(backend->ops->working_set(backend, problem, problem->count / 2, true, 1,
                                            given->room.values, phi_column(given->room, 1).values));
    else
        ASSERT_OK(backend->ops->pair_steps(backend, problem, given->kernel, &goal,
                                           given->room.values, &result));
}

/* The kernel is smooth and the costs are large, so that pair steps never run out. */
Test(machine, the_operations_on_a_dual_are_priced)
{
    enum { COUNT = 70 };
    phi_context *context = test_context(ON_EMULATOR, 0);
    double *vectors = test_allocate(4 * COUNT, sizeof *vectors);
    double *kernel = test_allocate(COUNT * COUNT, sizeof *kernel);
    for (int i = 0; i < COUNT; i++) {
        vectors[i] = i % 3 ? 1 : -1;
        vectors[COUNT + i] = 1e6;
        for (int j = 0; j < COUNT; j++) kernel[i * COUNT + j] = exp(-0.05 * (i - j) * (i - j));
    }
    ASSERT_OK(phi_enter(context));
    phi_array placed;
    dual_case given;
    ASSERT_OK(phi_new_copy(context, phi_host_array(vectors, COUNT, 4), &placed));
    ASSERT_OK(phi_new_copy(context, phi_host_array(kernel, COUNT, COUNT), &given.kernel));
    ASSERT_OK(phi_new_array(context, COUNT, PHI_PAIR_VECTORS, &given.room));
    given.problem = (phi_dual_problem){phi_loss_shape_of(PHI_LOSS_HINGE, 0),
                                       true,
                                       COUNT,
                                       placed.values,
                                       phi_column(placed, 1).values,
                                       phi_column(placed, 2).values,
                                       phi_column(placed, 3).values};
    for (phi_operation operation = PHI_OP_DUAL_SURVEY; operation <= PHI_OP_PAIR_STEPS;
         operation++) {
        given.work = phi_algebra(operation, PHI_F64, COUNT, 1, 2);
        assert_same_counts(phi_price_of(context, given.work),
                           count_on_emulator(context, run_on_dual, &given), given.work);
    }
    phi_leave(context, PHI_OK);
    phi_context_free(context);
}

#include "reference.h"

#include <math.h>

TestSuite(accumulator, .timeout = 120);

static phi_status add_rows(phi_accumulator *accumulator, const ridge_case *problem, int64_t first,
                           int64_t count, phi_layout layout)
{
    const phi_matrix dense =
        phi_dense_f64(problem->x + first * problem->columns, count, problem->columns);
    const phi_matrix x = test_convert(&dense, layout, PHI_F64);
    const phi_matrix y =
        phi_dense_f64(problem->y + first * problem->targets, count, problem->targets);
    const phi_matrix weights = phi_dense_f64(problem->weights + first, count, 1);
    return phi_accumulator_add(accumulator, &x, &y, &weights);
}

TestOnDevices(accumulator, merged_batches_give_the_fit_of_all_rows)
{
    phi_context *context = test_context(device, 0), *other_context = test_context(ON_CPU, 0);
    ridge_case problem = ridge_case_new(61, 5, 2, true, 40);
    phi_accumulator *first = NULL, *second = NULL;
    ASSERT_OK(phi_accumulator_create(context, 5, 2, &first));
    ASSERT_OK(phi_accumulator_create(other_context, 5, 2, &second));
    ASSERT_OK(add_rows(first, &problem, 0, 3, PHI_ROW_MAJOR));
    ASSERT_OK(add_rows(first, &problem, 3, 1, PHI_ROW_MAJOR)); /* its weight is 0 */
    ASSERT_OK(add_rows(first, &problem, 4, 0, PHI_ROW_MAJOR));
    ASSERT_OK(add_rows(first, &problem, 4, 26, PHI_CSR));
    ASSERT_OK(add_rows(second, &problem, 30, 31, PHI_COLUMN_MAJOR));
    ASSERT_OK(phi_accumulator_merge(first, second));
    problem.x[0] = NAN;
    ASSERT_REFUSED(add_rows(first, &problem, 0, 9, PHI_ROW_MAJOR), PHI_ERROR_DATA,
                   "row 0, column 0");
    problem = ridge_case_new(61, 5, 2, true, 40);
    for (int variant = 0; variant < 6; variant++) {
        problem.intercept = variant & 1;
        phi_fit_options options = ridge_case_options(&problem, variant < 2 ? 0 : 4);
        if (variant >= 4) options.solver = PHI_SOLVER_QR;
        phi_model *model = NULL;
        ASSERT_OK(phi_accumulator_solve(first, &options, &model));
        assert_matches_reference(&problem, model, 1, options.penalty, 1e-10);
        phi_model_info info = PHI_MODEL_INFO_INIT;
        ASSERT_OK(phi_model_describe(model, &info));
        cr_assert(info.gap_of == PHI_GAP_OF_MOMENTS && info.rows == 61);
        phi_model_free(model);
    }
    phi_accumulator_free(first);
    phi_accumulator_free(second);
    phi_context_free(context);
    phi_context_free(other_context);
}

Test(accumulator, offsets_and_duplicate_columns_cost_nothing)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_accumulator *accumulator = NULL;
    phi_model *model = NULL;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 0;
    ASSERT_OK(phi_accumulator_create(context, 2, 1, &accumulator));
    ASSERT_REFUSED(phi_accumulator_solve(accumulator, &options, &model), PHI_ERROR_DATA, "no rows");
    for (int i = 0; i < 4; i++) {
        const double targets[] = {0, 1, 1, 3};
        const phi_matrix x = phi_dense_f64((double[]){1e8 + i, 1e8 + i}, 1, 2),
                         y = phi_dense_f64(&targets[i], 1, 1);
        ASSERT_OK(phi_accumulator_add(accumulator, &x, &y, NULL));
    }
    ASSERT_OK(phi_accumulator_solve(accumulator, &options, &model));
    ASSERT_NEAR(test_coefficients(model)[0], 0.45, 1e-12);
    ASSERT_NEAR(test_coefficients(model)[1], 0.45, 1e-12);
    phi_model_free(model);
    options.loss = PHI_LOSS_HUBER;
    ASSERT_REFUSED(phi_accumulator_solve(accumulator, &options, &model), PHI_ERROR_UNSUPPORTED,
                   "only the square loss");
    phi_accumulator_free(accumulator);
    phi_context_free(context);
}

/* The risk of an exact fit cancels, often to less than 0. */
Test(accumulator, a_risk_that_cancels_does_not_make_the_gap_0)
{
    enum { ROWS = 50, COLUMNS = 4, CELLS = ROWS * COLUMNS };
    phi_context *context = test_context(ON_CPU, 0);
    int cancelled = 0;
    for (int seed = 0; seed < 20; seed++) {
        double *cells = test_normals(CELLS, seed), targets[ROWS] = {0};
        for (int i = 0; i < CELLS; i++) targets[i / COLUMNS] += cells[i] / (3 + i % COLUMNS);
        const phi_matrix x = phi_dense_f64(cells, ROWS, COLUMNS),
                         y = phi_dense_f64(targets, ROWS, 1);
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.penalty = 0;
        phi_accumulator *accumulator = NULL;
        phi_model *model = NULL;
        ASSERT_OK(phi_accumulator_create(context, COLUMNS, 1, &accumulator));
        ASSERT_OK(phi_accumulator_add(accumulator, &x, &y, NULL));
        ASSERT_OK(phi_accumulator_solve(accumulator, &options, &model));
        const phi_report report = test_report(model, 0);
        cancelled += report.risk == 0 && report.gap > 0;
        ASSERT_NEAR(test_coefficients(model)[1], 0.25, 1e-14);
        phi_model_free(model);
        phi_accumulator_free(accumulator);
    }
    cr_assert_gt(cancelled, 0);
    phi_context_free(context);
}

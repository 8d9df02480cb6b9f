/* Seeded problems, whose gaps the test recomputes. */
#include "certificate.h"

#include <math.h>
#include <stdlib.h>

TestSuite(machines, .timeout = 300);

TestOnDevices(machines, every_loss_kernel_and_layout)
{
    phi_context *context = test_context(device, 0);
    const bool emulated = device == ON_EMULATOR;
    const int cases = MACHINE_LOSSES * (emulated ? 1 : 2 * KERNEL_KINDS);
    for (int variant = 0; variant < cases; variant++) {
        const kernel_case problem =
            machine_case(kernel_case_variant(emulated ? 12 : 45, variant),
                         machine_losses[variant % MACHINE_LOSSES], pow(10, variant / 2 % 5 - 2),
                         variant % 8 < 3 ? 3 : 2);
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model =
            test_fit(context, &x, problem.y, problem.targets, problem.weights, &problem.options);
        assert_certified(&problem, model);
        const int64_t outputs = model_info(model).outputs;
        const double *scores = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
        for (int64_t output = 0; output < outputs; output++) {
            const double *want = reference_evaluate(&problem, model, output).scores;
            for (int64_t i = 0; i < problem.rows; i++)
                ASSERT_NEAR(scores[i * outputs + output], want[i], 1e-8);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* The limit leaves room for a block of only some of the rows. */
TestOnDevices(machines, blocks_smaller_than_the_data)
{
    const bool emulated = device == ON_EMULATOR;
    phi_context *context = test_context(device, emulated ? 44000 : 160000);
    for (int k = 0; k < MACHINE_LOSSES; k += emulated ? 3 : 1) {
        const kernel_case problem =
            machine_case(kernel_case_variant(emulated ? 50 : 240, k + 1 + (k == 5) * 8),
                         machine_losses[k], emulated ? 0.3 : 3, 2);
        cr_assert_gt(assert_solved(context, &problem).iterations, 1);
    }
    phi_context_free(context);
}

/* Where steps in pairs of variables would take millions. */
Test(machines, large_c_with_a_low_rank_takes_few_passes)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 2 * MACHINE_LOSSES; k++) {
        const phi_kernel kernel = k < MACHINE_LOSSES ? PHI_KERNEL_LINEAR : PHI_KERNEL_POLYNOMIAL;
        const kernel_case problem =
            plain_case(150, kernel, machine_losses[k % MACHINE_LOSSES], 1e5);
        cr_assert(assert_solved(context, &problem).passes <= 20);
    }
    phi_context_free(context);
}

/* The objective is then all penalty, and the least loss would outweigh the tolerance. */
Test(machines, hard_margin_and_hard_tube)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        if (machine_losses[k] == PHI_LOSS_ABSOLUTE) continue; /* it has no side without loss */
        kernel_case problem = plain_case(80, PHI_KERNEL_LAPLACIAN, machine_losses[k], 1e12);
        assert_solved(context, &problem);
    }
    phi_context_free(context);
}

Test(machines, more_rows_than_a_block_holds)
{
    phi_context *context = test_context(ON_CPU, 0);
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_EPS_INSENSITIVE};
    for (int k = 0; k < 2; k++) {
        kernel_case problem =
            plain_case(1500, k ? PHI_KERNEL_RBF : PHI_KERNEL_LINEAR, losses[k], 30);
        problem.options.loss_parameter = k ? 0.4 : PHI_DEFAULT;
        const phi_report first = assert_solved(context, &problem);
        phi_model *again = kernel_case_fit(context, &problem);
        cr_assert_eq(test_report(again, 0).objective, first.objective);
        phi_model_free(again);
    }
    phi_context_free(context);
}

/* Long rows and many outputs make it pay to store the matrix, and the next fit finds it there. */
TestOnDevices(machines, a_stored_kernel_serves_every_output_along_a_path)
{
    const int64_t rows = device == ON_EMULATOR ? 60 : 200;
    phi_context *context = test_context(device, 0);
    kernel_case problem =
        machine_case(kernel_case_new(rows, 100, 1, true, 8), PHI_LOSS_HINGE, 1, 4);
    problem.options.gamma = 0.01;
    const phi_matrix x = kernel_case_x(&problem);
    const double path[] = {0.5, 5};
    phi_data *data = test_data(context, &x, problem.y, 1, problem.weights);
    phi_model *models[2];
    ASSERT_OK(phi_fit_path(data, &problem.options, path, 2, models));
    for (int i = 0; i < 2; i++) {
        assert_certified(&problem, models[i]);
        phi_model_free(models[i]);
    }
    phi_data_free(data);
    phi_context_free(context);
}

Test(machines, loss_parameters)
{
    phi_context *context = test_context(ON_CPU, 0);
    const phi_loss losses[] = {PHI_LOSS_SMOOTHED_HINGE, PHI_LOSS_EPS_INSENSITIVE, PHI_LOSS_HUBER};
    const double parameters[] = {1e-9, 1e-3, 0.7, 1e4};
    for (int k = 0; k < 3 * 4; k++) {
        kernel_case problem =
            plain_case(70, k % 2 ? PHI_KERNEL_RBF : PHI_KERNEL_LINEAR, losses[k % 3], 100);
        problem.options.loss_parameter = parameters[k / 3];
        assert_solved(context, &problem);
    }
    phi_context_free(context);
}

TestOnDevices(machines, quantiles)
{
    const double levels[] = {0.9, 1e-6, 0.5, 0.02, 1 - 1e-6};
    const bool emulated = device == ON_EMULATOR;
    phi_context *context = test_context(device, 0);
    for (int k = 0; k < (emulated ? 2 : 3 * KERNEL_KINDS); k++) {
        kernel_case problem = machine_case(kernel_case_variant(emulated ? 12 : 150, k),
                                           PHI_LOSS_QUANTILE, pow(10, k % 4), 2);
        problem.options.loss_parameter = levels[k % 5];
        const phi_matrix x = kernel_case_x_variant(&problem, k);
        phi_model *model =
            test_fit(context, &x, problem.y, problem.targets, problem.weights, &problem.options);
        assert_certified(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Each density takes its own way to the kernel's values. Rows repeat, and some are empty. */
Test(machines, wide_sparse_rows)
{
    phi_context *context = test_context(ON_CPU, 0);
    const int64_t widths[] = {40, 200, 2100};
    for (int k = 0; k < 3 * 3; k++) {
        const int64_t rows = 90, columns = widths[k % 3];
        kernel_case problem =
            machine_case(kernel_case_new(rows, columns, 1, false, k), PHI_LOSS_HINGE, 10, 2);
        for (int64_t at = 0; at < rows * columns; at++)
            if (fabs(problem.x[at]) < 1.5 + 0.5 * (k % 3) || at / columns % 20 == 3)
                problem.x[at] = 0;
        memcpy(problem.x, problem.x + 70 * columns, 2 * columns * sizeof(double));
        problem.options.kernel = PHI_KERNEL_RBF + k / 3;
        problem.options.gamma = 0.02;
        const phi_matrix dense = kernel_case_x(&problem),
                         x = test_convert(&dense, PHI_CSR, PHI_F32);
        phi_model *model = test_fit(context, &x, problem.y, 1, NULL, &problem.options);
        assert_certified(&problem, model);
        cr_assert_eq(model_info(model).support->layout, PHI_CSR);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(machines, class_weights_multiply_row_weights_of_streamed_rows)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = machine_case(kernel_case_new(18, 3, 1, true, 3), PHI_LOSS_HINGE, 2, 3);
    const double labels[] = {0, 2}, factors[] = {5, 0.25};
    problem.options.class_labels = labels;
    problem.options.class_weights = factors;
    problem.options.class_weight_count = 2;
    test_stream stream = {problem.x, problem.y, problem.weights, problem.rows, 3, 1, 7, 0};
    phi_data *data = NULL;
    phi_model *model = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    for (int64_t i = 0; i < problem.rows; i++)
        problem.weights[i] *= problem.y[i] == 1 ? 1 : factors[problem.y[i] == 2];
    assert_certified(&problem, model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

static kernel_case awkward_case(int seed)
{
    const double *draws = test_normals(4, seed);
    const int64_t rows = 2 + (int64_t)(seed * 7 % 61);
    kernel_case problem =
        machine_case(kernel_case_new(rows + 4, 1 + seed % 4, 1, seed % 3 == 0, seed),
                     machine_losses[seed % MACHINE_LOSSES], pow(10, 1.5 * draws[0]), 2);
    problem.options.kernel = PHI_KERNEL_RBF + seed / MACHINE_LOSSES % 6;
    problem.options.intercept = seed % 5 != 0;
    problem.options.degree = 2;
    problem.options.gamma = problem.options.kernel == PHI_KERNEL_POLYNOMIAL ? 1 : pow(10, draws[1]);
    for (int64_t at = 0; draws[2] > 0 && at < problem.rows * problem.columns; at++)
        problem.x[at] = round(problem.x[at]);
    for (int64_t i = 0; problem.weights && i < problem.rows; i++)
        problem.weights[i] = pow(problem.weights[i], 2 + draws[3] * draws[3] / 2);
    return problem;
}

/* Repeated rows with both labels, rows of zeros, extreme widths, penalties and weights. */
Test(machines, awkward_problems)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < (getenv("PHIRISK_TEST_SLOW") ? 5000 : 300); seed++) {
        const kernel_case problem = awkward_case(seed);
        assert_solved(context, &problem);
    }
    phi_context_free(context);
}

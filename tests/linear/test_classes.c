/* Class weights, probabilities, and rows that do not fit on the device. */
#include "problems.h"

#include <math.h>

TestSuite(classes, .timeout = 300);

Test(classes, class_weights_multiply_row_weights_in_every_output)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = PHI_LOSS_HINGE; loss < CONVEX_LOSSES; loss++) {
        linear_problem problem = make_problem((phi_loss)loss, 100, 4, WEIGHTS, 2);
        for (int64_t i = 0; i < problem.rows; i += 3) problem.y[i] = 7;
        problem.options.class_labels = (double[]){7, -1};
        problem.options.class_weights = (double[]){5, 0.25};
        problem.options.class_weight_count = 2;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        for (int64_t i = 0; i < problem.rows; i++)
            problem.weights[i] *= problem.y[i] == 7 ? 5 : problem.y[i] == -1 ? 0.25 : 1;
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* With a column for each group of rows and almost no penalty, each loss's link must give back the
 * group's share of positives. */
TestOnDevices(classes, probabilities_undo_each_loss)
{
    double x[] = {0, 0, 1, 1}, y[] = {1, -1, 1, -1}, weights[] = {0.2, 0.8, 0.7, 0.3};
    const phi_matrix groups = phi_dense_f64((double[]){0, 1}, 2, 1);
    phi_context *context = test_context(device, 0), *cpu = test_context(ON_CPU, 0);
    for (int loss = PHI_LOSS_HINGE; loss < CONVEX_LOSSES; loss++) {
        linear_problem problem = make_problem((phi_loss)loss, 4, 1, 0, 0);
        problem.x = x;
        problem.y = y;
        problem.weights = weights;
        problem.options.penalty = 1e9;
        problem.options.tolerance = 1e-12;
        phi_model *model = fit_problem(cpu, &problem, PHI_OK);
        double chances[2];
        const phi_buffer out = phi_buffer_f64(chances, 2, 1);
        if (loss == PHI_LOSS_HINGE) {
            ASSERT_REFUSED(phi_predict(context, model, &groups, PHI_OUTPUT_PROBABILITIES, &out),
                           PHI_ERROR_UNSUPPORTED, "hinge");
        } else {
            ASSERT_OK(phi_predict(context, model, &groups, PHI_OUTPUT_PROBABILITIES, &out));
            ASSERT_NEAR(chances[0], 0.2, 1e-6);
            ASSERT_NEAR(chances[1], 0.7, 1e-6);
        }
        phi_model_free(model);
    }
    phi_context_free(cpu);
    phi_context_free(context);
}

Test(classes, rows_larger_than_the_card_pass_through_it)
{
    enum { ROWS = 400, COLUMNS = 200, CARD_BYTES = 400 << 10 };
    _Static_assert(ROWS * COLUMNS * sizeof(double) > CARD_BYTES, "the rows must not fit");
    phi_context *context = test_context(ON_EMULATOR, CARD_BYTES);
    linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, ROWS, COLUMNS, 0, 1);
    problem.options.penalty = 1e-4;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    assert_honest(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}

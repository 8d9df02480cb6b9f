/* Fits whose kernel values are so large beside the penalty that their rounding shows. */
#include "certificate.h"

#include <math.h>

TestSuite(rounding, .timeout = 300);

/* A linear kernel's model as one of the columns, whose objective then loses no digits. */
static double objective_on_columns(const kernel_case *problem, const phi_model *model)
{
    const phi_model_info info = model_info(model);
    const double *c = test_coefficients(model);
    double *w = test_allocate(problem->columns, sizeof *w), squares = 0;
    for (int64_t j = 0; j < problem->columns; j++) {
        long double sum = 0;
        for (int64_t k = 0; k < info.terms; k++)
            sum += (long double)c[k] * problem->x[info.support_indices[k] * problem->columns + j];
        w[j] = (double)sum;
        squares += w[j] * w[j];
    }
    long double risk = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        long double score = c[info.terms];
        for (int64_t j = 0; j < problem->columns; j++)
            score += (long double)w[j] * problem->x[i * problem->columns + j];
        risk += reference_loss(&info, problem->y[i], score) / problem->rows;
    }
    return (double)risk + test_report(model, 0).mu * squares;
}

/* No kernel is the same problem, and gives an objective that the least cannot exceed. */
Test(rounding, the_gap_allows_for_rounded_kernel_values)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 12 * MACHINE_LOSSES; k++) {
        kernel_case problem = machine_case(kernel_case_new(6 + k % 7, 2, 1, false, k),
                                           machine_losses[k % MACHINE_LOSSES], 1, 2);
        for (int64_t at = 0; at < problem.rows * problem.columns; at++)
            problem.x[at] += ldexp(1e5 / 3, k / MACHINE_LOSSES);
        problem.options.kernel = PHI_KERNEL_LINEAR;
        phi_model *model = NULL;
        const phi_status status = kernel_case_try(context, &problem, &model);
        const phi_report report = test_report(model, 0);
        cr_assert(status == PHI_OK ||
                  (report.stop == PHI_STOP_ROUNDING && strstr(phi_last_error(), "no kernel")));
        cr_assert(report.iterations <= 30, "%d: %ld", k, report.iterations);
        problem.options.kernel = PHI_KERNEL_NONE;
        phi_model *plain = kernel_case_fit(context, &problem);
        const double least_gap =
            1 - test_report(plain, 0).objective / objective_on_columns(&problem, model);
        cr_assert(least_gap <= report.gap + 1e-13, "%d: the gap is at least %g, not %g", k,
                  least_gap, report.gap);
        phi_model_free(model);
        phi_model_free(plain);
    }
    phi_context_free(context);
}

/* Newton's first steps would be far longer than their full length. With one column, a fifth of the
 * rows are 0: they have no kernel values, and yet decide the intercept. */
Test(rounding, separable_rows_at_a_huge_c_are_fitted)
{
    phi_context *context = test_context(ON_CPU, 0);
    static const double costs[] = {1e10, 1e8, 1e12};
    for (int k = 0; k < 3 * 80; k++) {
        kernel_case problem =
            machine_case(kernel_case_new(30 + 2 * (k % 20), 1 + k % 3, 1, false, k),
                         k % 2 ? PHI_LOSS_LOGISTIC : PHI_LOSS_EXPONENTIAL, costs[k / 80], 2);
        for (int64_t i = 0; i < problem.rows; i++)
            problem.y[i] = problem.x[i * problem.columns] > 0;
        problem.options.kernel = PHI_KERNEL_LINEAR;
        assert_solved(context, &problem);
    }
    phi_context_free(context);
}

/* Costs that underflow would make another problem, with another objective. */
Test(rounding, the_strongest_penalties_give_a_constant_or_an_error)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = plain_case(20, PHI_KERNEL_RBF, PHI_LOSS_ABSOLUTE, 1e-20);
    const double constant = assert_solved(context, &problem).objective;
    problem.options.penalty = 1e-280;
    phi_model *model = kernel_case_fit(context, &problem);
    ASSERT_NEAR(test_report(model, 0).objective, constant, 2e-6 * constant);
    phi_model_free(model);
    problem.options.penalty = 1e-306;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_RANGE, "too strong");
    phi_context_free(context);
}

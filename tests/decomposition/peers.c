/* Fitted machines beside LIBSVM's own programs. */
#include "certificate.h"
#include "io/files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

FileSuite(libsvm);

enum { ROWS = 120, KERNELS = 3 };

/* In the order of svm-train's -t. */
static const phi_kernel kernels[KERNELS] = {PHI_KERNEL_LINEAR, PHI_KERNEL_POLYNOMIAL,
                                            PHI_KERNEL_RBF};

static kernel_case written_case(int variant)
{
    const phi_loss loss = variant < KERNELS ? PHI_LOSS_HINGE : PHI_LOSS_EPS_INSENSITIVE;
    const kernel_case problem = plain_case(ROWS, kernels[variant % KERNELS], loss, 4);
    FILE *file = fopen("rows", "w");
    for (const double *row = problem.x, *y = problem.y; y < problem.y + ROWS; row += 3)
        fprintf(file, "%.17g 1:%.17g 2:%.17g 3:%.17g\n", *y++, row[0], row[1], row[2]);
    cr_assert_eq(fclose(file), 0);
    return problem;
}

/* What svm-train prints as `obj` is minus its dual objective. It keeps kernel values in float32. */
Test(libsvm, objectives_are_equal)
{
    phi_context *context = test_context(ON_CPU, 0);
    run_program(NAMES("svm-train", NULL));
    for (int variant = 0; variant < 2 * KERNELS; variant++) {
        const kernel_case problem = written_case(variant);
        char command[200];
        snprintf(command, sizeof command,
                 "svm-train -s %d -t %d -c 4 -g 0.4 -r 1 -p 0.1 -e 1e-6 rows model > log",
                 variant < KERNELS ? 0 : 3, variant % KERNELS);
        cr_assert_eq(run_program(NAMES("sh", "-c", command, NULL)), 0);
        const char *line = strstr(read_file("log").data, "obj = ");
        cr_assert_not_null(line);
        const double theirs = -strtod(line + strlen("obj = "), NULL);
        const phi_report report = assert_solved(context, &problem);
        ASSERT_NEAR(report.objective / (2 * report.mu), theirs, 3e-6 * theirs);
    }
    phi_context_free(context);
}

Test(libsvm, exported_fits_predict_alike)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 2 * KERNELS; variant++) {
        const kernel_case problem = written_case(variant);
        const phi_matrix x = kernel_case_x(&problem);
        phi_model *model = kernel_case_fit(context, &problem);
        const double *want = test_predict(context, model, &x, PHI_OUTPUT_LABELS);
        ASSERT_OK(phi_model_export(model, PHI_EXPORT_LIBSVM, "model"));
        cr_assert_eq(run_program(NAMES("svm-predict", "rows", "model", "predicted", NULL)), 0);
        char *predicted = read_file("predicted").data;
        for (int i = 0; i < ROWS; i++) ASSERT_NEAR(strtod(predicted, &predicted), want[i], 1e-10);
        phi_model_free(model);
    }
    phi_context_free(context);
}

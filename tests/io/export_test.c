/* Exported models, run by LIBLINEAR's and LIBSVM's own programs. */
#include "io/models.h"

#include <stdio.h>
#include <stdlib.h>

FileSuite(export);

enum { ROWS = 60 };

static void write_rows(const phi_model *model, const double *x)
{
    FILE *file = fopen("rows", "w");
    for (int i = 0; i < ROWS; i++) {
        fprintf(file, "0");
        if (model->kernel.kind == PHI_KERNEL_PRECOMPUTED) fprintf(file, " 0:%d", i + 1);
        for (int j = 0; j < model->columns; j++)
            fprintf(file, " %d:%.17g", j + (int)model->labels.index_base, *x++);
        fprintf(file, "\n");
    }
    cr_assert_eq(fclose(file), 0);
}

static void check_predictions(phi_model *model, phi_export format)
{
    const phi_matrix x =
        phi_dense_f64(test_normals(ROWS * model->columns, 7), ROWS, model->columns);
    const double *want = test_predict(NULL, model, &x, PHI_OUTPUT_LABELS);
    write_rows(model, x.values);
    ASSERT_OK(phi_model_export(model, format, "model"));
    phi_model_free(model);

    const char *program = format == PHI_EXPORT_LIBSVM ? "svm-predict" : "liblinear-predict";
    cr_assert_eq(run_program(NAMES(program, "rows", "model", "predicted", NULL)), 0);
    char *predicted = read_file("predicted").data;
    for (int i = 0; i < ROWS; i++) ASSERT_NEAR(strtod(predicted, &predicted), want[i], 1e-11);
}

static phi_model *linear_model(phi_loss loss, int64_t classes)
{
    return made_model(loss, classes, PHI_KERNEL_NONE, PHI_ROW_MAJOR, PHI_F64);
}

static phi_model *with_l1(phi_model *model)
{
    model->reports->l1 = 0.1;
    return model;
}

Test(export, linear_models_predict_alike)
{
    for (phi_export format = 0; phi_export_name(format); format++) {
        check_predictions(linear_model(PHI_LOSS_HINGE, 2), format);
        check_predictions(linear_model(PHI_LOSS_LOGISTIC, 4), format);
        check_predictions(linear_model(PHI_LOSS_EXPONENTIAL, 3), format);
        check_predictions(linear_model(PHI_LOSS_SQUARE, 0), format);
        check_predictions(linear_model(PHI_LOSS_ABSOLUTE, 0), format);
        check_predictions(linear_model(PHI_LOSS_QUANTILE, 0), format);
        check_predictions(with_l1(linear_model(PHI_LOSS_SQUARED_HINGE, 2)), format);
        for (int64_t classes = 2; classes <= 4; classes += 2) {
            check_predictions(linear_model(PHI_LOSS_SOFTMAX, classes), format);
            check_predictions(with_link(linear_model(PHI_LOSS_SOFTMAX, classes)), format);
            check_predictions(with_link(linear_model(PHI_LOSS_HINGE, classes)), format);
        }
    }
}

/* Its lines are the label, and the probabilities of the larger label and of the smaller. */
static void check_probabilities(phi_model *model)
{
    const phi_matrix x =
        phi_dense_f64(test_normals(ROWS * model->columns, 7), ROWS, model->columns);
    const double *want = test_predict(NULL, model, &x, PHI_OUTPUT_PROBABILITIES);
    write_rows(model, x.values);
    ASSERT_OK(phi_model_export(model, PHI_EXPORT_LIBLINEAR, "model"));
    cr_assert_eq(run_program(NAMES("liblinear-predict", "-b", "1", "rows", "model", "out", NULL)),
                 0);
    char *line = read_file("out").data;
    for (int64_t i = 0; i < ROWS; i++) {
        line = strchr(strchr(line, '\n'), ' ');
        ASSERT_NEAR(strtod(line, &line), want[(i + 1) * model->outputs - 1], 1e-6);
    }
    phi_model_free(model);
}

Test(export, two_classes_keep_their_probabilities)
{
    check_probabilities(with_l1(linear_model(PHI_LOSS_LOGISTIC, 2)));
    check_probabilities(with_link(linear_model(PHI_LOSS_HINGE, 2)));
}

Test(export, kernel_models_predict_alike)
{
    static const phi_kernel kernels[] = {PHI_KERNEL_RBF, PHI_KERNEL_POLYNOMIAL, PHI_KERNEL_LINEAR,
                                         PHI_KERNEL_PRECOMPUTED};
    const phi_export format = PHI_EXPORT_LIBSVM;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        check_predictions(made_model(PHI_LOSS_SQUARE, 0, kernels[i], PHI_CSR, PHI_F64), format);
        check_predictions(made_model(PHI_LOSS_HINGE, 2, kernels[i], PHI_ROW_MAJOR, PHI_F32),
                          format);
        check_predictions(made_model(PHI_LOSS_HINGE, 4, kernels[i], PHI_CSR, PHI_F32), format);
        check_predictions(made_model(PHI_LOSS_SOFTMAX, 2, kernels[i], PHI_CSR, PHI_F64), format);
        check_predictions(with_link(made_model(PHI_LOSS_HINGE, 3, kernels[i], PHI_CSR, PHI_F64)),
                          format);
    }
    phi_model *from_0 = made_model(PHI_LOSS_SQUARE, 0, PHI_KERNEL_RBF, PHI_ROW_MAJOR, PHI_F64);
    from_0->labels.index_base = 0;
    check_predictions(from_0, format);
    phi_model *constant = made_model(PHI_LOSS_SQUARE, 0, PHI_KERNEL_RBF, PHI_ROW_MAJOR, PHI_F64);
    constant->terms = constant->support.rows = 0;
    check_predictions(constant, format);
}

static void check_refusal(phi_model *model, phi_export format, const char *reason)
{
    ASSERT_REFUSED(phi_model_export(model, format, "model"), PHI_ERROR_UNSUPPORTED, reason);
    phi_model_free(model);
}

Test(export, what_a_format_cannot_hold_is_refused_with_the_reason)
{
    check_refusal(full_model(PHI_CSR, PHI_F64), PHI_EXPORT_LIBSVM, "labels that are words");
    check_refusal(made_model(PHI_LOSS_SQUARE, 0, PHI_KERNEL_RBF, PHI_CSR, PHI_F64),
                  PHI_EXPORT_LIBLINEAR, "a kernel");
    check_refusal(made_model(PHI_LOSS_SQUARE, 0, PHI_KERNEL_MATERN32, PHI_CSR, PHI_F64),
                  PHI_EXPORT_LIBSVM, "Matern");
    check_refusal(linear_model(PHI_LOSS_SQUARE, 3), PHI_EXPORT_LIBSVM, "more than one target");

    phi_model *model = full_model(PHI_CSR, PHI_F64);
    model->labels.class_names = NULL;
    check_refusal(model, PHI_EXPORT_LIBSVM, "standardised");
    model = linear_model(PHI_LOSS_HINGE, 2);
    model->labels.classes = (const double[]){0, 0.5};
    check_refusal(model, PHI_EXPORT_LIBLINEAR, "integers");
    model = linear_model(PHI_LOSS_HINGE, 2);
    model->labels.index_base = 0;
    check_refusal(model, PHI_EXPORT_LIBLINEAR, "counted from 0");
}

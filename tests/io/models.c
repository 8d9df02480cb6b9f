#include "io/models.h"

#include "core/loss.h"

static void add_kernel(phi_model *model, phi_kernel kernel, phi_layout layout, phi_type type)
{
    static int64_t indices[MODEL_TERMS] = {0, 2, 3, 5, 7};
    model->kernel = (phi_kernel_function){kernel, 2, 0.3, 1.5};
    model->support_indices = indices;
    if (!phi_model_has_support(model)) return;
    double *values = test_normals(MODEL_TERMS * MODEL_COLUMNS, 1);
    values[1] = 0;
    const phi_matrix rows = phi_dense_f64(values, MODEL_TERMS, MODEL_COLUMNS);
    model->support = test_convert(&rows, layout, type);
    model->support.stride = layout == PHI_CSR ? 0 : MODEL_COLUMNS;
}

phi_model *made_model(phi_loss loss, int64_t classes, phi_kernel kernel, phi_layout layout,
                      phi_type type)
{
    static const double labels[] = {-4, 10, 50, 70};
    const int64_t rows = 8, outputs = classes > 2 || loss == PHI_LOSS_SOFTMAX ? classes : 1;
    phi_model *model;
    ASSERT_OK(
        phi_model_new(kernel == PHI_KERNEL_PRECOMPUTED ? rows : MODEL_COLUMNS, outputs, &model));
    model->loss = loss;
    model->loss_parameter = PHI_DEFAULT;
    ASSERT_OK(phi_loss_resolve(loss, &model->loss_parameter));
    model->intercept = true;
    model->total_weight = model->rows = rows;
    model->labels.class_count = classes;
    model->labels.classes = classes ? labels : NULL;
    model->terms = kernel ? MODEL_TERMS : MODEL_COLUMNS;
    model->coefficients = test_normals((model->terms + 1) * outputs, 2);
    model->coefficients[1] = 0;
    if (kernel) add_kernel(model, kernel, layout, type);
    return model;
}

phi_model *with_link(phi_model *model)
{
    static double offsets[] = {0.7, -0.9, 0.1, 0.4};
    model->link_slope = 0.6;
    model->link_offsets = offsets;
    return model;
}

phi_model *full_model(phi_layout layout, phi_type type)
{
    static const char *const names[] = {"\"quoted\"\\\n", "猫", ""};
    static double positive[] = {0.5, 1, 2, 3, 4};
    phi_model *model = made_model(PHI_LOSS_SMOOTHED_HINGE, 3, PHI_KERNEL_POLYNOMIAL, layout, type);
    model->loss_parameter = 0.25;
    model->standardize = true;
    model->gap_of = PHI_GAP_OF_LANDMARKS;
    model->labels.class_names = model->labels.column_names = model->labels.target_names = names;
    model->labels.index_base = 0;
    model->shift = test_normals(MODEL_COLUMNS, 3);
    model->scale = model->support_weights = positive;
    model->deviations = positive + 1;
    with_link(model);
    model->dual_count = model->rows;
    model->duals = test_normals(model->rows * model->outputs, 4);
    ASSERT_OK(phi_model_add_curve(model, PHI_CRITERION_ERROR, 2));
    for (int i = 0; i < 3; i++)
        model->reports[i] =
            (phi_report){sizeof(phi_report), 0.1 + i, 2, 3, 4,  5,  6, PHI_SOLVER_CG,
                         PHI_STOP_ROUNDING,  7,       8, 9, 10, 11, 0};
    for (int i = 0; i < 6; i++)
        model->curve[i] = (phi_curve_point){
            sizeof(phi_curve_point), 0.1 + i, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    return model;
}

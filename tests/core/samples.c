#include "core/samples.h"

#include <math.h>

sample make_sample(int64_t rows, int64_t columns, int classes)
{
    double *cells = test_normals(rows * columns, 1), *labels = test_normals(rows, 2);
    double *weights = test_normals(rows, 3);
    for (int64_t i = 0; i < rows * columns; i++)
        cells[i] = fabs(cells[i]) < 0.43 ? 0 : (float)cells[i];
    for (int64_t i = 0; i < rows; i++) {
        const double score = cells[i * columns] + labels[i] / 2;
        labels[i] = classes == 2 ? copysign(1, score) : floor(classes / (1 + exp(-2 * score)));
        weights[i] = i % 7 == 3 ? 0 : 0.25 + fabs(weights[i]);
    }
    return (sample){phi_dense_f64(cells, rows, columns), cells, labels, weights};
}

phi_fit_options fit_of_kind(int kind)
{
    static const struct {
        phi_loss loss;
        phi_kernel kernel;
        int64_t landmarks;
        phi_penalty_kind penalty_kind;
    } kinds[FIT_KINDS] = {{PHI_LOSS_SQUARE, PHI_KERNEL_NONE, 0, PHI_PENALTY_ALPHA},
                          {PHI_LOSS_SQUARE, PHI_KERNEL_NONE, 0, PHI_PENALTY_AUTO},
                          {PHI_LOSS_HINGE, PHI_KERNEL_NONE, 0, PHI_PENALTY_C},
                          {PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE, 0, PHI_PENALTY_C},
                          {PHI_LOSS_SQUARE, PHI_KERNEL_RBF, 0, PHI_PENALTY_ALPHA},
                          {PHI_LOSS_SQUARE, PHI_KERNEL_RBF, 8, PHI_PENALTY_ALPHA},
                          {PHI_LOSS_HINGE, PHI_KERNEL_RBF, 0, PHI_PENALTY_C},
                          {PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF, 8, PHI_PENALTY_C}};
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = kinds[kind].loss;
    options.kernel = kinds[kind].kernel;
    options.landmarks = kinds[kind].landmarks;
    options.penalty_kind = kinds[kind].penalty_kind;
    options.standardize = 1;
    return options;
}

void assert_all_near(const double *got, const double *wanted, int64_t count, double bound)
{
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(got[i] - wanted[i]) <= bound * (1 + fabs(wanted[i]))))
            cr_assert_fail("value %lld is %.17g, not %.17g", (long long)i, got[i], wanted[i]);
}

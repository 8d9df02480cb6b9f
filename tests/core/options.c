/* Options that phi_fit and phi_context_create refuse, each with its cause. */
#include "core/samples.h"

#include <math.h>
#include <stdlib.h>

TestSuite(options, .timeout = 60);

/* The further arguments are assignments to fields of `o`. */
#define ASSERT_BAD_FIT(status, words, ...)                                                         \
    do {                                                                                           \
        phi_fit_options o = PHI_FIT_OPTIONS_INIT;                                                  \
        __VA_ARGS__;                                                                               \
        assert_bad_fit(data, &o, status, words);                                                   \
    } while (0)

static void assert_bad_fit(phi_data *data, const phi_fit_options *options, phi_status status,
                           const char *words)
{
    phi_model *model = NULL;
    cr_assert_eq(phi_fit(data, options, &model), status, "%s: %s", words, phi_last_error());
    cr_assert_not_null(strstr(phi_last_error(), words), "%s: %s", words, phi_last_error());
    cr_assert_null(model);
}

Test(options, bad_fits_are_refused)
{
    const phi_status argument = PHI_ERROR_ARGUMENT, unsupported = PHI_ERROR_UNSUPPORTED;
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(20, 3, 2);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, NULL);
    const double pair[] = {7, 1};
    ASSERT_BAD_FIT(argument, "no loss 99", o.loss = (phi_loss)99);
    ASSERT_BAD_FIT(unsupported, "not convex", o.loss = PHI_LOSS_RAMP);
    ASSERT_BAD_FIT(argument, "huber", o.loss = PHI_LOSS_HUBER, o.loss_parameter = 0);
    ASSERT_BAD_FIT(argument, "tolerance", o.tolerance = NAN);
    ASSERT_BAD_FIT(argument, "max_passes", o.max_passes = -1);
    ASSERT_BAD_FIT(argument, "alpha", o.penalty = -1);
    ASSERT_BAD_FIT(argument, "C ", o.penalty_kind = PHI_PENALTY_C, o.penalty = 0);
    ASSERT_BAD_FIT(argument, "ridge", o.loss = PHI_LOSS_HINGE, o.penalty = 0);
    ASSERT_BAD_FIT(argument, "ridge", o.kernel = PHI_KERNEL_RBF, o.penalty = 0);
    ASSERT_BAD_FIT(argument, "output", o.penalties = pair, o.penalty_count = 2);
    ASSERT_BAD_FIT(argument, "together", o.penalties = pair);
    ASSERT_BAD_FIT(argument, "grid needs", o.grid = pair, o.grid_count = 2);
    ASSERT_BAD_FIT(argument, "2 folds", o.folds = 1);
    ASSERT_BAD_FIT(argument, "need a kernel", o.landmarks = 5);
    ASSERT_BAD_FIT(argument, "gamma", o.kernel = PHI_KERNEL_RBF, o.gamma = 0);
    ASSERT_BAD_FIT(argument, "coef0", o.kernel = PHI_KERNEL_POLYNOMIAL, o.coef0 = -1);
    ASSERT_BAD_FIT(argument, "degree", o.kernel = PHI_KERNEL_POLYNOMIAL, o.degree = 0);
    ASSERT_BAD_FIT(argument, "length scale", o.kernel = PHI_KERNEL_RBF, o.length_scales = pair,
                   o.length_scale_count = 2);
    ASSERT_BAD_FIT(argument, "7", o.loss = PHI_LOSS_HINGE, o.class_labels = o.class_weights = pair,
                   o.class_weight_count = 2);
    ASSERT_BAD_FIT(unsupported, "qr", o.loss = PHI_LOSS_HINGE, o.solver = PHI_SOLVER_QR);
    ASSERT_BAD_FIT(unsupported, "square loss", o.loss = PHI_LOSS_HINGE,
                   o.criterion = PHI_CRITERION_LOO);
    phi_data_free(data);
    phi_context_free(context);
}

Test(options, without_the_cuda_module_auto_takes_the_cpu_and_says_why)
{
    setenv("PHIRISK_CUDA_MODULE", "/no/such/module.so", 1);
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    phi_context *context = NULL;
    options.device = PHI_DEVICE_CUDA;
    ASSERT_REFUSED(phi_context_create(&options, &context), PHI_ERROR_DEVICE, "/no/such/module.so");
    cr_assert_null(context);

    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_create(NULL, &context));
    ASSERT_OK(phi_context_describe(context, &info));
    cr_assert_eq(info.device, PHI_DEVICE_CPU);
    cr_assert_not_null(strstr(info.reason, "/no/such/module.so"));
    phi_context_free(context);
}

/* The exported twins of the inline constructors. */
#include "core/error.h"

#include <phirisk/init.h>

static phi_status initialise(void *theirs, size_t size, const void *defaults, const char *name)
{
    const size_t our_size = *(const size_t *)defaults;
    if (!theirs) return phi_fail(PHI_ERROR_ARGUMENT, "the %s is NULL", name);
    if (size < sizeof size || size > our_size)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s has size %zu in phirisk %s, and cannot have %zu",
                        name, our_size, phi_version(), size);
    memcpy(theirs, defaults, size);
    *(size_t *)theirs = size;
    return PHI_OK;
}

#define DEFINE_INIT(type, constructor)                                                             \
    phi_status type##_init(type(*value), size_t size)                                              \
    {                                                                                              \
        const type defaults = constructor;                                                         \
        return initialise(value, size, &defaults, #type);                                          \
    }

DEFINE_INIT(phi_matrix, phi_dense_f64(NULL, 0, 0))
DEFINE_INIT(phi_buffer, phi_buffer_f64(NULL, 0, 0))
DEFINE_INIT(phi_context_options, PHI_CONTEXT_OPTIONS_INIT)
DEFINE_INIT(phi_context_info, PHI_CONTEXT_INFO_INIT)
DEFINE_INIT(phi_data_options, PHI_DATA_OPTIONS_INIT)
DEFINE_INIT(phi_risk_options, PHI_RISK_OPTIONS_INIT)
DEFINE_INIT(phi_fit_options, PHI_FIT_OPTIONS_INIT)
DEFINE_INIT(phi_model_info, PHI_MODEL_INFO_INIT)
DEFINE_INIT(phi_report, PHI_REPORT_INIT)
DEFINE_INIT(phi_curve_point, PHI_CURVE_POINT_INIT)
DEFINE_INIT(phi_evaluation, PHI_EVALUATION_INIT)
DEFINE_INIT(phi_reader_options, PHI_READER_OPTIONS_INIT)
DEFINE_INIT(phi_reader_info, PHI_READER_INFO_INIT)
DEFINE_INIT(phi_reader_batch, PHI_READER_BATCH_INIT)
DEFINE_INIT(phi_generate_options, PHI_GENERATE_OPTIONS_INIT)
DEFINE_INIT(phi_custom_loss, PHI_CUSTOM_LOSS_INIT)
DEFINE_INIT(phi_calibration_info, PHI_CALIBRATION_INFO_INIT)
DEFINE_INIT(phi_bayes, PHI_BAYES_INIT)
DEFINE_INIT(phi_low_noise, PHI_LOW_NOISE_INIT)
DEFINE_INIT(phi_bounds, PHI_BOUNDS_INIT)
DEFINE_INIT(phi_excess, PHI_EXCESS_INIT)
DEFINE_INIT(phi_ridge_risk_options, PHI_RIDGE_RISK_OPTIONS_INIT)
DEFINE_INIT(phi_ridge_risk_info, PHI_RIDGE_RISK_INFO_INIT)
DEFINE_INIT(phi_ridge_risk_point, PHI_RIDGE_RISK_POINT_INIT)
DEFINE_INIT(phi_race_options, PHI_RACE_OPTIONS_INIT)
DEFINE_INIT(phi_race_info, PHI_RACE_INFO_INIT)
DEFINE_INIT(phi_race_run, PHI_RACE_RUN_INIT)
DEFINE_INIT(phi_race_point, PHI_RACE_POINT_INIT)
DEFINE_INIT(phi_race_timing, PHI_RACE_TIMING_INIT)
DEFINE_INIT(phi_check_result, PHI_CHECK_RESULT_INIT)
DEFINE_INIT(phi_transport, PHI_TRANSPORT_INIT)

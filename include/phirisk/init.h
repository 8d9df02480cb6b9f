/* Exported twins of the inline constructors, for languages that cannot call those.
 *
 * Each gives a struct its defaults. `size` is the struct's size as the caller declares it, and no
 * byte past it is written, so a binding made for an older release keeps working. A size that is
 * larger than this library's is refused. A matrix or buffer starts as an empty, packed, row-major
 * float64 view of host memory. */
#ifndef PHIRISK_INIT_H
#define PHIRISK_INIT_H

#include <phirisk/check.h>
#include <phirisk/io.h>
#include <phirisk/theory.h>
#include <phirisk/transport.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of phirisk.h */
PHI_API phi_status phi_matrix_init(phi_matrix *value, size_t size);
PHI_API phi_status phi_buffer_init(phi_buffer *value, size_t size);
PHI_API phi_status phi_context_options_init(phi_context_options *value, size_t size);
PHI_API phi_status phi_context_info_init(phi_context_info *value, size_t size);
PHI_API phi_status phi_data_options_init(phi_data_options *value, size_t size);
PHI_API phi_status phi_risk_options_init(phi_risk_options *value, size_t size);
PHI_API phi_status phi_fit_options_init(phi_fit_options *value, size_t size);
PHI_API phi_status phi_model_info_init(phi_model_info *value, size_t size);
PHI_API phi_status phi_report_init(phi_report *value, size_t size);
PHI_API phi_status phi_curve_point_init(phi_curve_point *value, size_t size);
PHI_API phi_status phi_evaluation_init(phi_evaluation *value, size_t size);

/* Of io.h */
PHI_API phi_status phi_reader_options_init(phi_reader_options *value, size_t size);
PHI_API phi_status phi_reader_info_init(phi_reader_info *value, size_t size);
PHI_API phi_status phi_reader_batch_init(phi_reader_batch *value, size_t size);
PHI_API phi_status phi_generate_options_init(phi_generate_options *value, size_t size);

/* Of theory.h */
PHI_API phi_status phi_custom_loss_init(phi_custom_loss *value, size_t size);
PHI_API phi_status phi_calibration_info_init(phi_calibration_info *value, size_t size);
PHI_API phi_status phi_bayes_init(phi_bayes *value, size_t size);
PHI_API phi_status phi_low_noise_init(phi_low_noise *value, size_t size);
PHI_API phi_status phi_bounds_init(phi_bounds *value, size_t size);
PHI_API phi_status phi_excess_init(phi_excess *value, size_t size);
PHI_API phi_status phi_ridge_risk_options_init(phi_ridge_risk_options *value, size_t size);
PHI_API phi_status phi_ridge_risk_info_init(phi_ridge_risk_info *value, size_t size);
PHI_API phi_status phi_ridge_risk_point_init(phi_ridge_risk_point *value, size_t size);
PHI_API phi_status phi_race_options_init(phi_race_options *value, size_t size);
PHI_API phi_status phi_race_info_init(phi_race_info *value, size_t size);
PHI_API phi_status phi_race_run_init(phi_race_run *value, size_t size);
PHI_API phi_status phi_race_point_init(phi_race_point *value, size_t size);
PHI_API phi_status phi_race_timing_init(phi_race_timing *value, size_t size);

/* Of check.h */
PHI_API phi_status phi_check_result_init(phi_check_result *value, size_t size);

/* Of transport.h */
PHI_API phi_status phi_transport_init(phi_transport *value, size_t size);

#ifdef __cplusplus
}
#endif

#endif

/* Checking a device: each operation of the library, and one fit of each kind, on seeded inputs,
 * against the CPU's portable code on one thread. `phirisk devices --check` runs them all. */
#ifndef PHIRISK_CHECK_H
#define PHIRISK_CHECK_H

#include <phirisk/phirisk.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum phi_check_outcome {
    PHI_CHECK_SAME = 0,
    PHI_CHECK_DIFFERENT = 1,
    PHI_CHECK_FAILED = 2, /**< the device gave an error, which phi_last_error() names */
    PHI_CHECK_UNUSED = 3  /**< this kind of device has no such operation */
} phi_check_outcome;

/** A check compares several arrays. The figures are for the one with the largest difference
 *  relative to its bound. */
typedef struct phi_check_result {
    size_t size;
    phi_check_outcome outcome;
    int32_t is_fit;    /**< non-zero for a whole fit, and 0 for one operation */
    double difference; /**< max |device - CPU| / max |CPU|; a NaN makes it infinite */
    double bound;      /**< what rounding, or a fit's tolerance, allows */
    const char *input; /**< that array's kind of input, such as "CSR float32"; a fixed string */
    double seconds;    /**< on the device, including any library that it first loads */
} phi_check_result;

static inline phi_check_result phi_check_result_default(void)
{
    PHI_BLANK_(phi_check_result, result);
    return result;
}
#define PHI_CHECK_RESULT_INIT phi_check_result_default()

/** The name of a check, counting from 0, or NULL past the last. Releases may differ in their
 * checks. */
PHI_API const char *phi_check_name(int64_t number);

/** Run a check on a context of one rank. A wrong result or an error of the device is reported in
 *  `result`, with the status PHI_OK. */
PHI_API phi_status phi_context_check(phi_context *context, int64_t number,
                                     phi_check_result *result);

#ifdef __cplusplus
}
#endif

#endif

/* How a job makes its calls, and keeps what they give. */
#ifndef PHI_TESTS_JOB_STEPS_H
#define PHI_TESTS_JOB_STEPS_H

#include "support/jobs.h"

#include <phirisk/theory.h>

enum { PATH_LENGTH = 2 };

/* The handles are freed when the job ends. */
typedef struct job_state {
    const job *work;
    job_result result;
    bool has_retried;
    test_stream stream;
    phi_context *context;
    phi_data *data;
    phi_accumulator *accumulator;
    phi_model *models[PATH_LENGTH];
    phi_calibration *calibration;
    phi_ridge_risk *ridge_risk;
    phi_race *race;
} job_state;

/* Record how a call ended, and say whether to make it again. */
bool job_again(job_state *state, phi_status status, const void *made);

/* Make a call, which gives `made` if anything, and return from the caller if it fails for good. */
#define STEP(state, call, made)                                                                    \
    do {                                                                                           \
        phi_status status_;                                                                        \
        do {                                                                                       \
            phi_set_message("%s", "");                                                             \
            status_ = (call);                                                                      \
        } while (job_again(state, status_, made));                                                 \
        PHI_TRY((state)->result.status);                                                           \
    } while (0)

void job_add_figures(job_state *state, const double *figures, int64_t count);

/* job_theory.c */
phi_status job_analyse(job_state *state);
phi_status job_race(job_state *state);

#endif

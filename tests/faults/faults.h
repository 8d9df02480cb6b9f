/* What the tests of faults share. */
#ifndef PHI_TESTS_FAULTS_H
#define PHI_TESTS_FAULTS_H

#include "gpu/card.h"
#include "support/allocations.h"
#include "support/jobs.h"

enum { FAULTS_TIMEOUT = 1800 };

/* The job on a few rows and to a loose tolerance, since it is run once for each fault. */
job *brief_job(const job_kind *kind, test_device device);

/* Run it with no fault, which must succeed. */
job_result run_clean(const job *work);

/* Whether to try every site in every job, not each site in some. */
bool tries_everything(void);

#endif

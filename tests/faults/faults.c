#include "faults/faults.h"

#include <stdlib.h>

job *brief_job(const job_kind *kind, test_device device)
{
    enum { ROWS = 14 };
    job *work = job_prepare(kind, (job_shard){0, ROWS, ROWS});
    work->options.tolerance = 1e-2;
    if (device == ON_EMULATOR) work->context_options.device = card_options().device;
    return work;
}

job_result run_clean(const job *work)
{
    const job_result result = job_run(work);
    cr_assert_eq(result.failure, PHI_OK, "%s: %s", work->kind->name, result.message);
    return result;
}

bool tries_everything(void)
{
    return getenv("PHIRISK_TEST_SLOW") != NULL;
}

/* A libcuda.so.1 that only counts GPUs. It starts with the status in MOCK_DRIVER_STATUS. */
#include <phirisk/phirisk.h>
#include <stdlib.h>

PHI_API int cuInit(unsigned flags);       // NOLINT(readability-identifier-naming)
PHI_API int cuDeviceGetCount(int *count); // NOLINT(readability-identifier-naming)

int cuInit(unsigned flags)
{
    const char *status = getenv("MOCK_DRIVER_STATUS");
    (void)flags;
    return status ? (int)strtol(status, NULL, 10) : 0;
}

int cuDeviceGetCount(int *count)
{
    *count = 2;
    return 0;
}

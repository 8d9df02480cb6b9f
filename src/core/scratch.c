/* Arrays in a context's scratch arena. */
#include "core/context.h"

#include <math.h>

phi_status phi_new_array(phi_context *context, int64_t rows, int64_t columns, phi_array *array)
{
    return phi_arena_array(&context->scratch, PHI_F64, rows, columns, array);
}

phi_status phi_new_zeros(phi_context *context, int64_t rows, int64_t columns, phi_array *array)
{
    PHI_TRY(phi_new_array(context, rows, columns, array));
    if (!context->backend.counting) PHI_RUN(context, fill, *array, 0);
    return PHI_OK;
}

phi_status phi_new_copy(phi_context *context, phi_array from, phi_array *array)
{
    PHI_TRY(phi_new_array(context, from.rows, from.columns, array));
    if (!context->backend.counting) PHI_RUN(context, copy, *array, from);
    return PHI_OK;
}

phi_status phi_upload(phi_context *context, phi_array to, const double *from)
{
    PHI_RUN(context, copy, to, phi_host_array(from, to.rows, to.columns));
    return PHI_OK;
}

phi_status phi_download(phi_context *context, double *to, phi_array from)
{
    PHI_RUN(context, copy, phi_host_array(to, from.rows, from.columns), from);
    return PHI_OK;
}

phi_status phi_require_memory(phi_context *context, double bytes, const char *task,
                              const char *advice)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    const int last_unit = sizeof units / sizeof *units - 1;
    const int64_t left = phi_memory_left(&context->backend);
    if (bytes <= (double)left) return PHI_OK;
    context->backend.shortfall = bytes - (double)left;
    const char *joint = advice ? "; " : "";
    if (!advice) advice = "";
    if (isinf(bytes))
        return phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
                                   "%s cannot run in the %lld bytes that are free%s%s", task,
                                   (long long)left, joint, advice);
    int unit = 0;
    double rounded = bytes / 1024;
    for (; rounded >= 1024 && unit < last_unit; unit++) rounded /= 1024;
    return phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
                               "%s needs %.0f bytes (%.1f %s), and %lld are free%s%s", task,
                               ceil(bytes), rounded, units[unit], (long long)left, joint, advice);
}

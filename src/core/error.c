#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local phi_error last;

phi_error *phi_thread_error(void)
{
    return &last;
}

const char *phi_last_error(void)
{
    return last.message;
}

phi_option phi_last_error_option(int64_t index)
{
    return index >= 0 && index < PHI_MAX_SUGGESTIONS ? last.options[index] : PHI_OPTION_NONE;
}

__attribute__((format(printf, 1, 0))) static void write_message(const char *format,
                                                                va_list arguments)
{
    char text[PHI_MESSAGE_BYTES]; /* the old message may be one of the arguments */
    (void)vsnprintf(text, sizeof text, format, arguments);
    memcpy(last.message, text, strlen(text) + 1);
}

void phi_set_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_message(format, arguments);
    va_end(arguments);
    memset(last.options, 0, sizeof last.options);
}

void phi_wrap_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_message(format, arguments);
    va_end(arguments);
}

void phi_suggest(phi_option option)
{
    int count = 0;
    for (; phi_last_error_option(count) != PHI_OPTION_NONE; count++)
        if (last.options[count] == option) return;
    if (option == PHI_OPTION_NONE || count == PHI_MAX_SUGGESTIONS) return;
    last.options[count] = option;
    if (count == 0 || last.options[count - 1] != PHI_OPTION_MEMORY_LIMIT) return;
    last.options[count - 1] = option;
    last.options[count] = PHI_OPTION_MEMORY_LIMIT;
}

/* No struct of the API is shorter than its size and one field, or anywhere near this long. */
enum { SHORTEST_STRUCT = sizeof(size_t) + 8, LONGEST_STRUCT = 4096 };

static phi_status shared_size(const void *ours, const void *theirs, const char *name, size_t *size)
{
    const size_t our_size = *(const size_t *)ours, their_size = *(const size_t *)theirs;
    if (their_size < SHORTEST_STRUCT || their_size > LONGEST_STRUCT)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "%s has size %zu: start it with its constructor or its _INIT macro", name,
                        their_size);
    if (their_size > our_size)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "%s comes from a newer header than this library, phirisk %s", name,
                        phi_version());
    *size = their_size;
    return PHI_OK;
}

static void copy_fields(void *to, const void *from, size_t size)
{
    memcpy((size_t *)to + 1, (const size_t *)from + 1, size - sizeof(size_t));
}

phi_status phi_read_struct(void *ours, const void *theirs, const char *name)
{
    if (!theirs) return PHI_OK;
    size_t size = 0;
    PHI_TRY(shared_size(ours, theirs, name, &size));
    copy_fields(ours, theirs, size);
    return PHI_OK;
}

phi_status phi_write_struct(void *theirs, const void *ours, const char *name)
{
    if (!theirs) return phi_fail(PHI_ERROR_ARGUMENT, "%s is NULL", name);
    size_t size = 0;
    PHI_TRY(shared_size(ours, theirs, name, &size));
    copy_fields(theirs, ours, size);
    return PHI_OK;
}

#include "ranks/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void world_fail(const char *format, ...)
{
    char text[4 * PHI_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "rank %d of %d: %s\n", world_rank(), world_ranks(), text);
    abort();
}

job_shard world_shard(int64_t rows, int empty_rank)
{
    const int rank = world_rank(), has_empty = empty_rank != NO_EMPTY_RANK;
    const int holders = world_ranks() - has_empty, place = rank - (has_empty && rank > empty_rank);
    const int64_t starts[MOST_RANKS] = {0, rows / 10, rows * 3 / 4};
    if (rank == empty_rank) return (job_shard){0, 0, rows};
    const int64_t end = place + 1 == holders ? rows : starts[place + 1];
    return (job_shard){starts[place], end - starts[place], rows};
}

job *world_job(const job_kind *kind, job_shard shard, phi_device device)
{
    job *work = job_prepare(kind, shard);
    work->open = world_join;
    work->context_options.device = device;
    return work;
}

job_result world_run(const job *work)
{
    const char *name = work->kind->name;
    const job_result result = job_run(work);
    job_result first = result;
    world_broadcast(&first, sizeof first, 0);
    REQUIRE(result.status == first.status && result.failure == first.failure &&
                strcmp(result.message, first.message) == 0,
            "%s gave %s (%s), but on rank 0 %s (%s)", name, phi_status_name(result.failure),
            result.message, phi_status_name(first.failure), first.message);
    REQUIRE(result.bits == first.bits, "%s: the bits are not those of rank 0", name);
    REQUIRE(!result.left_objects && !result.left_memory, "%s left something behind: %s", name,
            result.message);
    return result;
}

void world_require_as_alone(const job *work, const job_result *result, int64_t rows)
{
    const char *name = work->kind->name;
    REQUIRE(result->failure == PHI_OK, "%s: %s", name, result->message);
    if (world_rank() > 0) return;
    const job_result alone = job_run(job_prepare(work->kind, (job_shard){0, rows, rows}));
    const char *difference = job_difference(work, result, &alone);
    REQUIRE(!difference, "%s: %s is not as in one process (objectives %.17g and %.17g) %s", name,
            difference, result->reports[0].objective, alone.reports[0].objective, alone.message);
}

void world_require_message(phi_status got, const char *message, phi_status expected, int culprit,
                           const char *words)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d", culprit);
    const bool named = culprit == EVERY_RANK ? strncmp(message, "rank ", 5) != 0
                                             : strncmp(message, name, strlen(name)) == 0;
    REQUIRE(got == expected && named && strstr(message, words),
            "expected %s from %s with \"%s\", and got %s: %s", phi_status_name(expected), name,
            words, phi_status_name(got), message);
}

void world_require_failure(const job *work, phi_status expected, int culprit, const char *words)
{
    const job_result result = world_run(work);
    world_require_message(result.status, result.message, expected, culprit, words);
}

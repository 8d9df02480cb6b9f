/* Checks that every rank of a world runs together. The ranks are threads in this suite, and MPI
 * processes in tests/mpi. */
#ifndef PHI_TESTS_WORLD_H
#define PHI_TESTS_WORLD_H

#include "support/jobs.h"

/* ---- What each kind of world provides */

int world_rank(void);
int world_ranks(void);
phi_status world_join(const phi_context_options *options, phi_context **context);
void world_broadcast(void *bytes, int64_t count, int root);

/* ---- What checks are written with */

/* A failure ends the process, so that no rank is left waiting. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))
__attribute__((noreturn, format(printf, 1, 2))) void world_fail(const char *format, ...);

enum { WORLD_ROWS = 48, MOST_RANKS = 3 };

/* The first rank's rows are few and of one class; with an empty rank, the others share the rows. */
enum { NO_EMPTY_RANK = -1 };
job_shard world_shard(int64_t rows, int empty_rank);

/* The job on this rank's shard, in a context over all ranks. */
job *world_job(const job_kind *kind, job_shard shard, phi_device device);

/* Run it, and require of every rank the same status, message and bits. */
job_result world_run(const job *work);

/* Require that a result is that of one process on all the rows. */
void world_require_as_alone(const job *work, const job_result *result, int64_t rows);

/* Require a failure whose message starts with the culprit's name, and holds these words. */
enum { EVERY_RANK = -1 };
void world_require_failure(const job *work, phi_status expected, int culprit, const char *words);
void world_require_message(phi_status got, const char *message, phi_status expected, int culprit,
                           const char *words);

/* ---- The checks */

typedef void world_check(phi_device device);

/* same_results.c */
world_check check_uneven_shards, check_empty_ranks, check_uneven_memory, check_many_rows,
    check_stopping_early, check_bytes, check_places;
/* failures.c */
world_check check_bad_data, check_bad_calls, check_refusals, check_cancellation, check_allocations;

#endif

/* All communication between ranks. With a single rank these functions do nothing, so callers need
 * not test for that.
 *
 * Each collective operation begins with a reduction of the ranks' statuses. A rank that fails just
 * returns; its public call ends with phi_agree_on_end, which pairs with the reduction that starts
 * the others' next operation, and all return the same error. Callers must keep two rules:
 *
 *     - Every rank makes the same operations in the same order. A decision that depends on a
 *       rank's own rounding must be broadcast before it is acted on.
 *     - An error from an operation is returned, never handled.
 *
 * If the ranks make different operations, all get an error. */
#ifndef PHI_CORE_GROUP_H
#define PHI_CORE_GROUP_H

#include "core/array.h"

#include <phirisk/transport.h>

typedef struct phi_group {
    phi_transport transport; /* unused if there is one rank */
    int32_t rank, ranks;
    phi_status failure; /* an error of this call that every rank already knows, or PHI_OK */
    int64_t bytes_exchanged;
} phi_group;

/* The worst status of any rank. An error's message then names the rank, unless all gave the same.
 * The second form is the last exchange of a public call. */
phi_status phi_agree(phi_context *context, phi_status status);
phi_status phi_agree_on_end(phi_context *context, phi_status status);

/* FNV-1a of some bytes, continued from `hash`. */
#define PHI_HASH_START UINT64_C(0xcbf29ce484222325)
static inline uint64_t phi_hash(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the bytes of doubles
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Fail if `hash` differs from rank 0's. `what` names the hashed arguments in the message. */
phi_status phi_require_same(phi_context *context, uint64_t hash, const char *what);

/* Reduce over the ranks, in place. */
phi_status phi_reduce_host(phi_context *context, double *values, int64_t count,
                           phi_reduction reduction);
phi_status phi_sum_ranks(phi_context *context, phi_array array);

/* Where this rank's `count` items start among those of all ranks, and how many there are. */
phi_status phi_count_ranks(phi_context *context, int64_t count, int64_t *first, int64_t *total);

/* Broadcast from rank 0. */
phi_status phi_share_host(phi_context *context, void *bytes, int64_t count);
phi_status phi_share(phi_context *context, phi_array array);

#endif

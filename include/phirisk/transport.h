/* The collective operations that let several processes fit together. Implement them to use another
 * transport than MPI; distributed.h does it for MPI. */
#ifndef PHIRISK_TRANSPORT_H
#define PHIRISK_TRANSPORT_H

#include <phirisk/phirisk.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum phi_reduction { PHI_REDUCE_SUM = 0, PHI_REDUCE_MAX = 1 } phi_reduction;

/** Collective operations on host memory. Each returns 0 on success. */
typedef struct phi_transport {
    size_t size;
    int32_t rank, ranks;
    int32_t local_rank, local_ranks; /**< among the ranks on this machine */
    int64_t local_cores;             /**< that those ranks share; 0 if not known */
    void *state;
    /** In place. Every rank must receive the same bits. */
    int (*reduce)(void *state, double *values, int64_t count, phi_reduction reduction);
    int (*broadcast)(void *state, void *bytes, int64_t count, int32_t root);
    /** Called when the context is freed; or NULL. */
    void (*close)(void *state);
} phi_transport;

static inline phi_transport phi_transport_default(void)
{
    PHI_BLANK_(phi_transport, transport);
    return transport;
}
#define PHI_TRANSPORT_INIT phi_transport_default()

/** Called by every rank, as distributed.h describes. After an error nothing is closed. */
PHI_API phi_status phi_context_create_joined(const phi_context_options *options,
                                             const phi_transport *transport, phi_context **context);

#ifdef __cplusplus
}
#endif

#endif

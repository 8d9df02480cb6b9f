/* A GPU holds memory that only saves time: copies of host rows, and ample scratch space. A call
 * that the memory limit refuses is made again with less of it, until it needs no more than the CPU:
 *
 *     do status = a whole call, from phi_enter to phi_leave;
 *     while (phi_retries(context, status));
 */
#ifndef PHI_CORE_RETRY_H
#define PHI_CORE_RETRY_H

#include "core/context.h"

/* Whether to make the call again, now that memory has been given up. */
bool phi_retries(phi_context *context, phi_status status);

/* The same for a call that every rank makes. *status changes if the ranks cannot agree. */
bool phi_retries_together(phi_context *context, phi_status *status);

#endif

/* On a GPU some memory only saves time: cached copies of host rows, and large scratch space. When
 * the memory limit refuses a call, some of that is freed and the call is repeated:
 *
 *     do status = a whole call, from phi_enter to phi_leave;
 *     while (phi_retries(context, status));
 */
#ifndef PHI_CORE_RETRY_H
#define PHI_CORE_RETRY_H

#include "core/context.h"

/* Free memory if that may help, and return whether to repeat the call. */
bool phi_retries(phi_context *context, phi_status status);

/* The same for a call that every rank makes. *status changes if the ranks cannot agree. */
bool phi_retries_together(phi_context *context, phi_status *status);

#endif

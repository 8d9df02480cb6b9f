/* The CPU backend's portable code, as a reference for the wider instruction sets. */
#ifndef PHI_HOST_BASELINE_H
#define PHI_HOST_BASELINE_H

#include "core/backend.h"

/* For a CPU backend that has just been opened. */
void phi_host_use_baseline(phi_backend *backend);

#endif

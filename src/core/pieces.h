/* Makes long operations cancellable, on any backend: dense algebra and products with rows are split
 * into pieces, with a phi_pause before each. Backends split their own kernel and Gram
 * operations. */
#ifndef PHI_CORE_PIECES_H
#define PHI_CORE_PIECES_H

#include "core/backend.h"

typedef struct phi_piecewise_ops {
    phi_backend_ops table; /* first, so that a backend's `ops` leads back here */
    const phi_backend_ops *whole;
} phi_piecewise_ops;

/* Between these two calls, the backend's table is the one in `ops`. */
void phi_begin_pieces(phi_backend *backend, phi_piecewise_ops *ops);
void phi_end_pieces(phi_backend *backend);

#endif

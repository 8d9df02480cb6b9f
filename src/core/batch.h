/* A batch of rows with their targets and weights, and its transfer to the backend's memory. */
#ifndef PHI_CORE_BATCH_H
#define PHI_CORE_BATCH_H

#include "core/arena.h"

typedef struct phi_batch {
    phi_matrix x;
    int64_t cells;     /* stored in x */
    const void *index; /* see phi_rows */
    phi_array targets; /* once loaded: float64 and column-major */
    phi_array weights; /* likewise, one column; no array means ones */
} phi_batch;

/* The backend memory behind the parts of a batch that could not be used in place. */
typedef struct phi_batch_store {
    phi_reusable values, row_starts, column_indices, index, targets, weights;
} phi_batch_store;

enum { PHI_NO_SLOT = -1 };

/* Check a caller's views, of which y and the weights are optional. No cell is read. */
phi_status phi_batch_view(phi_backend *backend, const phi_matrix *x, const phi_matrix *y,
                          const phi_matrix *weights, phi_batch *batch);

/* The backend memory that loading a batch takes, at most. */
double phi_batch_bytes(const phi_backend *backend, const phi_batch *batch);

/* The next block to send to the backend: as many rows from `first` on as fit a transfer buffer, and
 * at least one. If x is already in the backend's memory, the whole batch. */
phi_batch phi_batch_block(const phi_backend *backend, const phi_batch *batch, int64_t first);

/* Make a batch usable by the backend, copying it if need be. Slots 0 and 1 are double buffers: a
 * copy into one overlaps the work on the other. PHI_NO_SLOT makes a plain copy. */
phi_status phi_batch_load(phi_backend *backend, phi_batch_store *store, int slot,
                          const phi_batch *source, phi_batch *loaded);

/* Build the backend's index of a loaded CSR batch, if it uses one. x must have been checked. */
phi_status phi_batch_index(phi_backend *backend, phi_batch_store *store, phi_batch *loaded);

void phi_batch_store_free(phi_backend *backend, phi_batch_store *store);

/* Refuse a matrix in the backend's memory that has a bad cell, naming it. `first_row` is the number
 * of its row 0. */
phi_status phi_check_cells(phi_backend *backend, const phi_matrix *x, const char *name,
                           int64_t first_row, bool refuse_negative);

#endif

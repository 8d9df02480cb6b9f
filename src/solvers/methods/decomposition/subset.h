/* Some of the training points, named by positions that stay in the backend's memory. */
#ifndef PHI_SOLVERS_MACHINE_SUBSET_H
#define PHI_SOLVERS_MACHINE_SUBSET_H

#include "solvers/operators/kernel/training.h"

typedef struct phi_subset {
    phi_points points;       /* with no places or numbers on the host */
    int64_t *list, *columns; /* room for those in the backend's memory */
} phi_subset;

enum { PHI_SUBSET_VECTORS = 2 };

/* `room` has PHI_SUBSET_VECTORS columns of 8-byte cells, as long as the subset can grow. */
phi_subset phi_subset_in(phi_array room);

/* The positions ascend, and must last as long as the subset is used. */
phi_status phi_subset_pick(const phi_training *training, const int64_t *positions, int64_t count,
                           phi_subset *subset);

/* The price of a tile among so many training points; and of adding the product of `moved` points'
 * coefficients to the scores of `scored`. */
phi_price phi_tile_price(const phi_training *training, int64_t count);
phi_price phi_product_price(const phi_training *training, int64_t scored, int64_t moved,
                            phi_type arithmetic);

#endif

/* Passes over rows with many vectors at once: `scores`, `adjoint` and `risk` as matrix products. */
#ifndef PHI_HOST_PANELS_H
#define PHI_HOST_PANELS_H

#include "host/host.h"

/* With fewer vectors, packing costs more than the matrix product saves. */
enum { PHI_MIN_PANEL_COLUMNS = 4 };

/* Any of the three. With a function, the factors are the weighted slopes of its losses. */
typedef struct phi_block_pass {
    const phi_rows *rows;
    phi_type arithmetic;
    int64_t columns;
    phi_array coefficients, scores; /* each optional */
    const phi_row_function *function;
    phi_array factors;  /* without a function; optional */
    phi_array gradient; /* (d + 1) x k, added to; optional */
    phi_array totals;   /* with a function: the loss and the weight, 2 x k, added to */
} phi_block_pass;

/* Whether this is the quicker way, and fits scratch space. The softmax has no other way. */
bool phi_suits_block_pass(const phi_backend *backend, const phi_block_pass *pass);
phi_status phi_run_block_pass(phi_backend *backend, const phi_block_pass *pass);
/* The least scratch space that such a pass with a function takes. */
double phi_block_pass_bytes(phi_shape x, int64_t columns);

/* ---- Between the files */

/* Dense rows (panels.c), and CSR rows (sparse_panels.c). */
int64_t phi_panel_bytes(phi_shape x, int64_t columns);
phi_status phi_pass_by_panels(phi_backend *backend, const phi_block_pass *pass);
int64_t phi_sparse_panel_bytes(phi_shape x, int64_t columns);
phi_status phi_pass_by_groups(phi_backend *backend, const phi_block_pass *pass);

/* What phi_weigh_scores adds to, for each column: the sums of `block_map`, then the weights. */
enum { PHI_LOSS_SUMS = PHI_BLOCK_SUMS + 1 };

/* Keep the scores of `count` of the pass's rows from `first`, if they are wanted, and replace them
 * by the weighted duals. Returns the largest weight. */
double phi_weigh_scores(const phi_simd *f64, const phi_block_pass *pass, int64_t first,
                        phi_array scores, double *sums);
/* Add such sums to the totals, and to the gradient of the intercepts if `intercepts`. */
void phi_add_loss_sums(const phi_block_pass *pass, const double *sums, bool intercepts);

#endif

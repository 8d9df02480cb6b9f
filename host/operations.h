/* The CPU backend's operations, as backend.h describes them, file by file. */
#ifndef PHI_HOST_OPERATIONS_H
#define PHI_HOST_OPERATIONS_H

#include "core/backend.h"

extern const phi_backend_ops phi_host_operations; /* operations.c */

#define PHI_HOST_OPERATION(name) __typeof__(*((phi_backend_ops *)NULL)->name) phi_host_##name

PHI_HOST_OPERATION(price); /* price.c */
PHI_HOST_OPERATION(copy);  /* elementwise.c */
PHI_HOST_OPERATION(fill);
PHI_HOST_OPERATION(combine);
PHI_HOST_OPERATION(map);
PHI_HOST_OPERATION(dots);
PHI_HOST_OPERATION(fill_upper);
PHI_HOST_OPERATION(find_fault); /* scan.c */
PHI_HOST_OPERATION(moments);
PHI_HOST_OPERATION(gather);
PHI_HOST_OPERATION(touch);
PHI_HOST_OPERATION(risk); /* passes.c */
PHI_HOST_OPERATION(risk_means);
PHI_HOST_OPERATION(scores);
PHI_HOST_OPERATION(adjoint);
PHI_HOST_OPERATION(gram);      /* gram.c */
PHI_HOST_OPERATION(block_map); /* cached_scores.c */
PHI_HOST_OPERATION(block_probe);
PHI_HOST_OPERATION(block_dual_sums);
PHI_HOST_OPERATION(softmax_dual_sums);
PHI_HOST_OPERATION(select); /* row_lists.c */
PHI_HOST_OPERATION(take);
PHI_HOST_OPERATION(scatter);
PHI_HOST_OPERATION(link);        /* link.c */
PHI_HOST_OPERATION(kernel_tile); /* kernel_matrix.c */
PHI_HOST_OPERATION(kernel_diagonal);
PHI_HOST_OPERATION(kernel_product);
PHI_HOST_OPERATION(kernel_normal);
PHI_HOST_OPERATION(dual_survey); /* working_set.c */
PHI_HOST_OPERATION(working_set);
PHI_HOST_OPERATION(pair_steps); /* pair_steps.c */
PHI_HOST_OPERATION(gemm);       /* level3.c */
PHI_HOST_OPERATION(syrk);
PHI_HOST_OPERATION(symm);
PHI_HOST_OPERATION(solve_triangular);
PHI_HOST_OPERATION(cholesky); /* lapack.c */
PHI_HOST_OPERATION(qr);
PHI_HOST_OPERATION(eigen);
PHI_HOST_OPERATION(svd);
PHI_HOST_OPERATION(cholesky_each); /* batched.c */
PHI_HOST_OPERATION(solve_each);
PHI_HOST_OPERATION(dual_sweeps); /* coordinate_descent.c */

#endif

/* One fit of each kind, large enough to be shared among threads. Nothing here asserts, so that a
 * forked child or another thread may call it. */
#ifndef PHI_TESTS_PROCESS_FITS_H
#define PHI_TESTS_PROCESS_FITS_H

#include "support/fixtures.h"

enum {
    RIDGE,
    RIDGE_BY_EIGENVECTORS,
    RIDGE_BY_QR_AND_SVD,
    LOGISTIC,
    HINGE,
    KERNEL_RIDGE,
    KERNEL_RIDGE_BY_EIGENVECTORS,
    KERNEL_SVM,
    NYSTROM,
    FIT_KINDS
};
enum { SCORED_ROWS = 16 };

typedef struct outcome {
    phi_status status;
    double scores[SCORED_ROWS];
} outcome;

/* Call it once, before any fit. */
void draw_rows(void);

/* On the CPU; NULL if it is refused. */
phi_context *context_of(int64_t threads);

outcome fit_in(phi_context *context, int kind);
outcome fit_on_threads(int64_t threads, int kind);

/* Whether both succeeded, with the same bits. */
bool same_outcome(const outcome *a, const outcome *b);

#endif

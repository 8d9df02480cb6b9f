/* Small seeded problems, and one fit of each kind. */
#ifndef PHI_TESTS_CORE_SAMPLES_H
#define PHI_TESTS_CORE_SAMPLES_H

#include "support/fixtures.h"

typedef struct sample {
    phi_matrix x; /* row-major float64; a third of the cells are 0, and all are exact in float32 */
    double *cells;
    double *labels;  /* noisy: -1 and +1 for two classes, else from 0 */
    double *weights; /* every seventh is 0 */
} sample;

sample make_sample(int64_t rows, int64_t columns, int classes);

enum { FIT_KINDS = 8 };
phi_fit_options fit_of_kind(int kind);

void assert_all_near(const double *got, const double *wanted, int64_t count, double bound);

#endif

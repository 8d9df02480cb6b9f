/* Contexts on the ledger, and what it has written when they close. */
#ifndef PHI_TESTS_LEDGER_BOOK_H
#define PHI_TESTS_LEDGER_BOOK_H

#include "support/fixtures.h"

#include <jansson.h>

enum { LEDGER_TIMEOUT = 120 };

/* `card` is "h100" or "rtx4090". Skips the test where the ledger is not built. */
phi_context *ledger_context(const char *card, int64_t memory_limit);
/* Free that context, and give its report, which lasts until the test ends. */
const json_t *ledger_finish(phi_context *context);

/* The report of one fit to PHI_OK, with the data's first upload. `y` is row-major. */
const json_t *ledger_of_fit(const char *card, const phi_matrix *x, const double *y, int64_t targets,
                            const phi_fit_options *options);

/* A figure of one operation, 0 if it was never called; or, for NULL, of all. */
double ledger_figure(const json_t *report, const char *operation, const char *key);

#endif

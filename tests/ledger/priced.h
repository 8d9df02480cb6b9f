/* Holding a price to what is counted when the same work really runs, in an emulator's context. */
#ifndef PHI_TESTS_LEDGER_PRICED_H
#define PHI_TESTS_LEDGER_PRICED_H

#include "core/context.h"
#include "support/fixtures.h"

/* Run the work on seeded arrays, and assert that its flops of each type, launches, waits and bytes
 * copied are those of its price, and that its memory is within it. Gives the price. */
phi_price assert_priced(phi_context *context, phi_work work);

/* What the emulator counts in `calls`, whose second run is the one counted: the first may allocate.
 */
typedef void counted_calls(phi_context *context, void *state);
phi_price count_on_emulator(phi_context *context, counted_calls *calls, void *state);
void assert_same_counts(phi_price price, phi_price counted, phi_work work);

#endif

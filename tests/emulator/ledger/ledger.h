/* The ledger: a backend that shows what a fit would ask of a real card. It presents the card's
 * traits, does each operation's arithmetic on the CPU, and adds up a dry run of the CUDA backend's
 * own code for the same call. */
#ifndef PHIRISK_LEDGER_H
#define PHIRISK_LEDGER_H

#include "kernels/operations.h"

enum { LEDGER_ENTRIES = sizeof(phi_backend_ops) / sizeof(void (*)(void)) };

/* The sum of the calls of one operation. */
typedef struct ledger_entry {
    const char *name; /* NULL until it is called */
    int64_t calls, peak_bytes;
    phi_price price;
    double host_seconds; /* spent before its calls, since the operation before each */
} ledger_entry;

/* The backend's state. The CUDA backend's code sees its first member. */
typedef struct ledger {
    gpu_state gpu;
    ledger_entry entries[LEDGER_ENTRIES];
    phi_price between; /* what dry runs count outside any operation */
    ledger_entry *current;
    double upload_seconds; /* of the copies before the first moments, which bring the rows */
    bool has_rows;
    double clock; /* when the host last got control back */
} ledger;

static inline ledger *ledger_of(const phi_backend *backend)
{
    return backend->state;
}

extern const phi_backend_ops ledger_operations; /* operations.c */

/* ---- module.c */

void ledger_close(phi_backend *backend);

/* ---- report.c */

/* Write the totals to the file that PHIRISK_LEDGER_FILE names, if it names one. */
void ledger_report(const phi_backend *backend);

#endif

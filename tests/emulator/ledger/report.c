/* The ledger's totals, as JSON. */
#include "ledger.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static json_t *figures_of(const ledger_entry *entry)
{
    const phi_price *price = &entry->price;
    return json_pack("{sI sf sf sf sf sI sI sI sf sf}", "calls", (json_int_t)entry->calls,
                     "f32_flops", price->f32_flops, "f64_flops", price->f64_flops, "bytes_read",
                     price->bytes_read, "bytes_copied", price->bytes_copied, "launches",
                     (json_int_t)price->launches, "waits", (json_int_t)price->waits, "peak_bytes",
                     (json_int_t)entry->peak_bytes, "host_seconds", entry->host_seconds,
                     "device_seconds", price->seconds);
}

void ledger_report(const phi_backend *backend)
{
    const char *path = getenv("PHIRISK_LEDGER_FILE");
    if (!path || !*path) return;
    ledger_entry total = {.peak_bytes = backend->memory_peak};
    json_t *operations = json_object();
    for (int i = 0; i < LEDGER_ENTRIES; i++) {
        const ledger_entry *entry = &ledger_of(backend)->entries[i];
        if (!entry->name) continue;
        json_object_set_new(operations, entry->name, figures_of(entry));
        total.calls += entry->calls;
        total.price = phi_price_plus(total.price, 1, entry->price);
        total.host_seconds += entry->host_seconds;
    }
    json_t *report = figures_of(&total);
    json_object_set_new(report, "card", json_string(backend->traits.name));
    json_object_set_new(report, "upload_seconds", json_real(ledger_of(backend)->upload_seconds));
    json_object_set_new(report, "operations", operations);
    /* Closing a context returns no status. */
    if (json_dump_file(report, path, JSON_INDENT(1)) != 0)
        (void)fprintf(stderr, "ledger: cannot write %s\n", path);
    json_decref(report);
}

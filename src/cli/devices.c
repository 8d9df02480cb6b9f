/* phirisk devices: the CPU, and each GPU that can be used. */
#include "commands.h"
#include "common.h"
#include "device_check.h"
#include "ranks.h"
#include "table.h"
#include "text.h"

#include <math.h>

enum { BANDWIDTH_BYTES = 512 << 20 }; /* far more than any cache */

typedef struct device {
    const char *id, *name;
    const char *problem; /* why it cannot be used; or NULL */
    int64_t threads, memory;
    double bandwidth;
} device;

typedef struct inventory {
    device *devices; /* the CPU first */
    int count;
    const char *automatic; /* the id that --device auto takes */
    const char *reason;    /* why that is the CPU; or "" */
} inventory;

static cli_status measure(phi_context *context, device *found)
{
    const int64_t bytes = found->memory / 2 < BANDWIDTH_BYTES ? found->memory / 2 : BANDWIDTH_BYTES;
    return cli_check(phi_context_bandwidth(context, bytes, &found->bandwidth));
}

/* @param gpu  Its number, or -1 for the CPU. */
static cli_status examine(int gpu, bool timed, device *found)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = gpu < 0 ? PHI_DEVICE_CPU : PHI_DEVICE_CUDA;
    options.device_number = gpu < 0 ? 0 : gpu;
    *found = (device){.id = gpu < 0 ? "cpu" : cli_format("cuda:%d", gpu), .bandwidth = NAN};
    phi_context *context;
    const phi_status created = phi_context_create(&options, &context);
    if (created != PHI_OK) {
        found->problem = cli_format("%s", phi_last_error());
        return gpu < 0 ? cli_check(created) : CLI_DONE;
    }
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(context, &info);
    found->name = cli_format("%s", info.name);
    found->threads = gpu < 0 ? info.threads : 0;
    found->memory = info.memory_limit;
    const cli_status status = timed ? measure(context, found) : CLI_DONE;
    phi_context_free(context);
    return status;
}

static cli_status take_inventory(bool timed, inventory *all)
{
    phi_context *context;
    CLI_TRY(cli_check(phi_context_create(NULL, &context)));
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(context, &info);
    cli_warn_of_unused_gpu(context);
    all->automatic = cli_device_id(&info);
    all->reason = cli_format("%s", info.reason);
    all->count = 1 + info.gpu_count;
    phi_context_free(context);
    all->devices = cli_allocate(all->count, sizeof *all->devices);
    for (int i = 0; i < all->count; i++) CLI_TRY(examine(i - 1, timed, &all->devices[i]));
    return CLI_DONE;
}

static void print_json(const inventory *all)
{
    json_t *document = cli_json_document();
    cli_json_set_text(document, "auto", all->automatic);
    if (*all->reason) cli_json_set_text(document, "reason", all->reason);
    json_t *list = cli_json_add_list(document, "devices");
    for (const device *one = all->devices; one < all->devices + all->count; one++) {
        json_t *entry = cli_json_append_object(list);
        cli_json_set_text(entry, "device", one->id);
        if (one->problem) {
            cli_json_set_text(entry, "problem", one->problem);
            continue;
        }
        cli_json_set_text(entry, "name", one->name);
        if (one->threads) cli_json_set_integer(entry, "threads", one->threads);
        cli_json_set_integer(entry, "free_bytes", one->memory);
        if (!isnan(one->bandwidth)) cli_json_set_number(entry, "bytes_per_second", one->bandwidth);
    }
    cli_json_print(document);
}

static void print_text(const inventory *all, bool timed)
{
    cli_table table = {.alignment = timed ? "llrr" : "llr"};
    cli_table_text(&table, "device");
    cli_table_text(&table, "name");
    cli_table_text(&table, "free memory");
    if (timed) cli_table_text(&table, "reads");
    for (const device *one = all->devices; one < all->devices + all->count; one++) {
        if (one->problem) continue;
        cli_table_text(&table, one->id);
        cli_table_cell(&table, "%s%s", one->name,
                       one->threads ? cli_format(", %s", cli_counted(one->threads, "thread")) : "");
        cli_table_text(&table, cli_bytes_text((double)one->memory));
        if (timed) cli_table_cell(&table, "%.1f GB/s", 1e-9 * one->bandwidth);
    }
    cli_table_print(&table);
    cli_blank_line();
    for (const device *one = all->devices; one < all->devices + all->count; one++)
        if (one->problem) cli_line("%s cannot be used: %s", one->id, one->problem);
    cli_line("--device auto takes %s%s%s", all->automatic, *all->reason ? ": " : "", all->reason);
}

static cli_status run(cli_arguments *arguments)
{
    const bool timed = cli_has(arguments, "bandwidth");
    const bool checking = cli_has(arguments, "check");
    cli_exclude(arguments, "check", "bandwidth");
    for (const cli_flag *flag = cli_device_flags; flag->name; flag++)
        cli_only_if(arguments, flag->name, checking, "without --check");
    CLI_TRY(arguments->status);
    if (checking) return cli_check_device(arguments);
    inventory all;
    CLI_TRY(take_inventory(timed, &all));
    if (cli_has(arguments, "json")) {
        print_json(&all);
    } else {
        print_text(&all, timed);
    }
    return CLI_DONE;
}

static const cli_flag flags[] = {
    {"bandwidth", NULL, "measure how fast each device reads its memory, which no pass can exceed"},
    {"check", NULL, "run every operation and a fit of each kind on one device, against the CPU"},
    {0}};

const cli_command cli_devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "list the CPU and the GPUs",
    .description = "List the CPU and the GPUs, and say which --device auto takes, and why.",
    .groups =
        (const cli_flag_group[]){
            {"Flags", flags}, {NULL, cli_json_flags}, {"With --check", cli_device_flags}, {0}},
    .examples = (const char *const[]){"phirisk devices", "phirisk devices --bandwidth --json",
                                      "phirisk devices --check --device cuda:1", NULL},
    .run = run,
};

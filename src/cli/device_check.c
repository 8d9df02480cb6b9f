#include "device_check.h"

#include "common.h"
#include "ranks.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <phirisk/check.h>
#include <sys/utsname.h>

typedef struct finding {
    const char *name;
    phi_check_result result;
    const char *error; /* the device's; or NULL */
} finding;

typedef struct findings {
    phi_context_info device;
    finding *checks;
    int64_t count, failures;
    double seconds;
} findings;

static const char *const outcome_names[] = {[PHI_CHECK_SAME] = "same",
                                            [PHI_CHECK_DIFFERENT] = "different",
                                            [PHI_CHECK_FAILED] = "failed",
                                            [PHI_CHECK_UNUSED] = "unused"};

static bool is_bad(const finding *one)
{
    return one->result.outcome == PHI_CHECK_DIFFERENT || one->result.outcome == PHI_CHECK_FAILED;
}

static cli_status run_checks(phi_context *context, findings *all)
{
    const double start = cli_seconds();
    while (phi_check_name(all->count)) all->count++;
    all->checks = cli_allocate(all->count, sizeof *all->checks);
    for (int64_t i = 0; i < all->count; i++) {
        finding *one = &all->checks[i];
        *one = (finding){.name = phi_check_name(i), .result = PHI_CHECK_RESULT_INIT};
        if (phi_context_check(context, i, &one->result) != PHI_OK)
            return cli_fail(CLI_FAILED, "the CPU's run of %s: %s", one->name, phi_last_error());
        if (one->result.outcome == PHI_CHECK_FAILED)
            one->error = cli_format("%s", phi_last_error());
        all->failures += is_bad(one);
    }
    all->seconds = cli_seconds() - start;
    return CLI_DONE;
}

static const char *system_text(void)
{
    struct utsname names = {0};
    uname(&names);
    return cli_format("%s %s %s", names.sysname, names.release, names.machine);
}

static void print_json(const findings *all)
{
    json_t *document = cli_json_document();
    cli_json_set_text(document, "version", phi_version());
    cli_json_set_text(document, "system", system_text());
    cli_json_set_device(document, &all->device);
    cli_json_set_integer(document, "failures", all->failures);
    cli_json_set_number(document, "seconds", all->seconds);
    json_t *list = cli_json_add_list(document, "checks");
    for (const finding *one = all->checks; one < all->checks + all->count; one++) {
        json_t *entry = cli_json_append_object(list);
        cli_json_set_text(entry, "name", one->name);
        cli_json_set_text(entry, "kind", one->result.is_fit ? "fit" : "operation");
        cli_json_set_text(entry, "outcome", outcome_names[one->result.outcome]);
        cli_json_set_number(entry, "difference", one->result.difference);
        cli_json_set_number(entry, "bound", one->result.bound);
        cli_json_set_text(entry, "input", one->result.input);
        cli_json_set_number(entry, "seconds", one->result.seconds);
        if (one->error) cli_json_set_text(entry, "problem", one->error);
    }
    cli_json_print(document);
}

static const char *short_figure(double value)
{
    return isnan(value) ? "-" : value == 0 ? "0" : cli_format("%.1e", value);
}

static void print_text(const findings *all)
{
    cli_field("version", "phirisk %s on %s", phi_version(), system_text());
    cli_print_device(&all->device);
    cli_blank_line();
    static const char *const headings[] = {"check", "outcome", "difference",
                                           "bound", "ms",      "worst on"};
    cli_table table = {.alignment = "llrrrl"};
    for (int i = 0; i < CLI_COUNT(headings); i++) cli_table_text(&table, headings[i]);
    for (const finding *one = all->checks; one < all->checks + all->count; one++) {
        cli_table_cell(&table, "%s%s", one->result.is_fit ? "fit: " : "", one->name);
        cli_table_cell(&table, "%s%s", outcome_names[one->result.outcome], is_bad(one) ? " !" : "");
        cli_table_text(&table, short_figure(one->result.difference));
        cli_table_text(&table, short_figure(one->result.bound));
        cli_table_cell(&table, "%.0f", 1e3 * one->result.seconds);
        cli_table_text(&table, one->error ? one->error : one->result.input);
    }
    cli_table_print(&table);
    cli_blank_line();
    cli_line("%s against the CPU in %s: %lld went wrong", cli_counted(all->count, "check"),
             cli_duration_text(all->seconds), (long long)all->failures);
}

static cli_status check_and_print(phi_context *context, bool as_json)
{
    findings all = {.device = PHI_CONTEXT_INFO_INIT};
    phi_context_describe(context, &all.device);
    CLI_TRY(run_checks(context, &all));
    (as_json ? print_json : print_text)(&all);
    if (all.failures == 0) return CLI_DONE;
    return cli_fail(CLI_FAILED, "%s went wrong in %s; please report it, with this output",
                    cli_device_id(&all.device), cli_counted(all.failures, "check"));
}

cli_status cli_check_device(cli_arguments *arguments)
{
    const phi_context_options options = cli_context_options(arguments);
    CLI_TRY(arguments->status);
    phi_context *context = NULL;
    CLI_TRY(cli_create_context(&options, &context));
    const cli_status status = check_and_print(context, cli_has(arguments, "json"));
    phi_context_free(context);
    return status;
}

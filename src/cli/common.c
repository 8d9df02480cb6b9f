#include "common.h"

#include "ranks.h"
#include "table.h"
#include "text.h"

#include <stdlib.h>

enum { MOST_THREADS = 4096, MOST_DEVICE_DIGITS = 4 };

const cli_flag cli_json_flags[] = {{"json", NULL, "print the results as JSON"}, {0}};

const cli_flag cli_quiet_flags[] = {{"quiet", NULL, "no progress or remarks on standard error"},
                                    {0}};

const cli_flag cli_device_flags[] = {
    {"device", "DEVICE", "auto (a GPU if one is usable, else the CPU), cpu, cuda or cuda:N"},
    {"threads", "N", "CPU threads; by default all"},
    {"memory", "SIZE", "the memory budget, such as 512M or 4G; by default what is free"},
    {0}};

void cli_remark(const cli_arguments *arguments, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (cli_is_root() && !cli_has(arguments, "quiet")) cli_note("%s", cli_vformat(format, values));
    va_end(values);
}

static bool read_gpu_number(const char *text, int32_t *number)
{
    static const char prefix[] = "cuda:";
    if (strncmp(text, prefix, strlen(prefix)) != 0) return false;
    text += strlen(prefix);
    const size_t digits = strspn(text, "0123456789");
    *number = (int32_t)strtol(text, NULL, 10);
    return digits > 0 && digits <= MOST_DEVICE_DIGITS && !text[digits];
}

phi_context_options cli_context_options(cli_arguments *arguments)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    const char *device = cli_has(arguments, "device") ? cli_value(arguments, "device") : "auto";
    if (strcmp(device, "cpu") == 0) {
        options.device = PHI_DEVICE_CPU;
    } else if (strcmp(device, "cuda") == 0 || read_gpu_number(device, &options.device_number)) {
        options.device = PHI_DEVICE_CUDA;
    } else if (strcmp(device, "auto") != 0) {
        cli_refuse(arguments, "--device takes auto, cpu, cuda or cuda:N, not '%s'", device);
    }
    options.threads = cli_integer(arguments, "threads", 1, MOST_THREADS, 0);
    options.memory_limit = cli_bytes(arguments, "memory", 0);
    return options;
}

const char *cli_device_id(const phi_context_info *device)
{
    return device->device == PHI_DEVICE_CUDA ? cli_format("cuda:%d", device->device_number) : "cpu";
}

const char *cli_device_text(const phi_context_info *device)
{
    if (device->device == PHI_DEVICE_CUDA)
        return cli_format("cuda:%d (%s)", device->device_number, device->name);
    return cli_format("cpu (%s, %s)", device->name, cli_counted(device->threads, "thread"));
}

void cli_print_device(const phi_context_info *device)
{
    cli_field("device", "%s%s", cli_device_text(device),
              device->ranks > 1 ? cli_format(", the first of %d ranks", device->ranks) : "");
    if (*device->reason) cli_field("", "not a GPU: %s", device->reason);
}

void cli_json_set_device(json_t *object, const phi_context_info *device)
{
    cli_json_set_text(object, "device", cli_device_id(device));
    cli_json_set_text(object, "device_name", device->name);
    if (*device->reason) cli_json_set_text(object, "device_reason", device->reason);
    cli_json_set_integer(object, "threads", device->threads);
}

bool cli_loss_has(phi_loss loss, phi_loss_property property)
{
    return (phi_loss_properties(loss) & property) != 0;
}

bool cli_kernel_has_gamma(phi_kernel kernel)
{
    return kernel != PHI_KERNEL_NONE && kernel != PHI_KERNEL_LINEAR &&
           kernel != PHI_KERNEL_PRECOMPUTED;
}

phi_loss cli_loss_named(cli_arguments *arguments, const char *flag, const char *name)
{
    CLI_LIST_NAMES(names, phi_loss_name);
    const int loss = cli_match(arguments, flag, name, names);
    return loss < 0 ? PHI_LOSS_SQUARE : (phi_loss)loss;
}

phi_loss cli_loss(cli_arguments *arguments, phi_loss fallback)
{
    const char *name = cli_value(arguments, "loss");
    return name ? cli_loss_named(arguments, "loss", name) : fallback;
}

double cli_loss_parameter(cli_arguments *arguments, phi_loss loss, double fallback)
{
    cli_only_if(arguments, "loss-param", cli_loss_has(loss, PHI_LOSS_HAS_PARAMETER),
                cli_format("with the %s loss", phi_loss_name(loss)));
    const cli_range range = loss == PHI_LOSS_EPS_INSENSITIVE ? CLI_NOT_NEGATIVE : CLI_POSITIVE;
    const double parameter = cli_number(arguments, "loss-param", range, fallback);
    if (loss == PHI_LOSS_QUANTILE && parameter >= 1)
        cli_refuse(arguments,
                   "--loss-param takes a quantile above 0 and below 1, such as 0.9, not %g",
                   parameter);
    return parameter;
}

phi_type cli_precision(cli_arguments *arguments)
{
    static const char *const names[] = {[PHI_F64] = "f64", [PHI_F32] = "f32", NULL};
    return (phi_type)cli_choice(arguments, "precision", names, PHI_F64);
}

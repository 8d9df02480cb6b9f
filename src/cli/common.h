/* Flags that several subcommands share, each table with the function that reads it. */
#ifndef CLI_COMMON_H
#define CLI_COMMON_H

#include "flags.h"
#include "json.h"

/* Declare `names` as the list, ended by NULL, that one of the library's _name functions gives. */
#define CLI_LIST_NAMES(names, name_of)                                                             \
    const char *names[32] = {NULL};                                                                \
    for (int i_ = 0; i_ + 1 < CLI_COUNT(names) && name_of(i_); i_++) (names)[i_] = name_of(i_)

extern const cli_flag cli_json_flags[];  /* --json */
extern const cli_flag cli_quiet_flags[]; /* --quiet */
/* A note on standard error, from rank 0, unless --quiet is given. */
CLI_PRINTF(2, 3) void cli_remark(const cli_arguments *arguments, const char *format, ...);

extern const cli_flag cli_device_flags[]; /* --device, --threads, --memory */
phi_context_options cli_context_options(cli_arguments *arguments);
/* "cpu" or "cuda:0", as --device takes it. */
const char *cli_device_id(const phi_context_info *device);
/* "cpu (avx2, 8 threads)" or "cuda:0 (the GPU's name)". */
const char *cli_device_text(const phi_context_info *device);
/* A summary's lines on the device, with the reason if auto took the CPU; and the same as JSON. */
void cli_print_device(const phi_context_info *device);
void cli_json_set_device(json_t *object, const phi_context_info *device);

/* Read --loss, --loss-param and --precision. Each subcommand declares them with its own help. */
phi_loss cli_loss(cli_arguments *arguments, phi_loss fallback);
double cli_loss_parameter(cli_arguments *arguments, phi_loss loss, double fallback);
phi_type cli_precision(cli_arguments *arguments);
/* One loss of a list given to `flag`. */
phi_loss cli_loss_named(cli_arguments *arguments, const char *flag, const char *name);
bool cli_loss_has(phi_loss loss, phi_loss_property property);
bool cli_kernel_has_gamma(phi_kernel kernel);

/* Before any work: refuse a file named by one of the flags `written` (which end with NULL) that
 * cannot be written, or that is also an input or another output. Standard output may not be an
 * input either. Every subcommand that reads or writes a file calls this. */
cli_status cli_check_destinations(const cli_arguments *arguments, const char *const *written);

#endif

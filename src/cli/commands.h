/* The subcommands, each in the file of its name. cli.c lists them. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "flags.h"

extern const cli_command cli_fit_command;
extern const cli_command cli_predict_command;
extern const cli_command cli_risk_command;
extern const cli_command cli_certify_command;
extern const cli_command cli_show_command;
extern const cli_command cli_export_command;
extern const cli_command cli_generate_command;
extern const cli_command cli_calibrate_command;
extern const cli_command cli_ridge_risk_command;
extern const cli_command cli_tradeoff_command;
extern const cli_command cli_devices_command;

#endif

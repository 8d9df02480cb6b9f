/* phirisk devices --check. */
#ifndef CLI_DEVICE_CHECK_H
#define CLI_DEVICE_CHECK_H

#include "flags.h"

/* Run every check on the device that the flags choose. It fails if any differs. */
cli_status cli_check_device(cli_arguments *arguments);

#endif

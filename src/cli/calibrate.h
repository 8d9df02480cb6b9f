#ifndef CLI_CALIBRATE_H
#define CLI_CALIBRATE_H

#include "status.h"

#include <phirisk/theory.h>

typedef struct cli_calibrated {
    const char *name;
    phi_calibration *calibration;
    phi_calibration_info info;
} cli_calibrated;

/* The losses, H and H-, and psi. */
cli_status cli_draw_calibration(const cli_calibrated *losses, int count, const char *path);

#endif

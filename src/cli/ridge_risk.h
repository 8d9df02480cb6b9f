#ifndef CLI_RIDGE_RISK_H
#define CLI_RIDGE_RISK_H

#include "flags.h"

#include <phirisk/theory.h>

typedef struct cli_ridge_risk {
    phi_ridge_risk *risk;
    phi_ridge_risk_options options;
    phi_ridge_risk_info info;
    phi_context_info device;
    double mu;     /* --mu, or else the best */
    int64_t draws; /* 0 without --simulate */
    uint64_t seed;
} cli_ridge_risk;

/* Run the simulation, if there is one; then print, and draw, as the flags ask. */
cli_status cli_report_ridge_risk(const cli_ridge_risk *study, const cli_arguments *arguments);

#endif

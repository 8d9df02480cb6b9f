/* What a fit shows on standard error while it runs. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "flags.h"

typedef struct cli_progress {
    const cli_arguments *arguments;
    int width;        /* of the terminal; 0 to show no progress */
    double next_draw; /* in the fit's seconds */
    bool drawn, warned;
} cli_progress;

/* Make the fit report to `progress`, and stop at Ctrl-C. */
void cli_progress_begin(cli_progress *progress, const cli_arguments *arguments,
                        phi_fit_options *options);
/* Take the line off the terminal. */
void cli_progress_end(cli_progress *progress);

#endif

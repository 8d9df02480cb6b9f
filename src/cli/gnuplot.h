/* Running gnuplot: found on PATH, with no shell and none of its start-up files. */
#ifndef CLI_GNUPLOT_H
#define CLI_GNUPLOT_H

#include "status.h"

#include <stdio.h>

/* A file with no name, for fclose(). */
cli_status cli_scratch_file(FILE **file);
/* Run the scratch file `script` and copy what it draws to `picture`. */
cli_status cli_gnuplot_run(FILE *script, FILE *picture);
cli_status cli_gnuplot_check(void);

#endif

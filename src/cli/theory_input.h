/* Input that calibrate, ridge-risk and tradeoff share. */
#ifndef CLI_THEORY_INPUT_H
#define CLI_THEORY_INPUT_H

#include "flags.h"

typedef struct cli_losses {
    phi_loss *each;
    int count;
    double parameter; /* --loss-param, for those that have one */
} cli_losses;

/* The list given to --loss, or else `fallback`. Each must be a margin loss. */
cli_losses cli_margin_losses(cli_arguments *arguments, const char *fallback);

/* Without an operand, refuse these flags, which end with NULL, and those that describe a file. */
void cli_only_with_data(cli_arguments *arguments, const char *const *flags);

/* A small table or .npy file of numbers, held in the pool. */
typedef struct cli_sheet {
    int64_t rows, columns;
    double *values;        /* column by column */
    const char **headings; /* NULL for a .npy file */
} cli_sheet;

cli_status cli_read_sheet(const char *path, cli_sheet *sheet);

#endif

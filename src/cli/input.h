/* Data files: the flags that describe them, and their rows bound to a context. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "flags.h"

#include <phirisk/io.h>

extern const cli_flag cli_target_flags[];  /* --target and --weights */
extern const cli_flag cli_reading_flags[]; /* --ignore, --format, --delimiter and the like */

/* What a budget leaves for rows and the work on them. */
int64_t cli_room_in(int64_t budget);

/* The defaults, for this rank's part of a file. */
phi_reader_options cli_part_options(void);
/* Whichever of the flags above are given, and --keep. */
phi_reader_options cli_reader_options(cli_arguments *arguments);
/* Read the targets as labels or as numbers, as the loss needs. */
void cli_read_targets_for(cli_arguments *arguments, phi_loss loss, phi_reader_options *options);
/* This rank's file among the operands from `first` on, which are one file or one for each rank. */
const char *cli_own_file(cli_arguments *arguments, int first, phi_reader_options *options);

/* Start from {0}; cli_input_close() is safe after any failure. */
typedef struct cli_input {
    const char *path;
    phi_reader *reader;
    phi_reader_info info;
    int64_t rows; /* of all the ranks */
    phi_data *data;
    int64_t memory_limit; /* the reader's */
    bool weighted;
} cli_input;

/* Read this rank's part of a file. Rows that would crowd the memory budget are streamed. */
cli_status cli_input_open(cli_input *input, const char *path, const phi_reader_options *options);
cli_status cli_input_bind(cli_input *input, phi_context *context);
/* cli_check() and cli_agree() for a call on these rows: a fault in them names their file. */
cli_status cli_input_check(const cli_input *input, phi_status status);
/* Refuse --precision where a .npy file has overruled it. */
cli_status cli_check_precision(const cli_input *input, cli_arguments *arguments);
/* Say what the readers passed over, if anything. Every rank calls it. */
void cli_input_remarks(const cli_input *input, const cli_arguments *arguments);
/* Roughly the memory that the rows take if they are held whole. */
int64_t cli_input_bytes(const cli_input *input);
/* Of those, what is held at once: a batch, if they are streamed. */
int64_t cli_held_bytes(const cli_input *input);
void cli_input_close(cli_input *input);

/* Once the flags are read: load the first operand, as the model to apply to `data_path`. */
cli_status cli_load_model_for(cli_arguments *arguments, const char *data_path, phi_model **model);
/* Refuse, before any work, a file that is missing or unreadable. NULL passes. */
cli_status cli_check_readable(const char *path);
/* "standard input" for "-". */
const char *cli_input_name(const char *path);

#endif

/* The command line of a subcommand. A table declares each flag; the subcommand then asks for the
 * values it wants. Each getter returns its fallback if the flag is absent or bad, and the first
 * complaint is kept in the arguments, so a run of getters needs one check at its end. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "status.h"

typedef struct cli_flag {
    const char *name;  /* without the dashes */
    const char *value; /* its name in the help, ending in "..." if it may repeat; NULL if none */
    const char *help;
} cli_flag;

typedef struct cli_flag_group {
    const char *title;     /* NULL continues the group before */
    const cli_flag *flags; /* ends with {0} */
} cli_flag_group;

typedef struct cli_given {
    const char *name, *value;
} cli_given;

typedef struct cli_arguments {
    const char **operands;
    int operand_count;
    cli_given *flags;
    int flag_count;
    cli_status status; /* CLI_USAGE after a complaint */
} cli_arguments;

typedef struct cli_command {
    const char *name;
    const char *operands; /* for the help, such as "MODEL DATA" */
    int least_operands, most_operands;
    const char *summary;          /* one line */
    const char *description;      /* a paragraph, which the help wraps; or NULL */
    const cli_flag_group *groups; /* ends with {0} */
    const char *const *examples;  /* whole command lines; ends with NULL */
    bool distributed;             /* every rank runs it; otherwise rank 0 alone */
    cli_status (*run)(cli_arguments *arguments);
} cli_command;

/* @param argv  begins with the subcommand's name. */
cli_status cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments);

/* Complain of bad usage. */
CLI_PRINTF(2, 3) void cli_refuse(cli_arguments *arguments, const char *format, ...);
/* Refuse a flag that is given where `applies` is false: "--FLAG has no effect WHEN". */
void cli_only_if(cli_arguments *arguments, const char *flag, bool applies, const char *when);
/* Refuse two flags that are given together. */
void cli_exclude(cli_arguments *arguments, const char *flag, const char *other);

bool cli_has(const cli_arguments *arguments, const char *flag);
/* The value as typed, or NULL. */
const char *cli_value(const cli_arguments *arguments, const char *flag);
/* Every value of a flag that may repeat. */
const char **cli_values(const cli_arguments *arguments, const char *flag, int *count);

/* Finite numbers in these ranges. */
typedef enum cli_range { CLI_ANY, CLI_NOT_NEGATIVE, CLI_POSITIVE, CLI_ZERO_TO_ONE } cli_range;

/* Whether all of `text` is one finite decimal number. */
bool cli_read_number(const char *text, double *number);
double cli_number(cli_arguments *arguments, const char *flag, cli_range range, double fallback);
/* A list with commas between; NULL, with a count of 0, if absent. */
double *cli_numbers(cli_arguments *arguments, const char *flag, cli_range range, int64_t *count);
/* Also as 1e6. */
int64_t cli_integer(cli_arguments *arguments, const char *flag, int64_t least, int64_t most,
                    int64_t fallback);
uint64_t cli_seed(cli_arguments *arguments);
/* Such as 512M or 1.5G, in powers of 1024. */
int64_t cli_bytes(cli_arguments *arguments, const char *flag, int64_t fallback);

/* The place of the value among `names`, which end with NULL. */
int cli_choice(cli_arguments *arguments, const char *flag, const char *const *names, int fallback);
/* The same for one piece of a value, such as an item of a list; -1 if it is none of them. */
int cli_match(cli_arguments *arguments, const char *flag, const char *text,
              const char *const *names);
/* The nearest of `names` to a mistyped word, or NULL if none is near. */
const char *cli_nearest(const char *word, const char *const *names);

#endif

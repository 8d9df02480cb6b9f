/* Splitting a command line into flags and operands, and the rules between flags. */
#include "flags.h"

#include "text.h"

#include <popt.h>
#include <stdlib.h>

void cli_refuse(cli_arguments *arguments, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    arguments->status = cli_fail(CLI_USAGE, "%s", cli_vformat(format, values));
    va_end(values);
}

void cli_only_if(cli_arguments *arguments, const char *flag, bool applies, const char *when)
{
    if (!applies && cli_has(arguments, flag))
        cli_refuse(arguments, "--%s has no effect %s", flag, when);
}

void cli_exclude(cli_arguments *arguments, const char *flag, const char *other)
{
    if (cli_has(arguments, flag) && cli_has(arguments, other))
        cli_refuse(arguments, "give --%s or --%s, not both", flag, other);
}

const char *cli_value(const cli_arguments *arguments, const char *flag)
{
    for (int i = 0; i < arguments->flag_count; i++)
        if (strcmp(arguments->flags[i].name, flag) == 0) return arguments->flags[i].value;
    return NULL;
}

bool cli_has(const cli_arguments *arguments, const char *flag)
{
    return cli_value(arguments, flag) != NULL;
}

const char **cli_values(const cli_arguments *arguments, const char *flag, int *count)
{
    const char **values = cli_allocate(arguments->flag_count + 1, sizeof *values);
    *count = 0;
    for (int i = 0; i < arguments->flag_count; i++)
        if (strcmp(arguments->flags[i].name, flag) == 0)
            values[(*count)++] = arguments->flags[i].value;
    return values;
}

/* Levenshtein's distance, kept one row at a time. */
static size_t edit_distance(const char *from, const char *to)
{
    const size_t length = strlen(to);
    size_t *row = cli_allocate(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (*from != to[j - 1]);
            const size_t shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

const char *cli_nearest(const char *word, const char *const *names)
{
    const char *nearest = NULL;
    size_t least = 2 + strlen(word) / 5;
    for (; *names; names++) {
        const size_t distance = edit_distance(word, *names);
        if (distance >= least) continue;
        least = distance;
        nearest = *names;
    }
    return nearest;
}

/* Option i stands for itself by the number i + 1. */
static struct poptOption *popt_table(const cli_command *command)
{
    struct poptOption *table = NULL;
    int count = 0;
    for (const cli_flag_group *group = command->groups; group->flags; group++) {
        for (const cli_flag *flag = group->flags; flag->name; flag++, count++) {
            table = cli_grow(table, count, sizeof *table);
            table[count] = (struct poptOption){.longName = flag->name,
                                               .argInfo = flag->value ? POPT_ARG_STRING : 0,
                                               .val = count + 1,
                                               .argDescrip = flag->value};
        }
    }
    return cli_grow(table, count, sizeof *table); /* the zeroed entry that ends it */
}

static void add_flag(cli_arguments *arguments, const struct poptOption *option, const char *value)
{
    const char *name = option->longName;
    const bool repeats = option->argDescrip && cli_ends_with(option->argDescrip, "...");
    if (!repeats && cli_has(arguments, name)) cli_refuse(arguments, "--%s is given twice", name);
    if (option->argDescrip && (!*value || strncmp(value, "--", 2) == 0))
        cli_refuse(arguments, "--%s needs a value", name);
    arguments->flags[arguments->flag_count++] = (cli_given){name, cli_format("%s", value)};
}

static void refuse_word(cli_arguments *arguments, const cli_command *command,
                        const struct poptOption *table, const char *word, int error)
{
    word = cli_format("%.*s", (int)strcspn(word, "="), word);
    if (error == POPT_ERROR_NOARG) cli_refuse(arguments, "%s needs a value", word);
    if (error == POPT_ERROR_UNWANTEDARG) cli_refuse(arguments, "%s takes no value", word);
    const char **names = cli_allocate(1, sizeof *names);
    for (int i = 0; table[i].longName; i++) {
        names[i] = table[i].longName;
        names = cli_grow(names, i + 1, sizeof *names);
    }
    const char *nearest = cli_nearest(word + strspn(word, "-"), names);
    cli_refuse(arguments, "%s has no flag %s%s", command->name, word,
               nearest ? cli_format("; did you mean --%s?", nearest) : "");
}

static void count_operands(cli_arguments *arguments, const cli_command *command)
{
    if (arguments->operand_count < command->least_operands)
        cli_refuse(arguments, "%s needs %s", command->name, command->operands);
    if (arguments->operand_count > command->most_operands)
        cli_refuse(arguments, "%s does not expect '%s'", command->name,
                   arguments->operands[command->most_operands]);
}

cli_status cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments)
{
    *arguments = (cli_arguments){.operands = cli_allocate(argc, sizeof(char *)),
                                 .flags = cli_allocate(argc, sizeof(cli_given))};
    const struct poptOption *table = popt_table(command);
    poptContext popt = poptGetContext(NULL, argc, (const char **)argv, table, POPT_CONTEXT_NO_EXEC);
    int code;
    while ((code = poptGetNextOpt(popt)) > 0) {
        char *value = poptGetOptArg(popt);
        add_flag(arguments, &table[code - 1], value ? value : "");
        free(value);
    }
    if (code != -1) refuse_word(arguments, command, table, poptBadOption(popt, 0), code);
    for (const char *operand; (operand = poptGetArg(popt));)
        arguments->operands[arguments->operand_count++] = cli_format("%s", operand);
    poptFreeContext(popt);
    count_operands(arguments, command);
    return arguments->status;
}

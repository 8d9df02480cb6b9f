#include "help.h"

#include <stdio.h>

enum { PAGE_WIDTH = 80, HELP_COLUMN = 28 };

/* The cursor stands at `indent`, and so does each further line. */
static void print_wrapped(const char *text, int indent)
{
    int column = indent;
    while (*text) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_WIDTH) {
            printf("\n%*s", indent, "");
            column = indent;
        }
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + strspn(text + length, " ");
    }
    putchar('\n');
}

static void print_flag(const cli_flag *flag)
{
    int column = printf("  --%s", flag->name);
    if (flag->value) column += printf(" %s", flag->value);
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(flag->help, HELP_COLUMN);
}

void cli_print_help(const cli_command *command)
{
    printf("Usage: phirisk %s %s%s[FLAGS]\n\n", command->name, command->operands,
           *command->operands ? " " : "");
    print_wrapped(command->description ? command->description : command->summary, 0);
    for (const cli_flag_group *group = command->groups; group->flags; group++) {
        if (group->title) printf("\n%s:\n", group->title);
        for (const cli_flag *flag = group->flags; flag->name; flag++) print_flag(flag);
    }
    puts("\nExamples:");
    for (const char *const *example = command->examples; *example; example++)
        printf("  %s\n", *example);
}

void cli_print_overview(const cli_command *const *commands, int count)
{
    puts("Usage: phirisk SUBCOMMAND [FLAGS]\n\n"
         "Fit ridge, SVM, logistic and kernel models to a proven gap, on a GPU or CPU.\n\n"
         "Subcommands:");
    for (int i = 0; i < count; i++) printf("  %-12s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nExamples:\n"
         "  phirisk generate classes --rows 10000 --columns 20 --out train.csv\n"
         "  phirisk fit train.csv --loss hinge --C 1 --model svm.phi\n"
         "  phirisk predict svm.phi train.csv\n\n"
         "'phirisk SUBCOMMAND --help' lists a subcommand's flags. 'phirisk --version'\n"
         "prints the version.\n\n"
         "Exit status: 0 done; 1 bad data or a failure; 2 bad usage; 3 not converged and\n"
         "130 interrupted, both with the model written.");
}

#include "suggestions.h"

#include "text.h"

enum { MAX_FLAGS_OF_OPTION = 3 };

static const char *const flags_of_option[][MAX_FLAGS_OF_OPTION] = {
    [PHI_OPTION_MEMORY_LIMIT] = {"memory"},
    [PHI_OPTION_LANDMARKS] = {"landmarks"},
    [PHI_OPTION_SOLVER] = {"solver"},
    [PHI_OPTION_FOLDS] = {"cv"},
    [PHI_OPTION_STANDARDIZE] = {"standardize"},
    [PHI_OPTION_PENALTY] = {"mu", "alpha", "C"},
    [PHI_OPTION_MAX_PASSES] = {"max-passes"},
    [PHI_OPTION_TOLERANCE] = {"tol"},
    [PHI_OPTION_LOSS] = {"loss"},
    [PHI_OPTION_KERNEL] = {"kernel"},
    [PHI_OPTION_GAMMA] = {"gamma"},
    [PHI_OPTION_AMPLITUDE] = {"amplitude"},
    [PHI_OPTION_CRITERION] = {"criterion"},
    [PHI_OPTION_FOLD_OF_ROW] = {"folds"},
    [PHI_OPTION_FORMAT] = {"format"},
    [PHI_OPTION_TYPE] = {"precision"},
    [PHI_OPTION_ENCODING] = {"encoding"},
    [PHI_OPTION_DELIMITER] = {"delimiter"},
    [PHI_OPTION_DECIMAL_MARK] = {"decimal"},
    [PHI_OPTION_HEADER] = {"header", "no-header"},
    [PHI_OPTION_INDEX_BASE] = {"index-base"},
    [PHI_OPTION_SKIP_LINES] = {"skip-lines"},
    [PHI_OPTION_MAX_ROWS] = {"max-rows"},
    [PHI_OPTION_TARGETS] = {"target"},
    [PHI_OPTION_WEIGHTS] = {"weights"},
    [PHI_OPTION_IGNORED] = {"ignore"},
    [PHI_OPTION_KEPT] = {"keep", "folds"},
    [PHI_OPTION_TARGET_KIND] = {"word-labels"},
    [PHI_OPTION_CATEGORICAL] = {"categorical"},
    [PHI_OPTION_MISSING] = {"missing"},
    [PHI_OPTION_L1] = {"l1"},
    [PHI_OPTION_PROBABILITIES] = {"probabilities"},
    [PHI_OPTION_CLASS_WEIGHTS] = {"class-weight"},
};

static const cli_command *running;
static const cli_arguments *given;
static bool reading_test_rows;

void cli_suggest_from(const cli_command *command, const cli_arguments *arguments)
{
    running = command;
    given = arguments;
}

void cli_suggest_test_flags(bool testing)
{
    reading_test_rows = testing;
}

static bool command_has(const char *name)
{
    for (const cli_flag_group *group = running->groups; group->flags; group++)
        for (const cli_flag *flag = group->flags; flag->name; flag++)
            if (strcmp(flag->name, name) == 0) return true;
    return false;
}

/* Of the flags that set one option, the one that the user gave; NULL if none. */
static const char *flag_given_for(phi_option option)
{
    for (int i = 0; i < MAX_FLAGS_OF_OPTION && flags_of_option[option][i]; i++) {
        const char *flag = flags_of_option[option][i], *for_test = cli_format("test-%s", flag);
        if (reading_test_rows && cli_has(given, for_test)) return for_test;
        if (cli_has(given, flag)) return flag;
    }
    return NULL;
}

static const char **append(const char **flags, int *count, const char *flag)
{
    flags = cli_grow(flags, *count, sizeof *flags);
    flags[(*count)++] = flag;
    return flags;
}

const char *cli_see_flags(const phi_option *options, int option_count)
{
    const char **flags = NULL;
    int count = 0;
    for (int i = 0; running && i < option_count; i++) {
        const phi_option option = options[i];
        if ((int)option >= CLI_COUNT(flags_of_option)) continue; /* from a newer library */
        const char *const *choices = flags_of_option[option], *used = flag_given_for(option);
        if (used) flags = append(flags, &count, used);
        for (int j = 0; !used && j < MAX_FLAGS_OF_OPTION && choices[j]; j++)
            if (command_has(choices[j])) flags = append(flags, &count, choices[j]);
    }
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = cli_format("%s%s--%s", text,
                          i == 0          ? "; see "
                          : i < count - 1 ? ", "
                                          : " or ",
                          flags[i]);
    return text;
}

const char *cli_suggestions(void)
{
    phi_option *options = NULL;
    int count = 0;
    for (; phi_last_error_option(count) != PHI_OPTION_NONE; count++) {
        options = cli_grow(options, count, sizeof *options);
        options[count] = phi_last_error_option(count);
    }
    return cli_see_flags(options, count);
}

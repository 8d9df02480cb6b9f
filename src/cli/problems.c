#include "problems.h"

#include "ranks.h"
#include "suggestions.h"
#include "text.h"

enum { MOST_PROBLEMS_LISTED = 50, MOST_COLUMNS_IN_FLAG = 500 };

void cli_collect_problem(void *problems, const phi_column_problem *problem)
{
    cli_problems *all = problems;
    all->list = cli_grow(all->list, all->count, sizeof *all->list);
    phi_column_problem *kept = &all->list[all->count++];
    *kept = *problem;
    kept->message = cli_format("%s", problem->message);
    if (problem->value) kept->value = cli_format("%s", problem->value);
}

/* The flags are meant to be pasted into a shell, so a heading that is not a plain word, or that
 * could be taken for a flag or a number, gives way to the column's number. */
static const char *column_for_shell(const phi_column_problem *problem)
{
    static const char plain[] = "0123456789-._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *name = problem->value;
    if (strspn(name, plain) == strlen(name) && !strchr("-0123456789", *name)) return name;
    return cli_format("%lld", (long long)problem->column);
}

/* " --ignore id,date", or "". */
static const char *flag_with_columns(const cli_problems *problems, phi_option option,
                                     const char *flag)
{
    const char *text = "";
    int64_t last = 0;
    for (int64_t i = 0, listed = 0; i < problems->count && listed < MOST_COLUMNS_IN_FLAG; i++) {
        const phi_column_problem *problem = &problems->list[i];
        if (problem->options[0] != option || !problem->value || problem->column == last) continue;
        text = cli_format("%s%s%s", text, listed++ == 0 ? flag : ",", column_for_shell(problem));
        last = problem->column;
    }
    return text;
}

/* The mean keeps most rows, and settles missing targets too. */
static const char *flag_for_missing(const cli_problems *problems)
{
    const char *choice = NULL;
    for (int64_t i = 0; i < problems->count; i++) {
        const phi_column_problem *problem = &problems->list[i];
        if (problem->options[0] == PHI_OPTION_MISSING && (!choice || strcmp(choice, "drop") == 0))
            choice = problem->value;
    }
    return choice ? cli_format(" --missing %s", choice) : "";
}

static const char *way_on(const cli_problems *problems)
{
    int64_t left = 0;
    for (int64_t i = 0; i < problems->count; i++) left += !problems->list[i].value;
    if (left == problems->count) return "";
    return cli_format(
        "; to go on, %sadd%s%s%s",
        left > 0 ? cli_format("settle %s as said above, and ", cli_counted(left, "problem")) : "",
        flag_with_columns(problems, PHI_OPTION_IGNORED, " --ignore "),
        flag_with_columns(problems, PHI_OPTION_CATEGORICAL, " --categorical "),
        flag_for_missing(problems));
}

cli_status cli_report_problems(const cli_problems *problems, const char *file)
{
    if (problems->count == 1)
        return cli_fail(CLI_FAILED, "%s%s", cli_library_error(), way_on(problems));
    int64_t columns = 0;
    for (int64_t i = 0; i < problems->count; i++) {
        const phi_column_problem *problem = &problems->list[i];
        columns += i == 0 || problem->column != problem[-1].column;
        if (cli_is_root() && i < MOST_PROBLEMS_LISTED)
            cli_note("%s%s", problem->message,
                     cli_see_flags(problem->options, CLI_COUNT(problem->options)));
    }
    return cli_fail(CLI_FAILED, "%s: a decision is needed on %s%s", file,
                    cli_counted(columns, "column"), way_on(problems));
}

#include "cli.h"

#include "commands.h"
#include "help.h"
#include "output.h"
#include "ranks.h"
#include "suggestions.h"
#include "text.h"

#include <locale.h>
#include <signal.h>

/* In the order of the help. */
static const cli_command *const commands[] = {
    &cli_fit_command,        &cli_predict_command,  &cli_risk_command,     &cli_certify_command,
    &cli_show_command,       &cli_export_command,   &cli_generate_command, &cli_calibrate_command,
    &cli_ridge_risk_command, &cli_tradeoff_command, &cli_devices_command};

static const cli_command *find_command(const char *name)
{
    for (int i = 0; i < CLI_COUNT(commands); i++)
        if (strcmp(name, commands[i]->name) == 0) return commands[i];
    return NULL;
}

static cli_status refuse_unknown(const char *word)
{
    const char *names[CLI_COUNT(commands) + 1] = {NULL};
    for (int i = 0; i < CLI_COUNT(commands); i++) names[i] = commands[i]->name;
    const char *nearest = cli_nearest(word, names);
    return cli_fail(CLI_USAGE, "there is no subcommand '%s'%s", word,
                    nearest ? cli_format("; did you mean %s?", nearest) : "");
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool asks_for_help(int argc, char **argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (is_help(argv[i])) return true;
    return false;
}

/* --version, --help and "help SUBCOMMAND". */
static cli_status run_without_command(int argc, char **argv)
{
    if (argc < 2) return cli_fail(CLI_USAGE, "a subcommand is needed");
    const bool version = strcmp(argv[1], "--version") == 0;
    if (!version && !is_help(argv[1]) && strcmp(argv[1], "help") != 0)
        return refuse_unknown(argv[1]);
    if (argc > (version ? 2 : 3))
        return cli_fail(CLI_USAGE, "%s does not expect '%s'", argv[1], argv[argc - 1]);
    const cli_command *topic = argc > 2 ? find_command(argv[2]) : NULL;
    if (argc > 2 && !topic) return refuse_unknown(argv[2]);
    if (!cli_is_root()) return CLI_DONE;
    if (version) {
        cli_line("phirisk %s", phi_version());
    } else if (topic) {
        cli_print_help(topic);
    } else {
        cli_print_overview(commands, CLI_COUNT(commands));
    }
    return CLI_DONE;
}

static cli_status run_command(const cli_command *command, int argc, char **argv)
{
    if (asks_for_help(argc, argv)) {
        if (cli_is_root()) cli_print_help(command);
        return CLI_DONE;
    }
    cli_arguments arguments;
    CLI_TRY(cli_parse(command, argc, argv, &arguments));
    if (!command->distributed && !cli_is_root()) return CLI_DONE;
    if (!command->distributed) cli_use_communicator(NULL);
    cli_suggest_from(command, &arguments);
    const cli_status status = command->run(&arguments);
    cli_suggest_from(NULL, NULL);
    return status;
}

/* A failure to write the results takes precedence over "not converged". */
static cli_status deliver_results(cli_status status)
{
    if (cli_is_failure(status)) return status;
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    cli_forget_failure();
    return cli_cannot_write("standard output");
}

static void explain(cli_status status, const cli_command *command)
{
    if (cli_failure()) cli_note("%s", cli_failure());
    if (status != CLI_USAGE) return;
    fprintf(stderr, "Try 'phirisk %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
}

int cli_run(int argc, char **argv, const cli_communicator *communicator)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of characters; numbers stay as in C */
    /* A closed pipe and a file size limit then fail a write, which is reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    cli_use_communicator(communicator);
    const cli_command *command = argc > 1 ? find_command(argv[1]) : NULL;
    cli_status status =
        command ? run_command(command, argc - 1, argv + 1) : run_without_command(argc, argv);
    cli_use_communicator(communicator);
    status = cli_agree(deliver_results(status));
    if (status != CLI_DONE && cli_is_root()) explain(status, command);
    cli_release_pool();
    return (int)status;
}

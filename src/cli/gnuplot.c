#include "gnuplot.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

cli_status cli_scratch_file(FILE **file)
{
    const int descriptor = memfd_create("phirisk", MFD_CLOEXEC);
    *file = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (*file) return CLI_DONE;
    cli_fail(CLI_FAILED, "cannot make a scratch file: %s", strerror(errno));
    if (descriptor >= 0) close(descriptor);
    return CLI_FAILED;
}

/* Returns 0 or an errno. */
static int spawn(pid_t *child, FILE *const streams[3])
{
    char *const arguments[] = {"gnuplot", "--default-settings", NULL};
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return error;
    for (int i = STDIN_FILENO; i <= STDERR_FILENO && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, fileno(streams[i]), i);
    if (!error) error = posix_spawnp(child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* gnuplot ends its complaint with the line that says what is wrong. */
static const char *last_line(FILE *file)
{
    const char *last = "it gave no reason";
    char line[BUFSIZ];
    rewind(file);
    while (fgets(line, sizeof line, file)) {
        const char *text = line + strspn(line, " \t\n");
        if (*text) last = cli_format("%.*s", (int)strcspn(text, "\n"), text);
    }
    return last;
}

static cli_status run_to_end(FILE *script, FILE *drawing, FILE *complaints)
{
    if (fflush(script) != 0 || ferror(script))
        return cli_fail(CLI_FAILED, "cannot write the plot: %s", strerror(errno));
    rewind(script);
    pid_t child;
    const int error = spawn(&child, (FILE *[]){script, drawing, complaints});
    if (error == ENOENT)
        return cli_fail(CLI_FAILED, "--plot needs gnuplot, which is not on PATH "
                                    "(on Debian or Ubuntu: apt-get install gnuplot-nox)");
    if (error) return cli_fail(CLI_FAILED, "cannot start gnuplot: %s", strerror(error));
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR) continue;
    if (ending == 0) return CLI_DONE;
    return cli_fail(CLI_FAILED, "gnuplot failed: %s",
                    WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : last_line(complaints));
}

static void copy(FILE *from, FILE *to)
{
    char bytes[BUFSIZ];
    rewind(from);
    for (size_t count; (count = fread(bytes, 1, sizeof bytes, from)) > 0;)
        fwrite(bytes, 1, count, to);
}

/* gnuplot ignores write errors, so it draws into memory and the caller writes the file. */
cli_status cli_gnuplot_run(FILE *script, FILE *picture)
{
    FILE *drawing = NULL, *complaints = NULL;
    cli_status status = cli_scratch_file(&drawing);
    if (status == CLI_DONE) status = cli_scratch_file(&complaints);
    if (status == CLI_DONE) status = run_to_end(script, drawing, complaints);
    if (status == CLI_DONE) copy(drawing, picture);
    if (complaints) fclose(complaints);
    if (drawing) fclose(drawing);
    return status;
}

cli_status cli_gnuplot_check(void)
{
    FILE *empty;
    CLI_TRY(cli_scratch_file(&empty));
    const cli_status status = run_to_end(empty, empty, empty);
    fclose(empty);
    return status;
}

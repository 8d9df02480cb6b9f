#include "mpi/launch.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Shared memory and the loopback address only, with no ssh, as root too, on any number of cores. */
static const char *const open_mpi_settings[] = {"OMPI_ALLOW_RUN_AS_ROOT=1",
                                                "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                                                "OMPI_MCA_plm=isolated",
                                                "OMPI_MCA_oob_tcp_if_include=lo",
                                                "OMPI_MCA_pml=ob1",
                                                "OMPI_MCA_btl=self,vader",
                                                "OMPI_MCA_btl_vader_single_copy_mechanism=none",
                                                "OMPI_MCA_rmaps_base_oversubscribe=1",
                                                "OMPI_MCA_hwloc_base_binding_policy=none",
                                                "OMPI_MCA_mpi_yield_when_idle=1",
                                                "OMPI_MCA_odls_base_sigkill_timeout=0",
                                                NULL};

static char folder[] = "/tmp/phirisk-mpi-XXXXXX";

void enter_own_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    for (const char *const *setting = open_mpi_settings; *setting; setting++)
        putenv((char *)*setting);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

void remove_own_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *read_text(const char *path)
{
    struct stat facts;
    FILE *file = fopen(path, "rb");
    cr_assert(file && stat(path, &facts) == 0, "cannot read %s", path);
    char *text = test_allocate(facts.st_size + 1, 1);
    cr_assert_eq(fread(text, 1, facts.st_size, file), (size_t)facts.st_size);
    fclose(file);
    return text;
}

void write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "wb");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

enum { MOST_WORDS = 128, TIMED_OUT = 124 };

typedef struct command_line {
    int count;
    const char *words[MOST_WORDS];
} command_line;

static void add_word(command_line *line, const char *word)
{
    cr_assert_lt(line->count, MOST_WORDS - 1);
    line->words[line->count++] = word;
}

static void add_words(command_line *line, const char *words)
{
    const size_t size = strlen(words) + 1;
    char *rest = memcpy(test_allocate((int64_t)size, 1), words, size);
    for (char *word; (word = strtok_r(rest, " ", &rest));) add_word(line, word);
}

static command_line under_a_timeout(const char *program)
{
    command_line line = {0};
    add_words(&line, "timeout --kill-after=5 120");
    add_word(&line, program);
    return line;
}

static ending run(const command_line *line)
{
    const int anew = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "stdout", anew, 0600);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "stderr", anew, 0600);
    pid_t child = 0;
    int status = 0;
    cr_assert_eq(
        posix_spawnp(&child, line->words[0], &files, NULL, (char *const *)line->words, environ), 0);
    posix_spawn_file_actions_destroy(&files);
    cr_assert_eq(waitpid(child, &status, 0), child);
    const ending end = {WEXITSTATUS(status), read_text("stdout"), read_text("stderr")};
    cr_assert(WIFEXITED(status) && end.status != TIMED_OUT, "it hung or died:\n%s", end.err);
    return end;
}

ending launch(const char *program, const char *arguments)
{
    command_line line = under_a_timeout(program);
    add_words(&line, arguments);
    return run(&line);
}

ending launch_ranks(int ranks, const char *const *environments, const char *program,
                    const char *arguments)
{
    command_line line = under_a_timeout(MPIRUN);
    for (int rank = 0; rank < ranks; rank++) {
        add_words(&line, rank == 0 ? "-n 1 env" : ": -n 1 env");
        if (environments) add_words(&line, environments[rank]);
        add_word(&line, program);
        add_words(&line, arguments);
    }
    return run(&line);
}

/* Terminals, signals, and files that cannot be written. */
#include "cli/command.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

CommandSuite(faults);

/* A command whose standard error is a terminal, and whose standard output is the file "out". */
typedef struct session {
    pid_t process;
    int terminal;
    char shown[1 << 16];
    size_t length;
} session;

static session *start(const char *line)
{
    session *running = test_allocate(1, sizeof *running);
    running->terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (running->terminal < 0) cr_skip_test("there are no terminals here");
    cr_assert_eq(unlockpt(running->terminal), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, ptsname(running->terminal),
                                     O_WRONLY | O_NOCTTY, 0);
    const char *const *arguments = NAMES("sh", "-c", text_of("exec %s >out", line), NULL);
    cr_assert_eq(posix_spawnp(&running->process, "sh", &actions, NULL, (void *)arguments, environ),
                 0);
    posix_spawn_file_actions_destroy(&actions);
    return running;
}

static bool read_more(session *running)
{
    const ssize_t count = read(running->terminal, running->shown + running->length,
                               sizeof running->shown - 1 - running->length);
    if (count > 0) running->length += count;
    return count > 0;
}

static void await(session *running, const char *words)
{
    while (!strstr(running->shown, words))
        cr_assert(read_more(running), "\"%s\" never came in\n%.900s", words, running->shown);
}

/* Gives the exit status, or minus the signal. `usage` may be NULL. */
static int finish(session *running, struct rusage *usage)
{
    while (read_more(running)) continue;
    int ending;
    cr_assert_eq(wait4(running->process, &ending, 0, usage), running->process);
    close(running->terminal);
    return WIFEXITED(ending) ? WEXITSTATUS(ending) : -WTERMSIG(ending);
}

Test(faults, ctrl_c_keeps_the_best_model_so_far)
{
    run("phirisk generate classes --rows 3000 --columns 100 --classes 150 --out x.npy --target "
        "y.npy");
    session *fit =
        start("phirisk fit x.npy --target y.npy --loss hinge --C 100 --model model --json");
    await(fit, "objective");
    kill(fit->process, SIGINT);
    cr_assert_eq(finish(fit, NULL), INTERRUPTED, "%s", fit->shown);
    for (const char *const *words = NAMES("passes", "gap", "Ctrl-C again", "is in model", NULL);
         *words; words++)
        ASSERT_HAS(fit->shown, *words);
    const json_t *report = parse_json(read_file("out").data);
    ASSERT_TEXT(text_at(report, "status"), "cancelled");
    ASSERT_NEAR(number_at(run_json("phirisk risk model x.npy --target y.npy"), "risk"),
                number_at(report, "risk"), 1e-10);
}

Test(faults, quiet_shows_nothing_on_a_terminal)
{
    generate_classes();
    session *fit = start("phirisk fit classes.svm --loss hinge --quiet");
    cr_assert_eq(finish(fit, NULL), DONE);
    ASSERT_TEXT(fit->shown, "");
}

Test(faults, a_long_exact_fit_says_how_long_and_names_landmarks)
{
    run("phirisk generate regression --rows 300000 --columns 2 --out x.npy --target y.npy");
    session *fit = start("phirisk fit x.npy --target y.npy --kernel rbf --device cpu --threads 1");
    await(fit, "--landmarks");
    kill(fit->process, SIGKILL);
    cr_assert_eq(finish(fit, NULL), -SIGKILL);
    ASSERT_HAS(fit->shown, "will take about");
}

static long peak_kibibytes(const char *line)
{
    struct rusage usage;
    cr_assert_eq(finish(start(line), &usage), DONE);
    return usage.ru_maxrss;
}

Test(faults, streaming_stays_within_the_budget)
{
    skip_if_sanitised();
    run("phirisk generate regression --rows 100000 --columns 40 --out x.npy --target y.npy");
    const char *line = "phirisk fit x.npy --target y.npy --memory 8M --threads 1 --model model";
    const long program = peak_kibibytes(text_of("%s --max-rows 100", line)), budget = 8 << 10;
    cr_assert_leq(peak_kibibytes(line), program + budget);
    cr_assert_leq(peak_kibibytes("phirisk predict model x.npy --memory 8M --threads 1"),
                  program + budget);
}

/* The rows take 19 MB. A kernel model holds them again, and saving it must not make a third copy.
 */
Test(faults, the_whole_process_stays_within_the_budget)
{
    skip_if_sanitised();
    run("phirisk generate regression --rows 40 --columns 60000 --out x.npy --target y.npy");
    const char *fit = "phirisk fit x.npy --target y.npy --threads 2 --model model";
    cr_assert_leq(peak_kibibytes(text_of("%s --memory 48M", fit)), 48 << 10);
    cr_assert_leq(peak_kibibytes(text_of("%s --kernel rbf --memory 68M", fit)), 68 << 10);
    expect_exit(FAILED, "the model needs", "%s --kernel rbf --memory 48M", fit);
}

/* The rows take 0.7 of the budget, and the fit's vectors more than the rest. */
Test(faults, rows_that_crowd_a_fit_are_streamed)
{
    run("phirisk generate classes --rows 20000 --columns 8 --out x.npy --target y.npy");
    const char *fit = "--target y.npy --loss logistic --memory 1900K";
    run("phirisk fit x.npy %s", fit);
    expect_exit(FAILED, "needs", "cat x.npy | phirisk fit - --format npy %s", fit);
}

/* The lowest limit stops OpenBLAS as it is loaded, and the next as it is first used. */
Test(faults, little_address_space_never_hangs)
{
    skip_if_sanitised();
    generate_values();
    const char *fit = "ulimit -t 20; OMP_NUM_THREADS=1 phirisk fit values.csv --threads 2";
    expect_exit(FAILED, "raise ulimit -v", "ulimit -v 120000; %s", fit);
    expect_exit(FAILED, "raise ulimit -v", "ulimit -v 260000; %s", fit);
    run("ulimit -v 450000; %s", fit);
}

Test(faults, a_full_disk_leaves_the_old_file)
{
    generate_values();
    run("phirisk fit values.csv --kernel rbf --model model");
    static const char *const writers[][2] = {
        {"fit values.csv --model", "old"},
        {"predict model values.csv --out", "old"},
        {"predict model values.csv --out", "old.npy"},
        {"export model --to libsvm --out", "old"},
        {"generate classes --rows 999 --columns 9 --out", "old.gz"}};
    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++) {
        const char *path = write_text(writers[i][1], "whole");
        expect_exit(FAILED, text_of("cannot write %s", path),
                    "ulimit -f 1; phirisk %s %s >/dev/null", writers[i][0], path);
        ASSERT_TEXT(read_file(path).data, "whole");
        cr_assert_eq(temporary_files(), 0);
    }
    ASSERT_HAS(expect_exit(FAILED, "No space left", "phirisk fit values.csv --model /dev/full").out,
               "converged");
    ASSERT_TEXT(
        expect_exit(FAILED, "cannot write no/model", "phirisk fit values.csv --model no/model").out,
        "");
}

Test(faults, a_closed_pipe_is_a_failure_that_loses_no_model)
{
    generate_values();
    const char *closed = "rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; phirisk";
    expect_exit(FAILED, "Broken pipe", "%s fit values.csv --model model >&4", closed);
    expect_exit(FAILED, "Broken pipe", "%s predict model values.csv >&4", closed);
    expect_exit(FAILED, "Broken pipe", "%s export model --to libsvm >&4", closed);
    expect_exit(FAILED, "Broken pipe", "%s generate classes --rows 1e12 --columns 2 >&4", closed);
}

Test(faults, a_signal_during_a_write_leaves_the_old_file)
{
    for (const int *signal = (const int[]){SIGINT, SIGKILL, 0}; *signal; signal++) {
        write_text("old", "whole");
        session *writer = start("phirisk generate classes --rows 1e8 --columns 2 --out old");
        while (temporary_files() == 0) usleep(1000);
        kill(writer->process, *signal);
        cr_assert_eq(finish(writer, NULL), *signal == SIGINT ? INTERRUPTED : -SIGKILL);
        ASSERT_TEXT(read_file("old").data, "whole");
        cr_assert_eq(temporary_files(), *signal == SIGKILL);
    }
}

Test(faults, a_bad_row_leaves_the_old_predictions)
{
    generate_values();
    write_text("old", "whole");
    expect_exit(FAILED, "line 62, column 2",
                "phirisk fit values.csv --model model && echo 1,x,3,4,5 >>values.csv && "
                "phirisk predict model values.csv --memory 4K --out old");
    ASSERT_TEXT(read_file("old").data, "whole");
}

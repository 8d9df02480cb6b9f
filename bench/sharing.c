/* Fits that share their cores with other work.
 *
 *     bench_sharing [alone]
 *
 * It prints a line of JSON for each kind of fit, on all the cores. `alone` is the seconds of one.
 * `two_processes` and `two_threads` are the time of two at once over that of one after the other,
 * whose target is at most 1.3. `beside_loops` is the time beside a busy loop on every core over
 * twice the time alone, which is a fair share. With the argument it times the fits alone. */
#include "bench/support/measure.h"

#include <math.h>
#include <phirisk/io.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct fit_case {
    const char *name;
    int64_t rows, columns, landmarks;
    phi_loss loss;
    phi_kernel kernel;
    double mu; /* negative for auto */
    phi_solver solver;
} fit_case;

static const fit_case cases[] = {
    {"logistic, C auto", 20000, 30, .loss = PHI_LOSS_LOGISTIC, .mu = -1},
    {"short logistic", 3000, 20, .loss = PHI_LOSS_LOGISTIC, .mu = 1e-4},
    {"hinge", 20000, 30, .loss = PHI_LOSS_HINGE, .mu = 1e-4},
    {"ridge", 20000, 100, .mu = 1e-4},
    {"ridge, mu auto", 3000, 500, .mu = -1},
    {"ridge by QR and SVD", 3000, 500, .solver = PHI_SOLVER_QR},
    {"kernel ridge", 2000, 20, .kernel = PHI_KERNEL_RBF, .mu = 1e-4},
    {"kernel ridge, mu auto", 800, 20, .kernel = PHI_KERNEL_RBF, .mu = -1},
    {"kernel SVM", 3000, 20, .loss = PHI_LOSS_HINGE, .kernel = PHI_KERNEL_RBF, .mu = 1e-4},
    {"Nystrom", 10000, 20, 300, .kernel = PHI_KERNEL_RBF, .mu = 1e-4},
};

typedef struct batch {
    phi_matrix x, y;
    phi_fit_options options;
    int fits;
} batch;

static void *run_batch(void *argument)
{
    const batch *work = argument;
    phi_context *context = bench_cpu_context();
    phi_data *data;
    bench_check(phi_data_create(context, &work->x, &work->y, NULL, &data));
    for (int i = 0; i < work->fits; i++) {
        phi_model *model;
        bench_check(phi_fit(data, &work->options, &model));
        phi_model_free(model);
    }
    phi_data_free(data);
    phi_context_free(context);
    return NULL;
}

static pid_t fork_or_exit(void)
{
    const pid_t child = fork();
    if (child >= 0) return child;
    perror("fork");
    exit(EXIT_FAILURE);
}

static void alone(void *work)
{
    run_batch(work);
}

static void in_two_processes(void *work)
{
    const pid_t child = fork_or_exit();
    run_batch(work);
    if (child == 0) _exit(EXIT_SUCCESS);
    int status;
    if (waitpid(child, &status, 0) != child || status != 0) exit(EXIT_FAILURE);
}

static void in_two_threads(void *work)
{
    pthread_t other;
    if (pthread_create(&other, NULL, run_batch, work) != 0) exit(EXIT_FAILURE);
    run_batch(work);
    pthread_join(other, NULL);
}

static double seconds_beside_loops(batch *work)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) exit(EXIT_FAILURE);
    pid_t loops[CPU_SETSIZE];
    const int count = CPU_COUNT(&cores);
    const pid_t parent = getpid();
    for (int i = 0; i < count; i++) {
        loops[i] = fork_or_exit();
        if (loops[i] != 0) continue;
        while (getppid() == parent) continue;
        _exit(EXIT_SUCCESS);
    }
    const double seconds = bench_time(alone, work, 1).median;
    for (int i = 0; i < count; i++) {
        kill(loops[i], SIGKILL);
        waitpid(loops[i], NULL, 0);
    }
    return seconds;
}

static batch draw_batch(const fit_case *asked)
{
    double *cells = bench_allocate(asked->rows * asked->columns, sizeof *cells);
    double *targets = bench_allocate(asked->rows, sizeof *targets);
    const phi_buffer x = phi_buffer_f64(cells, asked->rows, asked->columns);
    const phi_buffer y = phi_buffer_f64(targets, asked->rows, 1);
    phi_generate_options drawn = PHI_GENERATE_OPTIONS_INIT;
    drawn.classes = 2;
    bench_check(phi_generate(&drawn, 0, &x, &y));
    batch work = {phi_dense_f64(cells, asked->rows, asked->columns),
                  phi_dense_f64(targets, asked->rows, 1), PHI_FIT_OPTIONS_INIT, 1};
    work.options.loss = asked->loss;
    work.options.kernel = asked->kernel;
    work.options.landmarks = asked->landmarks;
    work.options.solver = asked->solver;
    work.options.penalty_kind = asked->mu < 0 ? PHI_PENALTY_AUTO : PHI_PENALTY_MU;
    if (asked->mu >= 0) work.options.penalty = asked->mu;
    return work;
}

static void measure(const fit_case *asked, bool shared)
{
    const double batch_seconds = 0.05; /* many time slices */
    batch work = draw_batch(asked);
    work.fits = (int)ceil(batch_seconds / bench_time(alone, &work, 1).median);
    bench_side sides[] = {{.work = alone, .state = &work},
                          {.work = in_two_processes, .state = &work},
                          {.work = in_two_threads, .state = &work}};
    bench_time_in_turn(sides, shared ? 3 : 1, 3);
    const double one = sides[0].time.median;
    printf("{\"fit\": \"%s\", \"alone\": %.5f", asked->name, one / work.fits);
    if (shared)
        printf(", \"two_processes\": %.2f, \"two_threads\": %.2f, \"beside_loops\": %.2f",
               sides[1].time.median / one / 2, sides[2].time.median / one / 2,
               seconds_beside_loops(&work) / one / 2);
    puts("}");
    fflush(stdout);
    free((void *)work.x.values);
    free((void *)work.y.values);
}

int main(int count, char **arguments)
{
    (void)arguments;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) measure(&cases[i], count == 1);
    return EXIT_SUCCESS;
}

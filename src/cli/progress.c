#include "progress.h"

#include "common.h"
#include "ranks.h"
#include "text.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_WIDTH = 80, LINE_SIZE = 160 };
static const double seconds_between_draws = 0.1;
static const char erase_line[] = "\r\033[K";

static void clear_line(cli_progress *progress)
{
    if (progress->drawn) fputs(erase_line, stderr);
    progress->drawn = false;
}

/* It may run for hours, so it takes nothing from the pool. */
static void draw(cli_progress *progress, const phi_progress *now)
{
    char line[LINE_SIZE] = "";
    FILE *text = fmemopen(line, sizeof line - 1, "w");
    if (!text) return;
    fprintf(text, "%.0f s  ", now->seconds);
    if (now->outputs > 1)
        fprintf(text, "output %lld/%lld  ", (long long)now->output + 1, (long long)now->outputs);
    if (now->selecting && !isnan(now->mu)) fprintf(text, "trying mu %.2g  ", now->mu);
    fprintf(text, "passes %.0f", now->passes);
    if (isfinite(now->objective)) fprintf(text, "  objective %.7g", now->objective);
    if (isfinite(now->gap)) fprintf(text, "  gap %.1e", now->gap);
    fclose(text);
    fprintf(stderr, "%s%.*s", erase_line, progress->width - 1, line);
    progress->drawn = true;
    progress->next_draw = now->seconds + seconds_between_draws;
}

static int report(const phi_progress *now, void *state)
{
    cli_progress *progress = state;
    if (now->expected_seconds > 0 && !progress->warned) {
        clear_line(progress);
        cli_remark(progress->arguments,
                   "this exact kernel fit will take about %s; --landmarks M gives a much faster "
                   "approximation",
                   cli_duration_text(now->expected_seconds));
        progress->warned = true;
    } else if (progress->width > 0 && now->seconds >= progress->next_draw) {
        draw(progress, now);
    }
    return cli_interrupted();
}

static int terminal_width(void)
{
    struct winsize size;
    if (!isatty(STDERR_FILENO)) return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_WIDTH;
}

void cli_progress_begin(cli_progress *progress, const cli_arguments *arguments,
                        phi_fit_options *options)
{
    const bool shown = cli_is_root() && !cli_has(arguments, "quiet");
    *progress = (cli_progress){.arguments = arguments, .width = shown ? terminal_width() : 0};
    options->progress = report;
    options->progress_state = progress;
    /* The pass that proves the gap of the model so far may itself take a while. */
    if (progress->width > 0)
        cli_answer_interrupt("\r\033[Kphirisk: finishing the best model so far; Ctrl-C again "
                             "abandons it\n");
    cli_catch_interrupts();
}

void cli_progress_end(cli_progress *progress)
{
    cli_answer_interrupt(NULL);
    clear_line(progress);
}

/* A figure becomes a gnuplot script that holds its own data and names no file. */
#include "plot.h"

#include "gnuplot.h"
#include "output.h"
#include "text.h"

#include <ctype.h>
#include <math.h>

enum { PANEL_WIDTH = 560, LONE_PANEL_WIDTH = 800, PANEL_HEIGHT = 480, MOST_ACROSS = 3 };

/* The first seven are Okabe and Ito's, which colour-blind readers can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                      "#56b4e9", "#000000", "#882255", "#999933", "#332288"};

cli_panel *cli_add_panel(cli_figure *figure, const char *title, const char *x_label,
                         const char *y_label)
{
    cli_panel *panel = cli_allocate(1, sizeof *panel);
    panel->title = title;
    panel->x = (cli_axis){.label = x_label, .low = NAN, .high = NAN};
    panel->y = (cli_axis){.label = y_label, .low = NAN, .high = NAN};
    figure->panels = cli_grow(figure->panels, figure->panel_count, sizeof(cli_panel *));
    return figure->panels[figure->panel_count++] = panel;
}

cli_series *cli_add_series(cli_panel *panel, const char *name, cli_style style)
{
    cli_series *series = cli_allocate(1, sizeof *series);
    *series = (cli_series){.name = name, .style = style, .colour = (int)panel->series_count};
    panel->series = cli_grow(panel->series, panel->series_count, sizeof(cli_series *));
    return panel->series[panel->series_count++] = series;
}

void cli_add_point_with_bar(cli_series *series, double x, double y, double spread)
{
    series->points = cli_grow(series->points, series->count, sizeof *series->points);
    series->points[series->count++] = (cli_point){x, y, isfinite(spread) ? spread : 0};
}

void cli_add_point(cli_series *series, double x, double y)
{
    cli_add_point_with_bar(series, x, y, 0);
}

static void add_mark(cli_panel *panel, cli_mark mark)
{
    panel->marks = cli_grow(panel->marks, panel->mark_count, sizeof *panel->marks);
    panel->marks[panel->mark_count++] = mark;
}

void cli_mark_x(cli_panel *panel, double x, const char *name)
{
    add_mark(panel, (cli_mark){.name = name, .at = x, .vertical = true});
}

void cli_mark_y(cli_panel *panel, double y, const char *name)
{
    add_mark(panel, (cli_mark){.name = name, .at = y});
}

/* A string literal in which all but letters, digits and spaces is an octal escape, so that gnuplot
 * meets no quote, backquote or macro; `noenhanced` then stops it from reading markup. */
static const char *literal(const char *text)
{
    enum { ESCAPE_SIZE = sizeof "\\0ooo" };
    text = cli_printable(text ? text : "");
    char *const escaped = cli_allocate(strlen(text) + 1, ESCAPE_SIZE), *end = escaped;
    for (; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        end += snprintf(end, ESCAPE_SIZE, isalnum(byte) || byte == ' ' ? "%c" : "\\0%03o", byte);
    }
    return cli_format("\"%s\" noenhanced", escaped);
}

static bool on_axis(const cli_axis *axis, double value)
{
    return isfinite(value) && (!axis->log || value > 0);
}

static bool on_panel(const cli_panel *panel, const cli_point *point)
{
    return on_axis(&panel->x, point->x) && on_axis(&panel->y, point->y);
}

static bool has_bar(const cli_panel *panel, const cli_point *point)
{
    return point->spread > 0 && on_panel(panel, point);
}

static bool any_point(const cli_panel *panel, const cli_series *series,
                      bool (*test)(const cli_panel *, const cli_point *))
{
    for (size_t i = 0; i < series->count; i++)
        if (test(panel, &series->points[i])) return true;
    return false;
}

static const char *limit(double value)
{
    return isnan(value) ? "*" : cli_format("%.17g", value);
}

typedef struct span {
    double low, high; /* logarithms, on such an axis */
} span;

static void widen(span *seen, const cli_axis *axis, double value)
{
    if (!on_axis(axis, value)) return;
    if (axis->log) value = log(value);
    *seen = (span){fmin(seen->low, value), fmax(seen->high, value)};
}

/* gnuplot sets its range by the points alone, which would hide a mark beyond them or on the border.
 */
static const cli_axis *fitted_to_marks(const cli_panel *panel, bool horizontal)
{
    const double margin = 0.04;
    const cli_axis *axis = horizontal ? &panel->x : &panel->y;
    span seen = {INFINITY, -INFINITY};
    for (size_t i = 0; i < panel->mark_count; i++)
        if (panel->marks[i].vertical == horizontal) widen(&seen, axis, panel->marks[i].at);
    if (seen.low > seen.high) return axis;
    for (size_t i = 0; i < panel->series_count; i++) {
        const cli_series *series = panel->series[i];
        for (const cli_point *at = series->points; at < series->points + series->count; at++) {
            if (!on_panel(panel, at)) continue;
            widen(&seen, axis, horizontal ? at->x : at->y - at->spread);
            widen(&seen, axis, horizontal ? at->x : at->y + at->spread);
        }
    }
    const double room = margin * fmax(seen.high - seen.low, 1e-3 * fmax(fabs(seen.high), 1e-9));
    cli_axis *fitted = memcpy(cli_allocate(1, sizeof *axis), axis, sizeof *axis);
    if (isnan(axis->low)) fitted->low = axis->log ? exp(seen.low - room) : seen.low - room;
    if (isnan(axis->high)) fitted->high = axis->log ? exp(seen.high + room) : seen.high + room;
    return fitted;
}

static void write_axis(FILE *script, char name, const cli_axis *axis)
{
    /* Within two powers of ten, tics fall between them too. */
    const bool powers = axis->log && !(axis->high < 100 * axis->low);
    fprintf(script, "set %clabel %s\n", name, literal(axis->label));
    fprintf(script, "%s logscale %c\n", axis->log ? "set" : "unset", name);
    fprintf(script, "set format %c '%s'\n", name, powers ? "10^{%T}" : "%g");
    fprintf(script, "set %crange [%s:%s]\n", name, limit(axis->low), limit(axis->high));
}

static void write_data(FILE *script, const cli_panel *panel, size_t index)
{
    const cli_series *series = panel->series[index];
    fprintf(script, "$series%zu << END\n", index);
    for (const cli_point *point = series->points; point < series->points + series->count; point++) {
        if (on_panel(panel, point)) {
            fprintf(script, "%.17g %.17g %.17g\n", point->x, point->y, point->spread);
        } else {
            fputs("NaN NaN NaN\n", script);
        }
    }
    fputs("END\n", script);
}

/* Returns the part of the plot command that draws it. */
static const char *write_series(FILE *script, const cli_panel *panel, size_t index)
{
    static const char *const styles[] = {[CLI_LINES] = "lines lw 2",
                                         [CLI_DASHES] = "lines lw 2 dt (8,5)",
                                         [CLI_DOTS] = "lines lw 2 dt (2,4)",
                                         [CLI_POINTS] = "points pt 7 ps 0.8",
                                         [CLI_LINES_AND_POINTS] = "linespoints lw 2 pt 7 ps 0.7",
                                         [CLI_FAINT_LINES] = "lines lw 1",
                                         [CLI_RINGS] = "points pt 6 ps 2 lw 1.5"};
    const cli_series *series = panel->series[index];
    if (!any_point(panel, series, on_panel)) return "";
    write_data(script, panel, index);
    const char *colour = colours[series->colour % CLI_COUNT(colours)];
    if (series->style == CLI_FAINT_LINES) colour = "#bbbbbb";
    if (series->style == CLI_RINGS) colour = "#000000";
    const char *curve = cli_format("$series%zu using 1:2 with %s lc '%s' title %s, ", index,
                                   styles[series->style], colour, literal(series->name));
    if (!any_point(panel, series, has_bar)) return curve;
    /* gnuplot's own error bars blank a disc at their middle. */
    return cli_format(
        "%s$series%zu using 1:($2-$3):(0):(2*$3) with vectors nohead lc '%s' notitle, ", curve,
        index, colour);
}

/* Returns the part of the plot command that puts it in the legend. */
static const char *write_mark(FILE *script, const cli_panel *panel, size_t index)
{
    static const char *const dashes[] = {"(8,5)", "(2,4)", "(10,4,2,4)", "solid"};
    const cli_mark *mark = &panel->marks[index];
    if (!on_axis(mark->vertical ? &panel->x : &panel->y, mark->at)) return "";
    const char *line = cli_format("lc '#666666' lw 1.5 dt %s", dashes[index % CLI_COUNT(dashes)]);
    const char *at = limit(mark->at);
    if (mark->vertical) {
        fprintf(script, "set arrow from first %s, graph 0 to first %s, graph 1", at, at);
    } else {
        fprintf(script, "set arrow from graph 0, first %s to graph 1, first %s", at, at);
    }
    fprintf(script, " nohead %s\n", line);
    if (!mark->name) return "";
    return cli_format("keyentry with lines %s title %s, ", line, literal(mark->name));
}

static void write_panel(FILE *script, const cli_panel *panel)
{
    static const char *const legends[] = {
        [CLI_LEGEND_BELOW] = "on below horizontal height 1",
        [CLI_LEGEND_TOP_LEFT] = "on inside top left vertical",
        [CLI_LEGEND_TOP_RIGHT] = "on inside top right vertical",
        [CLI_LEGEND_BOTTOM_LEFT] = "on inside bottom left vertical",
        [CLI_LEGEND_BOTTOM_RIGHT] = "on inside bottom right vertical",
        [CLI_LEGEND_NONE] = "off"};
    fprintf(script, "unset arrow\nset title %s\n", literal(panel->title));
    fprintf(script, "set key height 0 %s Left reverse samplen 2.5\n", legends[panel->legend]);
    write_axis(script, 'x', fitted_to_marks(panel, true));
    write_axis(script, 'y', fitted_to_marks(panel, false));
    const char *parts = "";
    for (size_t i = 0; i < panel->series_count; i++) {
        const char *part = write_series(script, panel, i);
        const bool behind = panel->series[i]->style == CLI_FAINT_LINES;
        parts = cli_format("%s%s", behind ? part : parts, behind ? parts : part);
    }
    if (!*parts) {
        fputs("plot [1:10] [1:10] NaN title 'nothing to draw' with dots\n", script);
        return;
    }
    for (size_t i = 0; i < panel->mark_count; i++)
        parts = cli_format("%s%s", parts, write_mark(script, panel, i));
    fprintf(script, "plot %s\n", parts);
}

static size_t panels_across(const cli_figure *figure)
{
    if (figure->across) return figure->across;
    if (figure->panel_count == 4) return 2;
    return figure->panel_count < MOST_ACROSS ? figure->panel_count : MOST_ACROSS;
}

/* Taller, where a long legend would take the room of the lines. */
static size_t panel_height(const cli_figure *figure)
{
    enum { ENTRIES_ALLOWED_FOR = 4, ENTRY_HEIGHT = 18 };
    size_t most = ENTRIES_ALLOWED_FOR;
    for (size_t i = 0; i < figure->panel_count; i++) {
        const cli_panel *panel = figure->panels[i];
        size_t entries = panel->mark_count;
        for (size_t k = 0; k < panel->series_count; k++) entries += panel->series[k]->name != NULL;
        if (panel->legend == CLI_LEGEND_BELOW && entries > most) most = entries;
    }
    return PANEL_HEIGHT + (most - ENTRIES_ALLOWED_FOR) * ENTRY_HEIGHT;
}

static void write_figure(FILE *script, const cli_figure *figure, bool png)
{
    const size_t across = panels_across(figure), down = (figure->panel_count + across - 1) / across;
    fprintf(script, "set encoding utf8\nset terminal %s size %zu,%zu background 'white'\n",
            png ? "pngcairo font 'sans,11'" : "svg font 'sans-serif,14'",
            across == 1 ? LONE_PANEL_WIDTH : across * PANEL_WIDTH, down * panel_height(figure));
    fputs("set border 3 lc '#444444'\nset tics nomirror out\nset grid lt 1 lc '#e4e4e4'\n", script);
    fprintf(script, "set multiplot layout %zu,%zu", down, across);
    if (figure->title) fprintf(script, " title %s", literal(figure->title));
    fputc('\n', script);
    for (size_t i = 0; i < figure->panel_count; i++) write_panel(script, figure->panels[i]);
    fputs("unset multiplot\n", script);
}

cli_status cli_check_plot(const char *path)
{
    if (!path) return CLI_DONE;
    if (!cli_ends_with(path, ".svg") && !cli_ends_with(path, ".png"))
        return cli_fail(CLI_USAGE, "--plot takes a name that ends in .svg or .png, not '%s'", path);
    return cli_gnuplot_check();
}

cli_status cli_draw(const cli_figure *figure, const char *path)
{
    FILE *script;
    CLI_TRY(cli_scratch_file(&script));
    write_figure(script, figure, cli_ends_with(path, ".png"));
    cli_output picture;
    cli_status status = cli_output_open(&picture, path);
    if (status == CLI_DONE)
        status = cli_output_close(&picture, cli_gnuplot_run(script, picture.stream));
    fclose(script);
    return status;
}

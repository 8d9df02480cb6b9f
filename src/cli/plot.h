/* Figures, drawn by gnuplot. Build one from the pool, set fields as needed, then draw it. Any
 * text may be the user's, and is shown as it is. */
#ifndef CLI_PLOT_H
#define CLI_PLOT_H

#include "status.h"

typedef enum cli_style {
    CLI_LINES,
    CLI_DASHES,
    CLI_DOTS,
    CLI_POINTS,
    CLI_LINES_AND_POINTS,
    CLI_FAINT_LINES, /* thin and grey, behind the others */
    CLI_RINGS        /* black, around points of other series */
} cli_style;

typedef enum cli_legend {
    CLI_LEGEND_BELOW, /* where it can cover nothing */
    CLI_LEGEND_TOP_LEFT,
    CLI_LEGEND_TOP_RIGHT,
    CLI_LEGEND_BOTTOM_LEFT,
    CLI_LEGEND_BOTTOM_RIGHT,
    CLI_LEGEND_NONE
} cli_legend;

typedef struct cli_point {
    double x, y;
    double spread; /* half the height of an error bar; 0 for none */
} cli_point;

typedef struct cli_series {
    const char *name; /* NULL keeps it out of the legend */
    cli_style style;
    int colour; /* from 0; by default its place in the panel */
    cli_point *points;
    size_t count;
} cli_series;

/* A grey line across a panel. The axis is widened to show it. */
typedef struct cli_mark {
    const char *name; /* or NULL */
    double at;
    bool vertical;
} cli_mark;

typedef struct cli_axis {
    const char *label;
    bool log;
    double low, high; /* NaN follows the points */
} cli_axis;

typedef struct cli_panel {
    const char *title; /* or NULL */
    cli_axis x, y;
    cli_legend legend;
    cli_series **series;
    size_t series_count;
    cli_mark *marks;
    size_t mark_count;
} cli_panel;

/* Start from {.title = ...}. */
typedef struct cli_figure {
    const char *title; /* or NULL */
    size_t across;     /* panels in a row; 0 for up to three, or two of four */
    cli_panel **panels;
    size_t panel_count;
} cli_figure;

cli_panel *cli_add_panel(cli_figure *figure, const char *title, const char *x_label,
                         const char *y_label);
cli_series *cli_add_series(cli_panel *panel, const char *name, cli_style style);
/* A point that is not finite, or not positive on a log axis, leaves a break in the line. */
void cli_add_point(cli_series *series, double x, double y);
void cli_add_point_with_bar(cli_series *series, double x, double y, double spread);
void cli_mark_x(cli_panel *panel, double x, const char *name);
void cli_mark_y(cli_panel *panel, double y, const char *name);

/* Before any work: the name ends in .svg or .png, it can be written, and gnuplot runs. */
cli_status cli_check_plot(const char *path);
cli_status cli_draw(const cli_figure *figure, const char *path);

#endif

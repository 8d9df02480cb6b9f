#include "calibrate.h"

#include "plot.h"

#include <math.h>

enum { STEPS = 400 };
static const double widest_margin = 2.5, highest_loss = 3;

static bool coincide(const cli_series *first, const cli_series *second)
{
    for (size_t i = 0; i < first->count; i++)
        if (fabs(first->points[i].y - second->points[i].y) > 1e-12) return false;
    return true;
}

/* Several losses share an H or a psi. Draw one line with all their names, so that none is
 * hidden. */
static void merge_last(cli_panel *panel)
{
    const cli_series *last = panel->series[panel->series_count - 1];
    for (size_t i = 0; i + 1 < panel->series_count; i++) {
        cli_series *earlier = panel->series[i];
        if (!coincide(earlier, last)) continue;
        earlier->name = cli_format("%s, %s", earlier->name, last->name);
        panel->series_count--;
        return;
    }
}

static void add_loss(const cli_figure *figure, const cli_calibrated *loss, int place)
{
    enum { LOSS, H, H_MINUS, PSI, PANELS };
    cli_series *curves[PANELS];
    for (int k = 0; k < PANELS; k++) {
        curves[k] = cli_add_series(figure->panels[k], loss->name,
                                   loss->info.convex ? CLI_LINES : CLI_DASHES);
        curves[k]->colour = place;
    }
    for (int i = 0; i <= STEPS; i++) {
        const double share = (double)i / STEPS, margin = widest_margin * (2 * share - 1);
        double value = NAN, psi = NAN;
        phi_bayes bayes = PHI_BAYES_INIT;
        phi_conditional_risk(loss->calibration, margin, 1, &value);
        phi_bayes_at(loss->calibration, share, &bayes);
        phi_psi(loss->calibration, share, &psi);
        cli_add_point(curves[LOSS], margin, value);
        cli_add_point(curves[H], share, bayes.h);
        cli_add_point(curves[H_MINUS], share, bayes.h_minus);
        cli_add_point(curves[PSI], share, psi);
    }
    for (int k = 0; k < PANELS; k++) merge_last(figure->panels[k]);
}

cli_status cli_draw_calibration(const cli_calibrated *losses, int count, const char *path)
{
    static const char eta[] = "η, the chance of the label +1";
    cli_figure figure = {0};
    cli_panel *values = cli_add_panel(&figure, "The losses", "margin", "loss");
    cli_panel *h = cli_add_panel(&figure, "H: the least conditional risk", eta, "H");
    cli_panel *h_minus = cli_add_panel(&figure, "H⁻: the least with the wrong sign", eta, "H⁻");
    cli_add_panel(&figure, "ψ: what an excess error costs at least", "excess error",
                  "excess surrogate risk");
    values->x.low = -widest_margin;
    values->x.high = widest_margin;
    values->y.low = h->y.low = h_minus->y.low = 0;
    values->y.high = highest_loss;
    h->y.high = h_minus->y.high = 1.1;
    for (int i = 0; i < count; i++) add_loss(&figure, &losses[i], i);
    return cli_draw(&figure, path);
}

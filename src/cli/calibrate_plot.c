#include "calibrate.h"

#include "plot.h"

#include <math.h>

enum { STEPS = 400 };
static const double widest_margin = 2.5, highest_loss = 3;

/* Several losses share an H or a psi, so their lines differ in style as well as in colour. */
static cli_series *add_curve(cli_panel *panel, const cli_calibrated *loss, int place)
{
    static const cli_style styles[] = {CLI_LINES, CLI_DASHES, CLI_DOTS};
    bool shares_psi[2] = {false, false};
    double own, other;
    phi_psi(loss->calibration, 0.5, &own);
    for (int earlier = 1; earlier <= place; earlier++) {
        phi_psi(loss[-earlier].calibration, 0.5, &other);
        if (other == own) shares_psi[shares_psi[0]] = true;
    }
    cli_series *series = cli_add_series(panel, loss->name, styles[shares_psi[0] + shares_psi[1]]);
    series->colour = place;
    return series;
}

static void add_loss(cli_panel *const *panels, const cli_calibrated *loss, int place)
{
    cli_series *value = add_curve(panels[0], loss, place), *h = add_curve(panels[1], loss, place);
    cli_series *h_minus = add_curve(panels[2], loss, place);
    cli_series *psi = add_curve(panels[3], loss, place);
    for (int i = 0; i <= STEPS; i++) {
        const double share = (double)i / STEPS, margin = widest_margin * (2 * share - 1);
        double at_margin = NAN, at_theta = NAN;
        phi_bayes bayes = PHI_BAYES_INIT;
        phi_conditional_risk(loss->calibration, margin, 1, &at_margin);
        phi_bayes_at(loss->calibration, share, &bayes);
        phi_psi(loss->calibration, share, &at_theta);
        cli_add_point(value, margin, at_margin);
        cli_add_point(h, share, bayes.h);
        cli_add_point(h_minus, share, bayes.h_minus);
        cli_add_point(psi, share, at_theta);
    }
}

cli_status cli_draw_calibration(const cli_calibrated *losses, int count, const char *path)
{
    static const char eta[] = "η, the chance of the label +1";
    cli_figure figure = {0};
    cli_add_panel(&figure, "The losses", "margin", "loss");
    cli_add_panel(&figure, "H: the least conditional risk", eta, "H");
    cli_add_panel(&figure, "H⁻: the least with the wrong sign", eta, "H⁻");
    cli_add_panel(&figure, "ψ: what an excess error costs at least", "excess error",
                  "excess surrogate risk");
    cli_panel *const *panels = figure.panels;
    panels[0]->x.low = -widest_margin;
    panels[0]->x.high = widest_margin;
    panels[0]->y.low = panels[1]->y.low = panels[2]->y.low = 0;
    panels[0]->y.high = highest_loss;
    panels[1]->y.high = panels[2]->y.high = 1.1;
    for (int i = 0; i < count; i++) add_loss(panels, &losses[i], i);
    return cli_draw(&figure, path);
}

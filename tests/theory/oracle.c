/* Both routes against tables that were found by brute force at 40 digits. */
#include "theory/losses.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_CELLS = 4 };

typedef struct table_row {
    char line[128];
    phi_loss loss;
    double h, cells[MOST_CELLS]; /* NaN where empty */
} table_row;

typedef phi_calibration *route(phi_loss loss, double h);
typedef void row_check(const phi_calibration *calibration, const table_row *row, double tolerance);

static double next_number(char **rest)
{
    const char *cell = strsep(rest, ",\r\n");
    return cell && *cell ? strtod(cell, NULL) : NAN;
}

static table_row parse_row(char *rest)
{
    table_row row = {0};
    snprintf(row.line, sizeof row.line, "%.100s", rest);
    const char *name = strsep(&rest, ",");
    while (strcmp(name, phi_loss_name(row.loss)) != 0) row.loss++;
    row.h = next_number(&rest);
    if (isnan(row.h)) row.h = PHI_DEFAULT;
    for (int i = 0; i < MOST_CELLS; i++) row.cells[i] = next_number(&rest);
    return row;
}

static int check_table(const char *name, route *make, row_check *check, double tolerance)
{
    char line[1024];
    snprintf(line, sizeof line, "%s/tests/oracle/%s", getenv("PHIRISK_TEST_SOURCE_DIR"), name);
    FILE *file = fopen(line, "r");
    cr_assert(file && fgets(line, sizeof line, file), "cannot read %s", name);
    phi_calibration *calibration = NULL;
    table_row last = {0};
    int rows = 0;
    for (; fgets(line, sizeof line, file); rows++) {
        const table_row row = parse_row(line);
        if (row.loss != last.loss || row.h != last.h) {
            phi_calibration_free(calibration);
            calibration = make(row.loss, row.h);
            cr_expect_eq(properties_of(calibration).calibrated, PHI_YES, "%s", row.line);
        }
        check(calibration, &row, tolerance);
        last = row;
    }
    phi_calibration_free(calibration);
    fclose(file);
    return rows;
}

#define EXPECT_CELL(got, want)                                                                     \
    cr_expect(fabs((got) - (want)) <= tolerance, #got " is %.17g in %s", got, row->line)

static void check_bayes(const phi_calibration *calibration, const table_row *row, double tolerance)
{
    const double eta = row->cells[0], argmin = row->cells[3];
    const phi_bayes bayes = bayes_of(calibration, eta);
    EXPECT_CELL(bayes.h, row->cells[1]);
    EXPECT_CELL(bayes.h_minus, row->cells[2]);
    cr_expect_eq(!bayes.unique, !!isnan(argmin), "unique is %d in %s", bayes.unique, row->line);
    if (!isnan(argmin)) EXPECT_CELL(bayes.minimiser, argmin);
    if (isinf(bayes.minimiser)) return;
    double risk = NAN;
    ASSERT_OK(phi_conditional_risk(calibration, bayes.minimiser, eta, &risk));
    EXPECT_CELL(risk, row->cells[1]);
}

static void check_psi(const phi_calibration *calibration, const table_row *row, double tolerance)
{
    const double psi = psi_of(calibration, row->cells[0]);
    const double theta = bound_of(calibration, row->cells[1]);
    EXPECT_CELL(psi, row->cells[1]);
    EXPECT_CELL(theta, row->cells[0]);
}

Test(oracle, h_by_closed_forms)
{
    cr_assert_eq(check_table("calibration.csv", by_closed_form, check_bayes, 1e-12), 143);
}

Test(oracle, psi_by_closed_forms)
{
    cr_assert_eq(check_table("psi.csv", by_closed_form, check_psi, 1e-12), 104);
}

Test(oracle, h_by_callback)
{
    cr_assert_eq(check_table("calibration.csv", by_callback, check_bayes, 1e-6), 143);
}

Test(oracle, psi_by_callback)
{
    cr_assert_eq(check_table("psi.csv", by_callback, check_psi, 1e-6), 104);
}

#include "oracle.h"

#include "bounded.h"
#include "subject.h"

#include <float.h>
#include <limits.h>
#include <stdio.h>

enum { MAX_ROWS = 256 };

static phi_loss loss_named(const char *name)
{
    phi_loss loss = 0;
    while (phi_loss_name(loss) && strcmp(phi_loss_name(loss), name) != 0) loss++;
    return loss;
}

/* The file's argument is the margin or the residual, and its derivative is in that. */
static void parse_row(oracle_row *row)
{
    char line[sizeof row->text], *rest = memcpy(line, row->text, sizeof line);
    const phi_loss loss = loss_named(strsep(&rest, ","));
    row->loss = phi_loss_shape_of(loss, strtod(strsep(&rest, ","), NULL));
    const double sign = row->loss.margin ? 1 : -1;
    row->score = sign * strtod(strsep(&rest, ","), NULL);
    row->value = strtod(strsep(&rest, ","), NULL);
    row->dual = -sign * strtod(rest, NULL);
}

int read_oracle(oracle_row **rows)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/oracle/loss_values.csv",
             getenv("PHIRISK_TEST_SOURCE_DIR"));
    FILE *file = fopen(path, "r");
    REQUIRE(file, "cannot open %s", path);
    oracle_row *row = *rows = scratch(MAX_ROWS, sizeof *row);
    REQUIRE(fgets(row->text, sizeof row->text, file), "%s is empty", path);
    while (row < *rows + MAX_ROWS && fgets(row->text, sizeof row->text, file)) parse_row(row++);
    REQUIRE(feof(file) && row > *rows, "%s has no rows, or too many", path);
    fclose(file);
    return (int)(row - *rows);
}

bool is_near_oracle(double got, double wanted)
{
    return fabs(got - wanted) <= 8 * DBL_EPSILON * fabs(wanted);
}

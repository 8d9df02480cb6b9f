/* The warning about columns whose range is so small beside the others that a kernel ignores
 * them. */
#include "fit_request.h"

#include "common.h"
#include "sink.h"
#include "text.h"

#include <float.h>
#include <math.h>

enum { MOST_COLUMNS_NAMED = 5, MIN_ROWS = 10 };
/* At this fraction of the largest range, a column adds a millionth to a squared distance. */
static const double negligible_range = 1e-3;

typedef struct extent {
    double least, most;
    int64_t cells;
} extent;

static void widen(extent *column, double value)
{
    column->least = column->cells > 0 ? fmin(column->least, value) : value;
    column->most = column->cells > 0 ? fmax(column->most, value) : value;
    column->cells++;
}

static int64_t index_at(const phi_matrix *rows, const void *indices, int64_t at)
{
    return rows->index_type == PHI_I32 ? ((const int32_t *)indices)[at]
                                       : ((const int64_t *)indices)[at];
}

static void add_cells(const phi_matrix *rows, extent *columns)
{
    if (rows->layout != PHI_CSR) {
        for (int64_t i = 0; i < rows->rows; i++)
            for (int64_t j = 0; j < rows->columns; j++) widen(&columns[j], cli_element(rows, i, j));
        return;
    }
    for (int64_t at = 0; at < index_at(rows, rows->row_starts, rows->rows); at++)
        widen(&columns[index_at(rows, rows->column_indices, at)],
              rows->type == PHI_F32 ? ((const float *)rows->values)[at]
                                    : ((const double *)rows->values)[at]);
}

/* Over the support rows; 0 where only rounding moves the column. */
static double range_of(const phi_matrix *rows, extent column)
{
    const double rounding = 4 * (rows->type == PHI_F32 ? FLT_EPSILON : DBL_EPSILON);
    if (column.cells < rows->rows) widen(&column, 0);
    const double range = column.most - column.least;
    return range > rounding * fabs(column.most) ? range : 0;
}

/* Whether gamma is large enough to resolve the column. It may be, if the large columns only
 * separate clusters. */
static bool gamma_resolves(const phi_model_info *model, double range)
{
    if (model->kernel == PHI_KERNEL_POLYNOMIAL) return false;
    return (model->kernel == PHI_KERNEL_RBF ? sqrt(model->gamma) : model->gamma) * range > 0.1;
}

static const char *column_text(const phi_model_info *model, int64_t column)
{
    if (model->column_names) return cli_format("'%s'", model->column_names[column]);
    return cli_format("column %lld", (long long)column + model->index_base);
}

void cli_remark_on_units(const cli_arguments *arguments, const phi_model_info *model)
{
    const phi_matrix *rows = model->support;
    if (!rows || rows->rows < MIN_ROWS || model->column_scales ||
        !cli_kernel_has_gamma(model->kernel))
        return;
    extent *columns = cli_allocate(rows->columns, sizeof *columns);
    add_cells(rows, columns);
    int64_t widest = 0, unseen = 0;
    for (int64_t j = 1; j < rows->columns; j++)
        if (range_of(rows, columns[j]) > range_of(rows, columns[widest])) widest = j;
    const char *names = "";
    for (int64_t j = 0; j < rows->columns; j++) {
        const double range = range_of(rows, columns[j]);
        if (range == 0 || range >= negligible_range * range_of(rows, columns[widest]) ||
            gamma_resolves(model, range))
            continue;
        if (unseen++ < MOST_COLUMNS_NAMED)
            names = cli_format("%s%s%s", names, unseen > 1 ? ", " : "", column_text(model, j));
    }
    if (unseen > MOST_COLUMNS_NAMED)
        names = cli_format("%s and %s more", names, cli_grouped(unseen - MOST_COLUMNS_NAMED));
    if (unseen > 0)
        cli_remark(arguments,
                   "the kernel can hardly see %s, with under a thousandth of the "
                   "range of %s; --standardize gives each column the same say",
                   names, column_text(model, widest));
}

/* Shifting sparse rows after their products are summed, so that they stay sparse. kernel_tiles.h
 * has the equation. */
#include "host/kernel_tiles.h"

phi_unshifted_sums phi_sums_unshifted(const phi_rows *rows, const double *shift, int64_t position)
{
    const phi_matrix *x = &rows->x;
    const int64_t row = phi_row_number(rows, position);
    const bool sparse = x->layout == PHI_CSR;
    const phi_range cells = sparse ? phi_stored_cells(x, row) : (phi_range){0, x->columns};
    phi_unshifted_sums sums = {0, 0};
    for (int64_t at = cells.first; at < cells.end; at++) {
        const int64_t column = sparse ? phi_stored_column(x, at) : at;
        const double scale = rows->scale ? rows->scale[column] : 1;
        const double u =
            scale * (sparse ? phi_stored_value(x, at) : phi_element(phi_matrix_array(x), row, at));
        sums.square += u * u;
        if (shift) sums.dot_zero_row -= u * (shift[column] * scale);
    }
    return sums;
}

double phi_zero_row_square(const phi_rows *rows)
{
    double sum = 0;
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++) {
        const double z0 = rows->shift[j] * (rows->scale ? rows->scale[j] : 1);
        sum += z0 * z0;
    }
    return sum;
}

/* z0 is usually shorter than the rows. It is far longer only where a dense column has a large mean.
 * The limit accepts a loss of two bits before rows are made dense. */
bool phi_square_from_sums(phi_unshifted_sums sums, double zero_row_square, double *square)
{
    const double max_cancelled = 4;
    *square = sums.square + 2 * sums.dot_zero_row + zero_row_square;
    return zero_row_square <= max_cancelled * *square;
}

#include "solvers/linalg/lbfgs_block.h"

#include <math.h>

/* So many columns of an array, with one column for each problem. */
static phi_array by_problem(const phi_lbfgs_block *lbfgs, phi_array a, int64_t columns)
{
    if (!lbfgs->joint) return phi_column_range(a, 0, columns);
    return phi_array_of(a.memory, a.type, a.values, a.rows * columns, 1);
}

static phi_array scalars(const phi_lbfgs_block *lbfgs, phi_array a, int64_t row, int64_t columns)
{
    return phi_block(a, row, 0, 1, lbfgs->joint ? 1 : columns);
}

/* *scale = s.y / y.M y for the newest pair. */
static phi_status find_scale(const phi_lbfgs_block *lbfgs, phi_linear_map guess, phi_array spare,
                             phi_array scale)
{
    const int64_t columns = spare.columns;
    PHI_TRY(guess.apply(guess.state, phi_column_range(lbfgs->changes[0], 0, columns), spare));
    PHI_RUN(lbfgs->context, dots, scale, by_problem(lbfgs, lbfgs->changes[0], columns),
            by_problem(lbfgs, spare, columns));
    PHI_RUN(lbfgs->context, map, PHI_MAP_QUOTIENT, scale,
            scalars(lbfgs, lbfgs->inverses[0], 0, columns), scale);
    return PHI_OK;
}

phi_status phi_lbfgs_block_direction(phi_lbfgs_block *lbfgs, phi_linear_map guess,
                                     phi_array gradient, phi_array spare, phi_array *direction)
{
    phi_context *context = lbfgs->context;
    const int64_t columns = gradient.columns;
    *direction = phi_column_range(lbfgs->steps[lbfgs->capacity], 0, columns);
    if (lbfgs->count == 0) return guess.apply(guess.state, gradient, *direction);

    const phi_array q = by_problem(lbfgs, spare, columns);
    const phi_array z = by_problem(lbfgs, *direction, columns);
    const phi_array factor = scalars(lbfgs, lbfgs->shares, lbfgs->capacity, columns);
    PHI_TRY(find_scale(lbfgs, guess, spare, factor));
    PHI_RUN(context, copy, spare, gradient);
    for (int pair = 0; pair < lbfgs->count; pair++) {
        const phi_array share = scalars(lbfgs, lbfgs->shares, pair, columns);
        PHI_RUN(context, dots, share, by_problem(lbfgs, lbfgs->steps[pair], columns), q);
        PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, q,
                by_problem(lbfgs, lbfgs->changes[pair], columns), phi_repeated(share, q));
    }
    PHI_TRY(guess.apply(guess.state, spare, *direction));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, z, z, phi_repeated(factor, z));
    for (int pair = lbfgs->count - 1; pair >= 0; pair--) {
        PHI_RUN(context, dots, factor, by_problem(lbfgs, lbfgs->changes[pair], columns), z);
        PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, factor,
                scalars(lbfgs, lbfgs->shares, pair, columns),
                scalars(lbfgs, lbfgs->inverses[pair], 0, columns));
        PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, z,
                by_problem(lbfgs, lbfgs->steps[pair], columns), phi_repeated(factor, z));
    }
    return PHI_OK;
}

phi_array phi_lbfgs_block_room(phi_lbfgs_block *lbfgs, int64_t columns)
{
    if (lbfgs->count == lbfgs->capacity) lbfgs->count--;
    return phi_column_range(lbfgs->changes[lbfgs->capacity - 1], 0, columns);
}

static void last_to_front(phi_array *arrays, int count)
{
    const phi_array last = arrays[count - 1];
    memmove(arrays + 1, arrays, (size_t)(count - 1) * sizeof *arrays);
    arrays[0] = last;
}

/* The stored step is -s, so the stored change is -u, and no formula sees the signs. */
phi_status phi_lbfgs_block_remember(phi_lbfgs_block *lbfgs, double *products, phi_array *gradient)
{
    phi_context *context = lbfgs->context;
    const int64_t columns = gradient->columns;
    const phi_array earlier = *gradient;
    *gradient = phi_lbfgs_block_room(lbfgs, columns);
    lbfgs->changes[lbfgs->capacity - 1] = earlier;
    for (int64_t k = 0; k < columns; k++) {
        products[k] = 1 / products[k];
        if (products[k] > 0 && isfinite(products[k])) continue;
        lbfgs->count = 0;
        return PHI_OK;
    }
    last_to_front(lbfgs->steps, lbfgs->capacity + 1);
    last_to_front(lbfgs->changes, lbfgs->capacity);
    last_to_front(lbfgs->inverses, lbfgs->capacity);
    lbfgs->count++;
    const phi_array inverse = scalars(lbfgs, lbfgs->inverses[0], 0, columns);
    PHI_TRY(phi_upload(context, inverse, products));
    if (inverse.columns == 1) {
        PHI_RUN(context, combine, earlier, products[0], *gradient, -products[0], earlier);
        return PHI_OK;
    }
    PHI_RUN(context, combine, earlier, 1, *gradient, -1, earlier);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, earlier, earlier, phi_repeated(inverse, earlier));
    return PHI_OK;
}

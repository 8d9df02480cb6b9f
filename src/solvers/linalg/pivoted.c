/* Pivots are proposed a batch at a time and thinned by rejection, which gives them the law of
 * pivots drawn one by one and leaves the large products to GEMM. */
#include "solvers/linalg/pivoted.h"

enum { BATCH = 128 };

static int64_t batch_for(int64_t most)
{
    return phi_min(BATCH, most);
}

/* With the host's vectors and block, as on the CPU. */
double phi_pivoted_bytes(int64_t size, int64_t most)
{
    const double batch = (double)batch_for(most), batch_vectors = 8;
    return sizeof(double) * (5 * ((double)size + 1) + (double)most +
                             batch * ((double)most + 2 * batch + batch_vectors));
}

static phi_status add_work_space(const phi_points *points, phi_arena *arena, phi_pivoted *pivoted)
{
    const int64_t size = pivoted->factor.rows, most = pivoted->factor.columns;
    const int64_t batch = batch_for(most);
    PHI_TRY(phi_points_new(arena, &points->rows, batch, &pivoted->proposed));
    PHI_TRY(phi_arena_array(arena, PHI_I64, batch, 1, &pivoted->positions));
    PHI_TRY(phi_arena_array(arena, PHI_F64, batch, most, &pivoted->known));
    PHI_TRY(phi_arena_array(arena, PHI_F64, batch, batch, &pivoted->block));
    PHI_TRY(phi_arena_array(arena, PHI_F64, batch, 1, &pivoted->roots));
    PHI_TRY(phi_arena_array(arena, PHI_F64, 1, size, &pivoted->squares));
    PHI_TRY(PHI_ARENA_NEW(arena, batch, &pivoted->proposals));
    PHI_TRY(PHI_ARENA_NEW(arena, batch * batch, &pivoted->host_block));
    return PHI_ARENA_NEW(arena, size, &pivoted->host_vector);
}

phi_status phi_pivoted_new(const phi_weighted_kernel *matrix, phi_array factor, uint64_t seed,
                           phi_arena *arena, phi_pivoted *pivoted)
{
    enum { PIVOT_STREAM = 0x70697674 };
    const int64_t size = matrix->points->rows.count;
    double largest = 0;
    *pivoted = (phi_pivoted){
        .factor = factor, .whole = factor, .random = phi_random_of(seed, PIVOT_STREAM)};
    PHI_TRY(PHI_ARENA_NEW(arena, size, &pivoted->diagonal));
    PHI_TRY(phi_kernel_diagonal(matrix->evaluator, matrix->points, pivoted->diagonal, &largest));
    for (int64_t i = 0; i < size; i++)
        pivoted->diagonal[i] =
            fmax(pivoted->diagonal[i], 0) * (matrix->weights ? matrix->weights[i] : 1);
    PHI_TRY(PHI_ARENA_COPY(arena, pivoted->diagonal, size, &pivoted->unexplained));
    PHI_TRY(PHI_ARENA_NEW(arena, factor.columns, &pivoted->pivots));
    return add_work_space(matrix->points, arena, pivoted);
}

void phi_pivoted_next_panel(phi_pivoted *pivoted)
{
    pivoted->earlier += pivoted->rank;
    pivoted->diagonal += pivoted->rank;
    pivoted->unexplained += pivoted->rank;
    pivoted->rank = 0;
    pivoted->factor = phi_panel(pivoted->whole, pivoted->earlier);
    pivoted->squares.columns = pivoted->factor.rows;
}

phi_array phi_pivoted_columns(const phi_pivoted *pivoted, int64_t first)
{
    const phi_array panel = phi_panel(pivoted->whole, first);
    return phi_block(panel, pivoted->earlier - first, 0, pivoted->factor.rows,
                     first < pivoted->earlier ? panel.columns : pivoted->rank);
}

/* Leaves the running sums of the unexplained diagonal in host_vector, and gives the last. */
static double sum_unexplained(phi_pivoted *pivoted)
{
    double sum = 0;
    for (int64_t i = 0; i < pivoted->factor.rows; i++) {
        if (!(pivoted->unexplained[i] > PHI_NULL_SHARE * pivoted->diagonal[i]))
            pivoted->unexplained[i] = 0;
        sum += pivoted->unexplained[i];
        pivoted->host_vector[i] = sum;
    }
    return sum;
}

static int64_t draw(phi_pivoted *pivoted, double total)
{
    const double level = phi_random_uniform(&pivoted->random) * total;
    int64_t low = 0, high = pivoted->factor.rows - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (pivoted->host_vector[middle] > level)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* out = the columns of W K W - F F' at the first out.columns proposals: their own rows, or all. */
static phi_status unexplained_columns(phi_pivoted *pivoted, const phi_weighted_kernel *matrix,
                                      bool all_rows, phi_array out)
{
    phi_context *context = matrix->evaluator->context;
    const int64_t count = out.columns;
    const int64_t *positions = pivoted->positions.values;
    const phi_array roots = phi_row_range(pivoted->roots, 0, count);
    PHI_TRY(
        phi_points_pick(context, matrix->points, pivoted->proposals, count, &pivoted->proposed));
    PHI_TRY(phi_upload_numbers(context, pivoted->positions, pivoted->proposals, count));
    PHI_TRY(phi_kernel_tile(matrix->evaluator,
                            all_rows ? &matrix->points->rows : &pivoted->proposed.rows,
                            &pivoted->proposed, false, out));
    if (matrix->weights) {
        PHI_RUN(context, take, roots, matrix->roots, positions);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, out, out,
                phi_repeated(all_rows ? matrix->roots : roots, out));
        PHI_RUN(context, map, PHI_MAP_PRODUCT, out, out, phi_repeated(phi_transposed(roots), out));
    }
    for (int64_t first = 0; first < pivoted->earlier + pivoted->rank;
         first += pivoted->whole.columns) {
        const phi_array factor = phi_pivoted_columns(pivoted, first);
        const phi_array known = phi_block(pivoted->known, 0, 0, count, factor.columns);
        PHI_RUN(context, take, known, factor, positions);
        PHI_RUN(context, gemm, out, -1, all_rows ? factor : known, phi_transposed(known), 1);
    }
    return PHI_OK;
}

/* One step of Cholesky on a host matrix. */
static void eliminate(double *block, int64_t size, int64_t pivot)
{
    double *column = block + pivot * size;
    const double root = sqrt(column[pivot]);
    for (int64_t i = pivot; i < size; i++) column[i] /= root;
    for (int64_t j = pivot + 1; j < size; j++)
        for (int64_t i = j; i < size; i++) block[j * size + i] -= column[i] * column[j];
}

/* Accept each proposal with the share of its diagonal that the earlier ones have left. The accepted
 * move to the front, and their own Cholesky factor, packed, to the front of host_block. */
static int64_t thin(phi_pivoted *pivoted, int64_t count, int64_t most)
{
    double *block = pivoted->host_block;
    int64_t kept[BATCH], accepted = 0;
    for (int64_t j = 0; j < count; j++)
        pivoted->unexplained[pivoted->proposals[j]] = block[j * count + j];
    for (int64_t j = 0; j < count && pivoted->rank + accepted < most; j++) {
        const int64_t point = pivoted->proposals[j];
        const double level = phi_random_uniform(&pivoted->random) * pivoted->unexplained[point];
        if (!(block[j * count + j] > fmax(level, PHI_NULL_SHARE * pivoted->diagonal[point])))
            continue;
        eliminate(block, count, j);
        pivoted->proposals[accepted] = point;
        kept[accepted++] = j;
    }
    for (int64_t j = 0; j < accepted; j++)
        for (int64_t i = 0; i < accepted; i++)
            block[j * accepted + i] = block[kept[j] * count + kept[i]];
    return accepted;
}

static phi_status add_columns(phi_pivoted *pivoted, const phi_weighted_kernel *matrix,
                              int64_t count)
{
    phi_context *context = matrix->evaluator->context;
    const phi_array columns = phi_column_range(pivoted->factor, pivoted->rank, count);
    const phi_array rows = phi_transposed(columns);
    const phi_array triangle = phi_block(pivoted->block, 0, 0, count, count);
    PHI_TRY(unexplained_columns(pivoted, matrix, true, columns));
    PHI_TRY(phi_upload(context, triangle, pivoted->host_block));
    PHI_RUN(context, solve_triangular, triangle, false, rows);
    PHI_RUN(context, dots, pivoted->squares, rows, rows);
    PHI_TRY(phi_download(context, pivoted->host_vector, pivoted->squares));
    for (int64_t i = 0; i < columns.rows; i++) pivoted->unexplained[i] -= pivoted->host_vector[i];
    for (int64_t j = 0; j < count; j++) {
        pivoted->unexplained[pivoted->proposals[j]] = 0;
        pivoted->pivots[pivoted->rank++] = pivoted->proposals[j];
    }
    return PHI_OK;
}

phi_status phi_pivoted_extend(phi_pivoted *pivoted, const phi_weighted_kernel *matrix, int64_t most,
                              double enough)
{
    const int64_t batch = pivoted->block.rows;
    pivoted->left = sum_unexplained(pivoted);
    while (pivoted->rank < most && pivoted->left > enough) {
        for (int64_t j = 0; j < batch; j++) pivoted->proposals[j] = draw(pivoted, pivoted->left);
        PHI_TRY(unexplained_columns(pivoted, matrix, false, pivoted->block));
        PHI_TRY(phi_download(matrix->evaluator->context, pivoted->host_block, pivoted->block));
        const int64_t accepted = thin(pivoted, batch, most);
        if (accepted > 0) PHI_TRY(add_columns(pivoted, matrix, accepted));
        pivoted->left = sum_unexplained(pivoted);
    }
    return PHI_OK;
}

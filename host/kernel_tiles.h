/* Makes tiles of a kernel matrix on one thread: a strip of `rows` against a chunk of `columns`,
 * which is prepared once and serves many strips. */
#ifndef PHI_HOST_KERNEL_TILES_H
#define PHI_HOST_KERNEL_TILES_H

#include "host/host.h"

enum { PHI_TILE_GEMM_COLUMNS = 16 }; /* from so many vectors, tiles are multiplied by GEMM */

typedef enum phi_tile_method {
    PHI_TILE_DIRECT, /* register tiles over the transposed chunk */
    PHI_TILE_GEMM,   /* long rows: distances from norms and products */
    PHI_TILE_MIXED,  /* CSR rows against the transposed chunk */
    PHI_TILE_SPARSE  /* wide CSR: an index of the chunk's cells by column */
} phi_tile_method;

typedef struct phi_kernel_tiles {
    /* The plan */
    phi_kernel_function kernel;
    phi_measure measure;
    phi_rows rows, columns;
    phi_tile_method method;
    phi_type type;
    const phi_simd *simd, *simd_f64; /* for `type`, and for float64 */
    int64_t block_rows, block_columns;
    int64_t workspace_bytes;
    /* For dot products of rows that stay sparse: their shift, which is taken out of the rows, and
     * the background's square. */
    const double *deferred_shift;
    double zero_row_square;
    int64_t centre_at, row_block_at, column_block_at, norms_at,
        workspace_at; /* offsets in a part's scratch space */
    /* Of one part's copy */
    char *scratch;
    phi_rows column_block; /* the columns that are loaded */
} phi_kernel_tiles;

typedef struct phi_tile_request {
    const phi_kernel_function *kernel;
    const phi_rows *rows, *columns;
    phi_type arithmetic;     /* the tiles may come in float64 instead */
    int64_t bytes;           /* for one part, its tile included */
    bool whole_rows;         /* a tile has room for all the columns, however many chunks they are */
    int64_t product_columns; /* of what GEMM will multiply the tiles by, in the room; or 0 */
} phi_tile_request;

/* About how many cycles the whole matrix takes. */
double phi_kernel_cycles(const phi_rows *rows, const phi_rows *columns);

/* Whether tiles can use the zeros of these rows, if they are the request's `rows`. */
bool phi_suits_sparse_tiles(phi_shape rows);
/* The method for rows that have no shift. */
phi_tile_method phi_tile_method_for(phi_measure measure, phi_shape rows, phi_shape columns);

/* Choose the method and the sizes, and reserve what each part needs but for its tile. */
phi_kernel_tiles phi_plan_tiles(const phi_backend *backend, const phi_tile_request *request,
                                phi_team *team);

/* The nominal time of one value and its products with so many vectors (price.c). */
double phi_value_seconds(const phi_backend *backend, const phi_kernel_tiles *plan, int64_t vectors);

/* The row step of a tile with room for so many columns. */
int64_t phi_tile_stride(const phi_kernel_tiles *plan, int64_t columns);

phi_kernel_tiles phi_begin_tiles(const phi_kernel_tiles *plan, const phi_team *team, int part);
/* The room for phi_serial_product. */
void *phi_tile_workspace(const phi_kernel_tiles *tiles);
void phi_load_columns(phi_kernel_tiles *tiles, int64_t first, int64_t count);

/* Row-major `tile` = the kernel of its number of rows, from `first`, with the chunk. Columns before
 * `skip` may be left out. It must have room for whole panels. */
void phi_fill_tile(const phi_kernel_tiles *tiles, int64_t first, int64_t skip, phi_array tile);

/* ---- deferred_shift.c. With u = x * scale and the background z0 = -shift * scale, a row is u +
 * z0, and the dot product of two is u.u' + u.z0 + u'.z0 + z0.z0. */

typedef struct phi_unshifted_sums {
    double square, dot_zero_row; /* u.u and u.z0 */
} phi_unshifted_sums;

/* `shift` is optional, and stands in for the rows' own. */
phi_unshifted_sums phi_sums_unshifted(const phi_rows *rows, const double *shift, int64_t position);
double phi_zero_row_square(const phi_rows *rows);
/* Set *square to the shifted row's, and say whether the sums kept its digits. */
bool phi_square_from_sums(phi_unshifted_sums sums, double zero_row_square, double *square);

/* ---- sparse_tiles.c. Its tiles hold measures, not yet the kernel's values. */

int64_t phi_sparse_index_bytes(const phi_rows *columns, int64_t block_columns);
void phi_begin_sparse_tiles(const phi_kernel_tiles *tiles);
/* Replace the tiler's chunk in the index. */
void phi_index_columns(const phi_kernel_tiles *tiles, const phi_rows *column_block);
void phi_measure_sparse(const phi_kernel_tiles *tiles, const phi_rows *row_block, phi_array tile);

#endif

/* Tiles of a kernel matrix K(rows, columns), on one thread. A block of `columns` is packed once and
 * reused for many blocks of `rows`. */
#ifndef PHI_HOST_KERNEL_TILES_H
#define PHI_HOST_KERNEL_TILES_H

#include "host/host.h"

/* From so many vectors, GEMM's packing pays for itself in a tile's product with them. */
enum { PHI_TILE_GEMM_COLUMNS = 16 };

typedef enum phi_tile_method {
    PHI_TILE_DIRECT, /* differences or products, in register tiles over packed panels */
    PHI_TILE_GEMM,   /* long rows: distances from norms and products */
    PHI_TILE_MIXED,  /* CSR rows against dense packed panels */
    PHI_TILE_SPARSE  /* wide CSR on both sides: an inverted index of the column block */
} phi_tile_method;

typedef struct phi_kernel_tiles {
    /* The plan, which all parts share */
    phi_kernel_function kernel;
    phi_measure measure;
    phi_rows rows, columns;
    phi_tile_method method;
    phi_type type;
    const phi_simd *simd, *simd_f64; /* for `type`, and for float64 */
    int64_t block_rows, block_columns;
    int64_t workspace_bytes;
    /* For dot products of sparse rows: the shift that deferred_shift.c applies, and z0.z0. */
    const double *deferred_shift;
    double zero_row_square;
    int64_t centre_at, row_block_at, column_block_at, norms_at,
        workspace_at; /* offsets in a part's scratch space */
    /* Private to one part's copy */
    char *scratch;
    phi_rows column_block; /* the columns that are loaded */
} phi_kernel_tiles;

typedef struct phi_tile_request {
    const phi_kernel_function *kernel;
    const phi_rows *rows, *columns;
    phi_type arithmetic;     /* the tiles may come in float64 instead */
    int64_t bytes;           /* for one part, its tile included */
    bool whole_rows;         /* a tile spans all the columns, however many blocks they are */
    bool shares_rows;        /* the parts take blocks of rows in turn */
    int64_t product_columns; /* vectors that GEMM multiplies each tile by; or 0 */
} phi_tile_request;

/* About how many cycles the whole matrix takes. */
double phi_kernel_cycles(const phi_rows *rows, const phi_rows *columns);

/* Whether these rows are sparse enough to stay CSR, as the request's `rows`. */
bool phi_suits_sparse_tiles(phi_shape rows);
/* The method for rows that have no shift. */
phi_tile_method phi_tile_method_for(phi_measure measure, phi_shape rows, phi_shape columns);

/* Choose the method and the block sizes, and reserve each part's scratch space, except its tile. */
phi_kernel_tiles phi_plan_tiles(const phi_backend *backend, const phi_tile_request *request,
                                phi_team *team);

/* The nominal time of one value and its products with so many vectors (price.c). */
double phi_value_seconds(const phi_backend *backend, const phi_kernel_tiles *plan, int64_t vectors);

/* The row stride of a tile of so many columns. */
int64_t phi_tile_stride(const phi_kernel_tiles *plan, int64_t columns);

phi_kernel_tiles phi_begin_tiles(const phi_kernel_tiles *plan, const phi_team *team, int part);
/* The workspace for phi_serial_product, or NULL. */
void *phi_tile_workspace(const phi_kernel_tiles *tiles);
void phi_load_columns(phi_kernel_tiles *tiles, int64_t first, int64_t count);

/* Row-major `tile` = K(the rows from `first`, the loaded columns). Columns before `skip` may be
 * left out. Its rows must be padded to whole panels. */
void phi_fill_tile(const phi_kernel_tiles *tiles, int64_t first, int64_t skip, phi_array tile);

/* ---- deferred_shift.c. A standardised row is u + z0, with the sparse u = x * scale and the zero
 * row z0 = -shift * scale. The dot product of two is u.u' + u.z0 + u'.z0 + z0.z0. */

typedef struct phi_unshifted_sums {
    double square, dot_zero_row; /* u.u and u.z0 */
} phi_unshifted_sums;

/* `shift` is optional, and stands in for the rows' own. */
phi_unshifted_sums phi_sums_unshifted(const phi_rows *rows, const double *shift, int64_t position);
double phi_zero_row_square(const phi_rows *rows);
/* *square = |u + z0|^2. Returns false if cancellation has made it inaccurate. */
bool phi_square_from_sums(phi_unshifted_sums sums, double zero_row_square, double *square);

/* ---- sparse_tiles.c. Its tiles hold distances or dot products, before the kernel function. */

int64_t phi_sparse_index_bytes(const phi_rows *columns, int64_t block_columns);
void phi_begin_sparse_tiles(const phi_kernel_tiles *tiles);
/* Replace the loaded columns in the inverted index. */
void phi_index_columns(const phi_kernel_tiles *tiles, const phi_rows *column_block);
void phi_measure_sparse(const phi_kernel_tiles *tiles, const phi_rows *row_block, phi_array tile);

#endif

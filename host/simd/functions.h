/* What the files of this folder share. host/simd.h documents the entries of the table. */
#ifndef PHI_HOST_SIMD_FUNCTIONS_H
#define PHI_HOST_SIMD_FUNCTIONS_H

#include "host/simd/vector.h"

#define add_batch_values SIMD_NAME(add_batch_values)
#define add_to_sums SIMD_NAME(add_to_sums)
#define are_short_rows SIMD_NAME(are_short_rows)
#define are_valid SIMD_NAME(are_valid)
#define batch_adjoint SIMD_NAME(batch_adjoint)
#define batch_risk SIMD_NAME(batch_risk)
#define batch_scores SIMD_NAME(batch_scores)
#define batch_values SIMD_NAME(batch_values)
#define best_partner SIMD_NAME(best_partner)
#define block_adjoint SIMD_NAME(block_adjoint)
#define block_rows_of SIMD_NAME(block_rows_of)
#define block_scores SIMD_NAME(block_scores)
#define cached_dual_sums SIMD_NAME(cached_dual_sums)
#define cached_probe SIMD_NAME(cached_probe)
#define cached_row_map SIMD_NAME(cached_row_map)
#define cached_softmax_map SIMD_NAME(cached_softmax_map)
#define cached_softmax_probe SIMD_NAME(cached_softmax_probe)
#define cached_softmax_sums SIMD_NAME(cached_softmax_sums)
#define distances_from_products SIMD_NAME(distances_from_products)
#define dot_product SIMD_NAME(dot_product)
#define gemm_workspace_bytes SIMD_NAME(gemm_workspace_bytes)
#define gemv_axpyf SIMD_NAME(gemv_axpyf)
#define gemv_dotxf SIMD_NAME(gemv_dotxf)
#define kernel_values SIMD_NAME(kernel_values)
#define measure_sparse_rows SIMD_NAME(measure_sparse_rows)
#define measure_tiles SIMD_NAME(measure_tiles)
#define mixed_precision_adjoint SIMD_NAME(mixed_precision_adjoint)
#define open_batch SIMD_NAME(open_batch)
#define pack_micro_panels SIMD_NAME(pack_micro_panels)
#define pack_rows SIMD_NAME(pack_rows)
#define pack_slope_groups SIMD_NAME(pack_slope_groups)
#define packed_gemm SIMD_NAME(packed_gemm)
#define packed_trsm SIMD_NAME(packed_trsm)
#define packed_panel_adjoint SIMD_NAME(packed_panel_adjoint)
#define packed_panel_scores SIMD_NAME(packed_panel_scores)
#define pipeline_prefetch_bytes SIMD_NAME(pipeline_prefetch_bytes)
#define prefetch_batch_values SIMD_NAME(prefetch_batch_values)
#define row_moments SIMD_NAME(row_moments)
#define row_norms SIMD_NAME(row_norms)
#define run_pipeline_step SIMD_NAME(run_pipeline_step)
#define short_row_adjoint SIMD_NAME(short_row_adjoint)
#define short_row_scores SIMD_NAME(short_row_scores)
#define substitute_both_ways SIMD_NAME(substitute_both_ways)
#define sparse_adjoint SIMD_NAME(sparse_adjoint)
#define sparse_group_product SIMD_NAME(sparse_group_product)
#define sparse_scores SIMD_NAME(sparse_scores)
#define steepest_row SIMD_NAME(steepest_row)
#define touch_lines SIMD_NAME(touch_lines)
#define trapezoid_symv SIMD_NAME(trapezoid_symv)
#define unpack_micro_panel SIMD_NAME(unpack_micro_panel)
#define unpacked_syrk SIMD_NAME(unpacked_syrk)

enum {
    /* The width of measure.c's register tile, whose sums must fit AVX2's 16 registers. */
    PANEL_VECTORS = 2,
    PANEL = PANEL_VECTORS * LANES,
    /* BLIS's MR, the height of a micro-panel. With NR it fills three quarters of the registers. */
    MR = 3 * LANES,
    BLOCK_ROWS = 64 /* the most rows of a row-major block */
};

/* ---- pair_search.c */

int64_t steepest_row(phi_slope_search job);
int64_t best_partner(phi_partner_search job);

/* ---- gemv.c */

/* A line is a row of a row-major block, or a column of a column-major one. There are at most
 * BLOCK_ROWS, and they are processed in tiles of PHI_TILE_ROWS. */
typedef struct lines {
    const char *const *starts; /* padded to whole tiles */
    int64_t count, length, step;
    bool is_f32;                /* the cells are floats */
    const scalar *shift_along;  /* one for each position, */
    const scalar *shift_across; /* or one for each line, or neither */
    /* Lines to prefetch: the first `fetched`, half or all, of each tile of them. */
    const char *const *ahead;
    int fetched;
    bool scattered; /* the lines are not adjacent, so their ends need prefetching too */
} lines;

/* out[i] = line i . vector. A whole number of tiles is written. */
void gemv_dotxf(const lines *block, const scalar *vector, scalar *out);
/* sum += factors[i] line i. */
void gemv_axpyf(const lines *block, const scalar *factors, scalar *sum);

/* ---- batch.c */

/* Reads a batch in blocks that stay in the L1 cache between the scores and the adjoint. */
typedef struct batch_reader {
    const phi_row_batch *batch;
    int64_t block_rows;
    bool by_rows;
    bool reads_twice;
    lines rows;
    const char *starts[PHI_BATCH_ROWS + 3 * BLOCK_ROWS];
} batch_reader;

/* The rows of a dense block of about so many bytes. */
int64_t block_rows_of(const phi_matrix *x, int64_t bytes);
void open_batch(batch_reader *reader, const phi_row_batch *batch, bool reads_twice);
/* Gather a value for each of the batch's rows, from an array that starts at its first row. Returns
 * that array if it is already in order, else `buffer`. add_batch_values is the matching scatter. */
const double *batch_values(const phi_row_batch *batch, const double *values,
                           double *restrict buffer);
void add_batch_values(const phi_row_batch *batch, const double *values, double *out);
/* Prefetch the values of `count` rows from `first` in the next batch. `values` is indexed like the
 * matrix. */
void prefetch_batch_values(const phi_row_batch *batch, const double *values, int64_t first,
                           int64_t count);
/* For `count` rows from `first`. `scores` must be padded to whole tiles. */
void block_scores(batch_reader *reader, int64_t first, int64_t count, const scalar *coefficients,
                  scalar *scores);
void block_adjoint(batch_reader *reader, int64_t first, int64_t count, const scalar *factors,
                   scalar *gradient);

/* ---- pipeline.c, for a batch in streams whose rows are at least a vector long */

/* Score `count` rows from `first`, and add slopes times as many rows from `first - behind`. */
typedef struct pipeline_step {
    int64_t first, count, behind;
    int64_t ahead_bytes; /* from pipeline_prefetch_bytes */
    const scalar *coefficients, *slopes;
    scalar *scores, *gradient;
} pipeline_step;

int64_t pipeline_prefetch_bytes(const phi_matrix *x);
void run_pipeline_step(const phi_row_batch *batch, const pipeline_step *step);

/* ---- micro_panels.c */

/* The last micro-panel is padded with zeros. */
void pack_micro_panels(phi_array array, scalar *panels);
void unpack_micro_panel(const scalar *panel, phi_array array);

/* ---- The table's entries */

void packed_gemm(const phi_product *product, void *workspace);
int64_t gemm_workspace_bytes(int64_t rows, int64_t columns, int64_t depth);
void unpacked_syrk(const phi_syrk_job *syrk);
void packed_trsm(phi_array triangle, bool upper, phi_array b, void *workspace);
void trapezoid_symv(phi_array trapezoid, double factor, const void *vector, void *sums);
double batch_risk(const phi_row_batch *batch, const phi_candidate *candidate);
void pack_rows(const phi_rows *rows, const double *factors, phi_array out);
void pack_slope_groups(phi_array slopes, void *packed);
void packed_panel_scores(const phi_panel *panel, const void *slopes, const double *intercepts,
                         phi_array out);
void packed_panel_adjoint(const phi_panel *panel, phi_array factors, double factor, double unit,
                          void *room, phi_array out);
void measure_tiles(const phi_measure_job *job);
void kernel_values(const phi_kernel_function *kernel, void *measures, int64_t count);
void add_to_sums(double *sums, double unit, const void *values, int64_t count);
bool are_valid(const void *values, int64_t count, bool refuse_negative);
void row_norms(const void *a, int64_t rows, int64_t depth, void *out);
bool distances_from_products(const phi_measure_job *job, const void *a_norms, const void *b_norms,
                             double far);

#if IS_F64
void batch_scores(const phi_row_batch *batch, const double *coefficients, double *out);
double batch_adjoint(const phi_row_batch *batch, const double *factors, double *gradient);
void sparse_group_product(const phi_rows *rows, const phi_sparse_group *group, bool adjoint);
void sparse_scores(const phi_rows *rows, const double *coefficients, double *scores);
void sparse_adjoint(const phi_rows *rows, const double *factors, double *gradient);

/* ---- short_rows.c: the same, for a block that passes are_short_rows */

bool are_short_rows(const phi_rows *rows);
void short_row_scores(const phi_rows *rows, const double *coefficients, double *scores);
void short_row_adjoint(const phi_rows *rows, const double *factors, double *gradient);
void measure_sparse_rows(const phi_measure_job *job, const phi_rows *row_block,
                         const double *b_norms, double *zeros);
void row_moments(const phi_rows *rows, const double *weights, double *out);
void cached_row_map(const phi_cached_rows *rows, double *sums);
phi_probe cached_probe(const phi_cached_rows *rows, double step);
phi_dual_sums cached_dual_sums(const phi_cached_rows *rows, double shrink_positive,
                               double shrink_negative);
void cached_softmax_map(const phi_softmax_rows *rows, double *sums);
void substitute_both_ways(phi_array lower, double *b);
phi_probe cached_softmax_probe(const phi_softmax_rows *given, double step);
phi_dual_sums cached_softmax_sums(const phi_softmax_rows *rows, const phi_softmax_dual *dual);
double dot_product(const double *a, const double *b, int64_t count);
uint64_t touch_lines(const void *block, int64_t count);
#else
void mixed_precision_adjoint(phi_array tile, const double *factors, double *sums);
#endif

#endif

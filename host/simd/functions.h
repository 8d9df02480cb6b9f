/* What the files of this folder share. host/simd.h describes the entries of its table. */
#ifndef PHI_HOST_SIMD_FUNCTIONS_H
#define PHI_HOST_SIMD_FUNCTIONS_H

#include "host/simd/vector.h"

#define add_lines SIMD_NAME(add_lines)
#define add_span_values SIMD_NAME(add_span_values)
#define add_square SIMD_NAME(add_square)
#define add_symmetric_product SIMD_NAME(add_symmetric_product)
#define add_to_sums SIMD_NAME(add_to_sums)
#define are_short_rows SIMD_NAME(are_short_rows)
#define are_valid SIMD_NAME(are_valid)
#define block_adjoint SIMD_NAME(block_adjoint)
#define block_rows_of SIMD_NAME(block_rows_of)
#define block_scores SIMD_NAME(block_scores)
#define cached_dual_sums SIMD_NAME(cached_dual_sums)
#define cached_probe SIMD_NAME(cached_probe)
#define cached_row_map SIMD_NAME(cached_row_map)
#define distances_from_products SIMD_NAME(distances_from_products)
#define dot_lines SIMD_NAME(dot_lines)
#define dot_product SIMD_NAME(dot_product)
#define kernel_values SIMD_NAME(kernel_values)
#define measure_sparse_rows SIMD_NAME(measure_sparse_rows)
#define measure_tiles SIMD_NAME(measure_tiles)
#define multiply_arrays SIMD_NAME(multiply_arrays)
#define narrow_adjoint SIMD_NAME(narrow_adjoint)
#define open_span SIMD_NAME(open_span)
#define pack_ribbons SIMD_NAME(pack_ribbons)
#define pack_rows SIMD_NAME(pack_rows)
#define prefetch_span_values SIMD_NAME(prefetch_span_values)
#define product_room SIMD_NAME(product_room)
#define row_moments SIMD_NAME(row_moments)
#define row_norms SIMD_NAME(row_norms)
#define short_row_adjoint SIMD_NAME(short_row_adjoint)
#define short_row_scores SIMD_NAME(short_row_scores)
#define solve_small SIMD_NAME(solve_small)
#define span_adjoint SIMD_NAME(span_adjoint)
#define span_risk SIMD_NAME(span_risk)
#define span_scores SIMD_NAME(span_scores)
#define span_values SIMD_NAME(span_values)
#define sparse_adjoint SIMD_NAME(sparse_adjoint)
#define sparse_scores SIMD_NAME(sparse_scores)
#define step_along_strands SIMD_NAME(step_along_strands)
#define strand_lookahead SIMD_NAME(strand_lookahead)
#define touch_lines SIMD_NAME(touch_lines)
#define unpack_ribbon SIMD_NAME(unpack_ribbon)

enum {
    PANEL_VECTORS = 2,
    PANEL = PANEL_VECTORS * LANES,
    RIBBON = 3 * LANES,
    BLOCK_ROWS = 64 /* the most rows of a row-major block */
};

/* ---- lines.c */

/* Up to BLOCK_ROWS rows of a row-major block, or columns of a column-major one. */
typedef struct lines {
    const char *const *starts; /* a whole number of tiles */
    int64_t count, length, step;
    bool narrow;                /* the cells are floats */
    const scalar *shift_along;  /* one for each position, */
    const scalar *shift_across; /* or one for each line, or neither */
    /* Meanwhile the first `fetched` of each tile of these, half or all, are prefetched. */
    const char *const *ahead;
    int fetched;
    bool scattered; /* they do not follow lines that were prefetched */
} lines;

/* out[i] = line i . vector. A whole number of tiles is written. */
void dot_lines(const lines *block, const scalar *vector, scalar *out);
/* sum += factors[i] line i. */
void add_lines(const lines *block, const scalar *factors, scalar *sum);

/* ---- span.c */

/* Takes a span a block at a time: as many rows as the cache holds between two reads of them. */
typedef struct span_reader {
    const phi_span *span;
    int64_t block_rows;
    bool by_rows;
    bool reads_twice;
    lines rows;
    const char *starts[PHI_SPAN_ROWS + 3 * BLOCK_ROWS];
} span_reader;

/* The rows of a dense block of about so many bytes. */
int64_t block_rows_of(const phi_matrix *x, int64_t bytes);
void open_span(span_reader *reader, const phi_span *span, bool reads_twice);
/* A value for each of the span's rows, from an array that starts at its first: in place, or else
 * in `buffer`. And the reverse: adding them to such an array. */
const double *span_values(const phi_span *span, const double *values, double *restrict buffer);
void add_span_values(const phi_span *span, const double *values, double *out);
/* Of `count` rows from `first` in the span that follows; `values` is indexed like the matrix. */
void prefetch_span_values(const phi_span *span, const double *values, int64_t first, int64_t count);
/* For `count` rows from `first`. `scores` needs room for a whole number of tiles. */
void block_scores(span_reader *reader, int64_t first, int64_t count, const scalar *coefficients,
                  scalar *scores);
void block_adjoint(span_reader *reader, int64_t first, int64_t count, const scalar *factors,
                   scalar *gradient);

/* ---- strands.c, for a span in strands whose rows are at least a vector long */

/* Score `count` rows from `first`, and add slopes times as many rows from `first - behind`. */
typedef struct strand_step {
    int64_t first, count, behind;
    int64_t ahead_bytes; /* from strand_lookahead */
    const scalar *coefficients, *slopes;
    scalar *scores, *gradient;
} strand_step;

int64_t strand_lookahead(const phi_matrix *x);
void step_along_strands(const phi_span *span, const strand_step *step);

/* ---- ribbons.c */

/* The last ribbon is filled up with zeros. */
void pack_ribbons(phi_array array, scalar *ribbons);
void unpack_ribbon(const scalar *ribbon, phi_array array);

/* ---- The table's entries */

void multiply_arrays(const phi_product *product, void *room);
int64_t product_room(int64_t rows, int64_t columns, int64_t depth);
void add_square(const phi_square *square);
void solve_small(phi_array triangle, bool upper, phi_array b, void *room);
void add_symmetric_product(phi_array trapezoid, double factor, const void *vector, void *sums);
double span_risk(const phi_span *span, const phi_candidate *candidate);
void pack_rows(const phi_rows *rows, const double *factors, phi_array out);
void measure_tiles(const phi_measure_job *job);
void kernel_values(const phi_kernel_function *kernel, void *measures, int64_t count);
void add_to_sums(double *sums, double unit, const void *values, int64_t count);
bool are_valid(const void *values, int64_t count, bool refuse_negative);
void row_norms(const void *a, int64_t rows, int64_t depth, void *out);
bool distances_from_products(const phi_measure_job *job, const void *a_norms, const void *b_norms,
                             double far);

#if IS_F64
void span_scores(const phi_span *span, const double *coefficients, double *out);
double span_adjoint(const phi_span *span, const double *factors, double *gradient);
void sparse_scores(const phi_rows *rows, const double *coefficients, double *scores);
void sparse_adjoint(const phi_rows *rows, const double *factors, double *gradient);

/* ---- short_rows.c: the same, for a block that are_short_rows */

bool are_short_rows(const phi_rows *rows);
void short_row_scores(const phi_rows *rows, const double *coefficients, double *scores);
void short_row_adjoint(const phi_rows *rows, const double *factors, double *gradient);
void measure_sparse_rows(const phi_measure_job *job, const phi_rows *strip, const double *b_norms,
                         double *zeros);
void row_moments(const phi_rows *rows, const double *weights, double *out);
void cached_row_map(const phi_cached_rows *rows);
phi_probe cached_probe(const phi_cached_rows *rows, double step);
phi_dual_sums cached_dual_sums(const phi_cached_rows *rows, double shrink_positive,
                               double shrink_negative);
double dot_product(const double *a, const double *b, int64_t count);
uint64_t touch_lines(const void *block, int64_t count);
#else
void narrow_adjoint(phi_array tile, const double *factors, double *sums);
#endif

#endif

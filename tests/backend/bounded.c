#include "bounded.h"

#include "core/arena.h"
#include "subject.h"

#include <float.h>
#include <math.h>

static phi_type current_arithmetic = PHI_F64;
static phi_arena arena;

double epsilon_of(phi_type type)
{
    return type == PHI_F32 ? FLT_EPSILON : DBL_EPSILON;
}

void use_arithmetic(phi_type type)
{
    current_arithmetic = type;
}

phi_type arithmetic(void)
{
    return current_arithmetic;
}

double rounding(double steps, long double magnitude)
{
    /* Far above DBL_MIN, so that products of bounds are not subnormal and slow. */
    const double underflow = current_arithmetic == PHI_F32 ? FLT_MIN : 1e-100;
    return steps * (epsilon_of(current_arithmetic) * fabs((double)magnitude) + underflow);
}

static double largest(bounded a)
{
    return fabs((double)a.value) + a.error;
}

bounded exactly(long double value)
{
    return (bounded){value, 0};
}

bounded negated(bounded a)
{
    return (bounded){-a.value, a.error};
}

bounded plus(bounded a, bounded b)
{
    return (bounded){a.value + b.value, a.error + b.error + rounding(2, largest(a) + largest(b))};
}

bounded times(bounded a, bounded b)
{
    const double inherited = largest(a) * b.error + fabs((double)b.value) * a.error;
    return (bounded){a.value * b.value, inherited + rounding(2, largest(a) * largest(b))};
}

bounded spanning(long double middle, long double one_end, long double other_end)
{
    return (bounded){middle, (double)fmaxl(fabsl(one_end - middle), fabsl(other_end - middle))};
}

void add_term(running_sum *sum, bounded term)
{
    sum->total.value += term.value;
    sum->total.error += term.error;
    sum->magnitude += largest(term);
    sum->terms++;
}

bounded total_of(running_sum sum)
{
    return (bounded){sum.total.value, sum.total.error + rounding(sum.terms, sum.magnitude)};
}

void *scratch(int64_t count, size_t item_bytes)
{
    void *items = NULL;
    SUCCEEDS(phi_arena_host(&arena, phi_max(count, 1), item_bytes, &items));
    return items;
}

void free_scratch(void)
{
    phi_arena_rewind(&arena, NULL);
}

table zeros(int64_t rows, int64_t columns)
{
    return (table){scratch(rows * columns, sizeof(bounded)), rows, columns, 1, rows};
}

table constant(int64_t rows, int64_t columns, bounded value)
{
    const table one_cell = zeros(1, 1);
    *one_cell.cells = value;
    return (table){one_cell.cells, rows, columns, 0, 0};
}

table transposed(table t)
{
    return (table){t.cells, t.columns, t.rows, t.column_step, t.row_step};
}

table side_by_side(table left, table right)
{
    const table both = zeros(left.rows, left.columns + right.columns);
    for (int64_t j = 0; j < both.columns; j++)
        for (int64_t i = 0; i < both.rows; i++)
            *at(both, i, j) = j < left.columns ? *at(left, i, j) : *at(right, i, j - left.columns);
    return both;
}

__attribute__((flatten)) table product(table a, table b)
{
    const table out = zeros(a.rows, b.columns);
    for (int64_t j = 0; j < out.columns; j++) {
        for (int64_t i = 0; i < out.rows; i++) {
            running_sum sum = {0};
            for (int64_t k = 0; k < a.columns; k++)
                add_term(&sum, times(*at(a, i, k), *at(b, k, j)));
            *at(out, i, j) = total_of(sum);
        }
    }
    return out;
}

table combined(double alpha, table a, double beta, table b)
{
    const table out = zeros(a.rows, a.columns);
    for (int64_t j = 0; j < out.columns; j++) {
        for (int64_t i = 0; i < out.rows; i++) {
            const bounded second = beta == 0 ? exactly(0) : times(exactly(beta), *at(b, i, j));
            *at(out, i, j) = plus(times(exactly(alpha), *at(a, i, j)), second);
        }
    }
    return out;
}

table accumulated(table start, table addend, int64_t terms)
{
    const table out = zeros(start.rows, start.columns);
    for (int64_t j = 0; j < out.columns; j++) {
        for (int64_t i = 0; i < out.rows; i++) {
            const bounded a = *at(start, i, j), b = *at(addend, i, j);
            const double cost = (double)(terms + 1) * DBL_EPSILON * (largest(a) + largest(b));
            *at(out, i, j) = (bounded){a.value + b.value, a.error + b.error + cost};
        }
    }
    return out;
}

double cell_of(phi_array a, int64_t row, int64_t column)
{
    const int64_t k = row * a.row_step + column * a.column_step;
    switch (a.type) {
    case PHI_F32: return ((const float *)a.values)[k];
    case PHI_I32: return ((const int32_t *)a.values)[k];
    case PHI_I64: return (double)((const int64_t *)a.values)[k];
    default: return ((const double *)a.values)[k];
    }
}

void set_cell(phi_array a, int64_t row, int64_t column, double value)
{
    const int64_t k = row * a.row_step + column * a.column_step;
    switch (a.type) {
    case PHI_F32: ((float *)a.values)[k] = (float)value; break;
    case PHI_I32: ((int32_t *)a.values)[k] = (int32_t)value; break;
    case PHI_I64: ((int64_t *)a.values)[k] = (int64_t)value; break;
    default: ((double *)a.values)[k] = value;
    }
}

table table_of(phi_array a)
{
    const table t = zeros(a.rows, a.columns);
    for (int64_t j = 0; j < a.columns; j++)
        for (int64_t i = 0; i < a.rows; i++) *at(t, i, j) = exactly(cell_of(a, i, j));
    return t;
}

/* Numbers that carry a bound on a backend's rounding error. The reference computes in long double,
 * and each step adds what the same step may cost a backend, whatever order it takes. */
#ifndef PHI_TESTS_BOUNDED_H
#define PHI_TESTS_BOUNDED_H

#include "core/array.h"

typedef struct bounded {
    long double value;
    double error;
} bounded;

/* The spacing of a type's numbers at 1. It is two roundings, which covers second-order terms. */
double epsilon_of(phi_type type);

/* The type that the backend computes in; float64 until this is called. */
void use_arithmetic(phi_type type);
phi_type arithmetic(void);

/* What `steps` roundings of numbers up to `magnitude` may cost, underflow included. */
double rounding(double steps, long double magnitude);

bounded exactly(long double value);
bounded negated(bounded a);
/* These two allow for rounding their operands to the arithmetic, too. */
bounded plus(bounded a, bounded b);
bounded times(bounded a, bounded b);

/* A function's value, given those at the two ends of its argument's range. It must be monotone or
 * convex there. */
bounded spanning(long double middle, long double one_end, long double other_end);

/* A sum in any order. Start it at zero. */
typedef struct running_sum {
    bounded total;
    double magnitude, terms;
} running_sum;

void add_term(running_sum *sum, bounded term);
bounded total_of(running_sum sum);

/* A matrix of such numbers. Tables, like all that `scratch` gives, live until free_scratch. */
typedef struct table {
    bounded *cells;
    int64_t rows, columns;
    int64_t row_step, column_step;
} table;

void *scratch(int64_t count, size_t item_bytes);
void free_scratch(void);

static inline bounded *at(table t, int64_t row, int64_t column)
{
    return t.cells + row * t.row_step + column * t.column_step;
}

table zeros(int64_t rows, int64_t columns);
table constant(int64_t rows, int64_t columns, bounded value);
table transposed(table t);
table side_by_side(table left, table right);
table product(table a, table b);
/* alpha a + beta b. With beta 0, b is not read. */
table combined(double alpha, table a, double beta, table b);
/* start + addend, where a backend may add the addend's `terms` to the start one by one. */
table accumulated(table start, table addend, int64_t terms);

/* Cells of a host array of any type. */
double cell_of(phi_array a, int64_t row, int64_t column);
void set_cell(phi_array a, int64_t row, int64_t column, double value);
table table_of(phi_array a);

#endif

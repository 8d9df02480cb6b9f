/* Dense algebra. Products are held to their rounding bounds, factorisations to residuals. */
#include "draw.h"

TestSuite(algebra, .timeout = CONFORMANCE_TIMEOUT);

/* LAPACK's own tests accept a residual of this many times order * epsilon * norm. */
enum { ACCEPTED_RATIO = 30 };

static int64_t draw_order(void)
{
    const int64_t order = draw_size((int64_t)(3 * cbrt((double)current.work)) / 2);
    describe(" %ld", order);
    return order;
}

static phi_type choose_type(void)
{
    use_arithmetic(matrix_type(0));
    return arithmetic();
}

static void spoil_upper(phi_array a)
{
    for (int64_t j = 0; j < a.columns; j++)
        for (int64_t i = 0; i < j; i++) set_cell(a, i, j, NAN);
}

/* The whole matrix that a lower triangle stands for. */
static table from_lower(phi_array a, bool symmetric)
{
    const table whole = table_of(a);
    for (int64_t j = 0; j < whole.columns; j++)
        for (int64_t i = 0; i < j; i++)
            *at(whole, i, j) = symmetric ? *at(whole, j, i) : exactly(0);
    return whole;
}

static operand *draw_lower(role use, int64_t order, double added_to_diagonal)
{
    operand *a = new_operand(use, arithmetic(), order, order, BY_COLUMNS);
    spoil_upper(a->before);
    for (int64_t i = 0; i < order; i++)
        set_cell(a->before, i, i, cell_of(a->before, i, i) + added_to_diagonal);
    return a;
}

/* Diagonally dominant, and so positive definite and well conditioned. */
static operand *draw_dominant(role use, int64_t order)
{
    return draw_lower(use, order, (double)order + 1);
}

static double draw_beta(void)
{
    const double betas[] = {0, 1, -0.5};
    return DRAW_FROM(betas);
}

/* alpha product + beta out, where BLAS may add the product's terms to beta out one by one. */
static table updated(double alpha, table a, table b, double beta, const operand *out)
{
    const table wanted = combined(alpha, product(a, b), beta, table_of(out->before));
    for (int64_t j = 0; j < wanted.columns; j++)
        for (int64_t i = 0; i < wanted.rows; i++)
            at(wanted, i, j)->error += rounding((double)a.columns, beta);
    return wanted;
}

CONFORMANCE(algebra, gemm, 36)
{
    const phi_type type = choose_type();
    const int64_t rows = draw_order(), columns = one_in(3) ? 1 : draw_order();
    const int64_t terms = one_in(6) ? 0 : draw_order();
    const double alpha = draw_uniform(), beta = draw_beta();
    const operand *a = new_operand(INPUT, type, rows, terms, EITHER_ORDER);
    const operand *b = new_operand(INPUT, type, terms, columns, EITHER_ORDER);
    const operand *out =
        new_operand(beta == 0 ? OUTPUT : UPDATED, type, rows, columns, EITHER_ORDER);

    RUN(gemm, out->array, alpha, a->array, b->array, beta);

    EXPECT(out, updated(alpha, table_of(a->before), table_of(b->before), beta, out));
}

CONFORMANCE(algebra, syrk_and_symm, 24)
{
    const phi_type type = choose_type();
    const int64_t order = draw_order(), columns = one_in(3) ? 1 : draw_order();
    const double alpha = draw_uniform(), beta = draw_beta();
    const role use = beta == 0 ? OUTPUT : UPDATED;
    if (current.number / 2 % 2) {
        const operand *a = new_operand(INPUT, type, order, columns, EITHER_ORDER);
        const operand *out = new_operand(use, type, order, order, BY_COLUMNS);
        RUN(syrk, out->array, alpha, a->array, beta);
        const table given = table_of(a->before);
        expect_cells("syrk", out->after, updated(alpha, given, transposed(given), beta, out),
                     LOWER_TRIANGLE);
    } else {
        const operand *a = draw_lower(INPUT, order, 0);
        const operand *b = new_operand(INPUT, type, order, columns, BY_COLUMNS);
        const operand *out = new_operand(use, type, order, columns, BY_COLUMNS);
        RUN(symm, out->array, alpha, a->array, b->array, beta);
        EXPECT(out, updated(alpha, from_lower(a->before, true), table_of(b->before), beta, out));
    }
}

static double norm_of(table t)
{
    long double squares = 0;
    for (int64_t j = 0; j < t.columns; j++)
        for (int64_t i = 0; i < t.rows; i++) squares += at(t, i, j)->value * at(t, i, j)->value;
    return (double)sqrtl(squares);
}

/* In the Frobenius norm, for a problem of this order. */
static void expect_close(const char *what, table got, table wanted, int64_t order)
{
    const double residual = norm_of(combined(1, got, -1, wanted));
    const double bound = rounding(ACCEPTED_RATIO * (double)order, norm_of(wanted));
    REQUIRE(residual <= bound, "%s is off by %g, which is over %g", what, residual, bound);
}

static table diagonal_matrix(table values)
{
    const table diagonal = zeros(values.rows, values.rows);
    for (int64_t i = 0; i < values.rows; i++) *at(diagonal, i, i) = *at(values, i, 0);
    return diagonal;
}

static void expect_orthonormal(const char *what, table columns)
{
    const table identity = diagonal_matrix(constant(columns.columns, 1, exactly(1)));
    expect_close(what, product(transposed(columns), columns), identity, columns.rows);
}

static phi_status factor(phi_array a, bool expected)
{
    bool factored = !expected;
    const phi_status status = current.backend->ops->cholesky(current.backend, a, &factored);
    REQUIRE(status != PHI_OK || factored == expected, "factored is %d", factored);
    return status;
}

CONFORMANCE(algebra, cholesky, 24)
{
    choose_type();
    const int64_t order = draw_order();
    const operand *a = draw_dominant(UPDATED, order);
    if (order > 0 && current.number / 2 % 2) {
        const double spoilers[] = {NAN, INFINITY, -1e6};
        const int64_t row = draw_below(order), column = one_in(2) ? row : draw_below(row + 1);
        set_cell(a->before, row, column, spoilers[current.number / 4 % 3]);
        describe(" with %g at (%ld, %ld)", cell_of(a->before, row, column), row, column);
        ATTEMPT(factor(a->array, false));
        return;
    }

    ATTEMPT(factor(a->array, true));

    const table lower = from_lower(a->after, false);
    expect_close("L L'", product(lower, transposed(lower)), from_lower(a->before, true), order);
}

CONFORMANCE(algebra, solve_triangular, 24)
{
    const phi_type type = choose_type();
    const int64_t order = draw_order(), columns = one_in(3) ? 1 : draw_order();
    const bool transpose = one_in(2);
    const operand *lower = draw_dominant(INPUT, order);
    const operand *b = new_operand(UPDATED, type, order, columns, EITHER_ORDER);

    RUN(solve_triangular, lower->array, transpose, b->array);

    const table l = from_lower(lower->before, false);
    expect_close("L x", product(transpose ? transposed(l) : l, table_of(b->after)),
                 table_of(b->before), order);
}

static operand *draw_side_by_side(role use, phi_type type, int64_t order, int64_t count)
{
    operand *a = new_operand(use, type, order, order * count, BY_COLUMNS);
    for (int64_t j = 0; j < order * count; j++)
        set_cell(a->before, j % order, j, (double)order + 1);
    return a;
}

static table lower_of(phi_array all, int64_t which, bool mirror)
{
    return from_lower(phi_column_range(all, which * all.rows, all.rows), mirror);
}

CONFORMANCE(algebra, cholesky_each, 12)
{
    enum { COUNT = 5 };
    const phi_type type = choose_type();
    const int64_t order = 1 + draw_order() / 2, spoilt = draw_below(2 * COUNT);
    const operand *a = draw_side_by_side(UPDATED, type, order, COUNT);
    if (spoilt < COUNT)
        set_cell(a->before, order - 1, spoilt * order + draw_below(order), one_in(2) ? NAN : -1e6);
    bool factored[COUNT] = {0};

    RUN(cholesky_each, a->array, factored);

    for (int64_t n = 0; n < COUNT; n++) {
        REQUIRE(factored[n] == (n != spoilt), "matrix %ld is misjudged", n);
        if (n == spoilt) continue;
        const table lower = lower_of(a->after, n, false);
        expect_close("L L'", product(lower, transposed(lower)), lower_of(a->before, n, true),
                     order);
    }
}

CONFORMANCE(algebra, solve_each, 16)
{
    enum { COUNT = 3 };
    const int64_t order = draw_order(), columns = draw_size(9);
    const operand *factors = draw_side_by_side(INPUT, draw_type(), order, COUNT);
    const operand *b = new_operand(UPDATED, PHI_F64, order, columns, BY_COLUMNS);
    int64_t *which = scratch(columns, sizeof *which);
    for (int64_t j = 0; j < columns; j++) which[j] = draw_below(COUNT);

    RUN(solve_each, factors->array, which, b->array);

    for (int64_t j = 0; j < columns; j++) {
        const table lower = lower_of(factors->before, which[j], false);
        expect_close("L L' x",
                     product(lower, product(transposed(lower), table_of(phi_column(b->after, j)))),
                     table_of(phi_column(b->before, j)), order);
    }
}

static operand *draw_tall(void)
{
    const int64_t columns = draw_order(), rows = columns + (one_in(4) ? 0 : draw_order());
    operand *a = new_operand(UPDATED, PHI_F64, rows, columns, BY_COLUMNS);
    for (int64_t i = 0; i < rows && columns > 1 && current.number % 3 == 0; i++)
        set_cell(a->before, i, 1, cell_of(a->before, i, 0)); /* a lost rank */
    return a;
}

static void check_qr(void)
{
    const operand *a = draw_tall();

    RUN(qr, a->array);

    const table given = table_of(a->before);
    const table r_transposed =
        from_lower(phi_transposed(phi_row_range(a->after, 0, given.columns)), false);
    expect_close("R' R", product(r_transposed, transposed(r_transposed)),
                 product(transposed(given), given), given.rows);
}

static void expect_sorted(phi_array values, double direction)
{
    for (int64_t i = 1; i < values.rows; i++)
        REQUIRE(direction * cell_of(values, i - 1, 0) <= direction * cell_of(values, i, 0),
                "value %ld is out of order", i);
}

static void check_eigen(void)
{
    const int64_t order = draw_order();
    const operand *a = draw_lower(UPDATED, order, 0), *values = new_vector(OUTPUT, order);

    RUN(eigen, a->array, values->array);

    const table vectors = table_of(a->after);
    const table scaled = product(vectors, diagonal_matrix(table_of(values->after)));
    expect_close("V D V'", product(scaled, transposed(vectors)), from_lower(a->before, true),
                 order);
    expect_orthonormal("V' V", vectors);
    expect_sorted(values->after, 1);
}

static void check_svd(void)
{
    const operand *a = draw_tall();
    const int64_t rows = a->array.rows, columns = a->array.columns;
    const operand *u = new_operand(OUTPUT, PHI_F64, rows, columns, BY_COLUMNS);
    const operand *vt = new_operand(OUTPUT, PHI_F64, columns, columns, BY_COLUMNS);
    const operand *values = new_vector(OUTPUT, columns);

    RUN(svd, a->array, u->array, values->array, vt->array);

    const table scaled = product(table_of(u->after), diagonal_matrix(table_of(values->after)));
    expect_close("U S V'", product(scaled, table_of(vt->after)), table_of(a->before), rows);
    expect_orthonormal("U' U", table_of(u->after));
    expect_orthonormal("V V'", table_of(vt->after));
    expect_sorted(values->after, -1);
    REQUIRE(columns == 0 || cell_of(values->after, columns - 1, 0) >= 0, "a negative value");
}

CONFORMANCE(algebra, qr_eigen_and_svd, 24)
{
    case_function *const checks[] = {check_qr, check_eigen, check_svd, check_qr};
    checks[current.number % (sizeof checks / sizeof *checks)]();
}

/* Checks of the passes over rows, with one form of rows for each of a GPU's code paths. */
#include "check/checks.h"

static const phi_row_form forms[] = {
    {"row-major float32", {1100, 20, PHI_F32, PHI_ROW_MAJOR, 0}, false, false},
    {"listed row-major float64", {900, 7, PHI_F64, PHI_ROW_MAJOR, 0}, true, true},
    {"column-major float32", {700, 13, PHI_F32, PHI_COLUMN_MAJOR, 0}, false, true},
    {"wide row-major float64", {21, 300, PHI_F64, PHI_ROW_MAJOR, 0}, false, true},
    {"listed CSR float64", {600, 40, PHI_F64, PHI_CSR, 4}, true, true},
    {"wide CSR float32", {300, 530, PHI_F32, PHI_CSR, 8}, false, false},
};
enum { FORMS = sizeof forms / sizeof *forms, WIDE_CSR = FORMS - 1 };

/* One vector has kernels of its own, and many go to cuBLAS. */
static const int64_t vector_counts[FORMS] = {1, 1, 3, 12, 2, 1};

static void show_fault(phi_trial *trial, const phi_matrix *x, bool refuse_negative)
{
    phi_fault fault = {PHI_FAULT_INDEX, -1, -1};
    TRIAL_RUN(trial, find_fault, x, refuse_negative, &fault);
    const double found[] = {fault.kind, fault.kind == PHI_FAULT_NONE ? 0 : (double)fault.row};
    phi_trial_show_numbers(trial, found, 2, 0);
}

static void check_find_fault(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) {
        const phi_matrix x = phi_trial_rows(trial, &forms[i]).x;
        show_fault(trial, &x, false);
        show_fault(trial, &x, true);
        const phi_array cells = phi_array_of(x.memory, x.type, x.values, x.rows, 1);
        TRIAL_RUN(trial, fill, phi_row_range(cells, x.rows - 1, 1), NAN);
        show_fault(trial, &x, false);
    }
}

/* The CPU lacks this operation, so its reference marks the row that find_fault reports. */
static void check_mark_faults(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) {
        const phi_matrix x = phi_trial_rows(trial, &forms[i]).x;
        const phi_rows rows = phi_all_rows(&x);
        const phi_array out = phi_trial_array(trial, PHI_F64, x.rows, 2);
        phi_fault fault = {PHI_FAULT_NONE, 0, 0};
        TRIAL_RUN(trial, fill, phi_array_of(x.memory, x.type, x.values, 1, 1), NAN);
        TRIAL_RUN(trial, find_fault, &x, false, &fault);
        if (trial->context->backend.ops->mark_faults)
            TRIAL_RUN(trial, mark_faults, &rows, out);
        else
            TRIAL_RUN(trial, fill, phi_row_range(out, fault.row, 1), NAN);
        TRIAL_RUN(trial, map, PHI_MAP_EQUAL, out, out, out);
        phi_trial_show(trial, out, 0);
    }
}

static void check_moments(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) {
        const phi_rows rows = phi_trial_rows(trial, &forms[i]);
        const phi_array out = phi_trial_array(trial, PHI_F64, rows.x.columns, PHI_MOMENTS);
        TRIAL_RUN(trial, moments, &rows, phi_trial_weights(trial, rows.x.rows), out);
        phi_trial_show(trial, out, phi_trial_bound(PHI_F64));
    }
}

/* Small enough that scores are of the order of 1. */
static phi_array draw_coefficients(phi_trial *trial, const phi_rows *rows, int64_t vectors)
{
    const double most = 2 / sqrt(phi_rows_shape(rows).cells_a_row);
    return phi_trial_between(trial, rows->x.columns + 1, vectors, -most, most);
}

enum { CLASSES = 9 };

static void show_risk(phi_trial *trial, const phi_rows *rows, phi_loss loss, int64_t candidates)
{
    static const double classes[CLASSES] = {-1, 1, 2, 3, 4, 5, 6, 7, 8};
    const phi_array names = phi_trial_place(trial, PHI_F64, phi_host_array(classes, CLASSES, 1));
    const phi_row_function function = {.loss = phi_loss_shape_of(loss, 1),
                                       .targets = phi_trial_labels(trial, rows->x.rows),
                                       .positives = names.values,
                                       .weights = phi_trial_weights(trial, rows->x.rows)};
    const phi_array coefficients = draw_coefficients(trial, rows, candidates);
    const phi_array sums =
        phi_trial_array(trial, PHI_F64, rows->x.columns + PHI_EXTRA_SUMS, candidates);
    const phi_array scores = phi_trial_array(trial, PHI_F64, rows->count, candidates);
    TRIAL_RUN(trial, risk, rows, &function, coefficients, rows->x.type, true, false, sums, scores);
    phi_trial_show(trial, sums, phi_trial_bound(rows->x.type));
    phi_trial_show(trial, scores, phi_trial_bound(rows->x.type));
}

/* The kinked loss is checked in float64, where rounding moves no row across the kink. */
static void check_risk(phi_trial *trial)
{
    static const phi_loss losses[FORMS] = {PHI_LOSS_LOGISTIC, PHI_LOSS_HINGE,
                                           PHI_LOSS_HUBER,    PHI_LOSS_EXPONENTIAL,
                                           PHI_LOSS_LOGISTIC, PHI_LOSS_SQUARE};
    for (int i = 0; i < FORMS; i++) {
        const phi_rows rows = phi_trial_rows(trial, &forms[i]);
        show_risk(trial, &rows, losses[i], phi_min(vector_counts[i], 3));
        show_risk(trial, &rows, i % 3 == 1 ? PHI_LOSS_LOGISTIC : PHI_LOSS_SOFTMAX, CLASSES);
    }
}

static void check_risk_means(phi_trial *trial)
{
    enum { COLUMNS = 300, CANDIDATES = 3 };
    const phi_array sums = phi_trial_between(trial, COLUMNS + PHI_EXTRA_SUMS, CANDIDATES, 1, 2);
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array risk = phi_trial_array(trial, type, 1, CANDIDATES);
        const phi_array gradient = phi_trial_array(trial, type, COLUMNS + 1, CANDIDATES);
        TRIAL_RUN(trial, risk_means, sums, risk, gradient);
        phi_trial_show(trial, risk, phi_trial_bound(type));
        phi_trial_show(trial, gradient, phi_trial_bound(type));
    }
}

static void check_scores(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) {
        const phi_rows rows = phi_trial_rows(trial, &forms[i]);
        const phi_array coefficients = draw_coefficients(trial, &rows, vector_counts[i]);
        for (phi_type arithmetic = PHI_F64; arithmetic <= PHI_F32; arithmetic++) {
            const phi_array out = phi_trial_array(trial, PHI_F64, rows.count, vector_counts[i]);
            TRIAL_RUN(trial, scores, &rows, coefficients, arithmetic, out);
            phi_trial_show(trial, out, phi_trial_bound(arithmetic));
        }
    }
}

static void show_adjoint(phi_trial *trial, int form)
{
    const phi_rows rows = phi_trial_rows(trial, &forms[form]);
    const phi_array factors = phi_trial_array(trial, PHI_F64, rows.count, vector_counts[form]);
    for (phi_type arithmetic = PHI_F64; arithmetic <= PHI_F32; arithmetic++) {
        const phi_array out = phi_trial_array(trial, PHI_F64, rows.x.columns + 1, factors.columns);
        TRIAL_RUN(trial, adjoint, &rows, factors, arithmetic, out);
        phi_trial_show(trial, out, phi_trial_bound(arithmetic));
    }
}

static void check_adjoint(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) show_adjoint(trial, i);
}

/* An index is private to its backend, so compare the pass that reads it. */
static void check_index_rows(phi_trial *trial)
{
    show_adjoint(trial, WIDE_CSR);
}

static void check_gram(phi_trial *trial)
{
    for (int i = 0; i < WIDE_CSR; i++) {
        const phi_rows rows = phi_trial_rows(trial, &forms[i]);
        const double *weights = phi_trial_weights(trial, rows.x.rows);
        const phi_array extra = phi_trial_array(trial, PHI_F64, rows.count, 2);
        const int64_t order = rows.x.columns + 1 + extra.columns;
        for (phi_type arithmetic = PHI_F64; arithmetic <= PHI_F32; arithmetic++) {
            const phi_array out = phi_trial_array(trial, PHI_F64, order, order);
            TRIAL_RUN(trial, gram, &rows, weights, extra, arithmetic, out);
            phi_trial_show_lower(trial, out, phi_trial_bound(arithmetic));
        }
    }
}

static void check_gather(phi_trial *trial)
{
    for (int i = 0; i < FORMS; i++) {
        const phi_rows rows = phi_some_rows(phi_trial_rows(trial, &forms[i]), 1, 19);
        const phi_array out = phi_trial_array(trial, rows.x.type, rows.count, rows.x.columns);
        TRIAL_RUN(trial, gather, &rows, out);
        phi_trial_show(trial, out, phi_trial_bound(out.type));
    }
}

/* A backend that has this operation works in the host's memory. */
static void check_dual_sweeps(phi_trial *trial)
{
    const phi_rows rows = phi_trial_rows(trial, &forms[WIDE_CSR]);
    const phi_row_function function = {.loss = phi_loss_shape_of(PHI_LOSS_HINGE, 0),
                                       .targets = phi_trial_labels(trial, rows.count),
                                       .positive = 1};
    const phi_array coefficients = phi_trial_host(trial, PHI_F64, rows.x.columns + 1, 1);
    phi_dual_sweep sweep = {.rate = 0.5,
                            .intercept_weight = 1,
                            .order = (int64_t *)phi_trial_list(trial, rows.count, rows.count),
                            .visits = rows.count,
                            .duals = phi_trial_host(trial, PHI_F64, rows.count, 1).values,
                            .coefficients = coefficients.values};
    TRIAL_TRY(trial, PHI_ARENA_NEW(trial->arena, rows.count, &sweep.records));
    TRIAL_RUN(trial, dual_sweeps, &rows, &function, &sweep, 1);
    phi_trial_show(trial, coefficients, phi_trial_bound(PHI_F64));
}

const phi_check phi_row_checks[] = {
    PHI_CHECK_OF(find_fault), PHI_CHECK_OF(mark_faults), PHI_CHECK_OF(moments),
    PHI_CHECK_OF(risk),       PHI_CHECK_OF(risk_means),  PHI_CHECK_OF(scores),
    PHI_CHECK_OF(adjoint),    PHI_CHECK_OF(index_rows),  PHI_CHECK_OF(gram),
    PHI_CHECK_OF(gather),     PHI_CHECK_OF(dual_sweeps), {0}};

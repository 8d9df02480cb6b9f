#include "solvers/methods/interior/rows.h"

#include "core/scalar_math.h"

#include <math.h>

/* A row is a member within so many times the members' usual move of the kink, or its own; or while
 * it is this share of their depth from its bound. More members take fewer steps, and dearer ones.
 */
static const double USUAL_MOVES = 3, OWN_MOVES = 3, LEAST_DEPTH = 0.1;
/* A member stays until it is this many times further, since many that leave at once upset the rest.
 */
static const double STAYING = 3;
/* Other rows that cross the kink in a step may cost this share of the members' gap, each with a
 * dual so many depths from its bound. Without that, a rare column that no member has would run off.
 */
static const double CROSSING_SHARE = 0.3, CROSSING_DEPTHS = 4, SHORTENING = 0.7;
/* Products within this factor of the centre are left alone (Gondzio 1996). */
static const double CENTRAL = 10;

/* The squared hinge's dual has no upper bound. This one is out of its reach. */
static const double OPEN_BOUND = 1e12;

enum { LOW, HIGH };

typedef struct phi_interior_row {
    double kink, weight;
    double residual; /* r - smoothing a */
    double bounds[2];
    double moved;          /* how far the last direction would have moved its score */
    double distances[2];   /* both are kept, since either may be tiny beside the span */
    double multipliers[2]; /* 0 unless it is a member */
} interior_row;

static int nearer_bound(const interior_row *row)
{
    return row->distances[HIGH] < row->distances[LOW];
}

static double depth_of(const interior_row *row)
{
    return real_min(row->distances[HIGH], row->distances[LOW]);
}

/* How far the row lies from the kink, on the side of its nearer bound. */
static double clearance_of(const interior_row *row, double residual)
{
    return nearer_bound(row) == HIGH ? residual : -residual;
}

static double dual_of(const interior_row *row)
{
    return nearer_bound(row) == LOW ? row->bounds[LOW] + row->distances[LOW]
                                    : row->bounds[HIGH] - row->distances[HIGH];
}

static bool is_member(const interior_row *row)
{
    return row->multipliers[LOW] > 0;
}

static interior_row *listed_row(const phi_interior_rows *rows, int64_t k)
{
    return &rows->rows[rows->list[k]];
}

phi_status phi_interior_rows_create(phi_context *context, int64_t count, phi_interior_rows *rows)
{
    phi_arena *arena = &context->scratch;
    *rows = (phi_interior_rows){.context = context, .count = count};
    PHI_TRY(PHI_ARENA_RECORDS(arena, count, &rows->rows));
    PHI_TRY(PHI_ARENA_RECORDS(arena, count, &rows->moves));
    PHI_TRY(PHI_ARENA_RECORDS(arena, count, &rows->spare_moves));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &rows->list));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &rows->curvatures));
    return PHI_ARENA_NEW(arena, count, &rows->values);
}

phi_status phi_interior_rows_score(phi_interior_rows *rows, phi_array scores)
{
    PHI_TRY(phi_download(rows->context, rows->values, scores));
    for (int64_t i = 0; i < rows->count; i++) {
        interior_row *row = &rows->rows[i];
        row->residual = row->kink - rows->values[i] - rows->smoothing * dual_of(row);
    }
    return PHI_OK;
}

static phi_status load_losses(phi_interior_rows *rows, const phi_row_function *function)
{
    phi_context *context = rows->context;
    const phi_loss_shape *loss = &function->loss;
    const double high = isinf(loss->high) ? OPEN_BOUND : loss->high;
    rows->span = high - loss->low;
    rows->smoothing = loss->smoothing;
    PHI_TRY(
        phi_download(context, rows->values, phi_vector(context, function->targets, rows->count)));
    for (int64_t i = 0; i < rows->count; i++) {
        const bool mirrored = loss->margin && rows->values[i] != function->positive;
        const double kink = loss->margin ? loss->kink : rows->values[i];
        rows->rows[i] =
            (interior_row){.kink = mirrored ? -kink : kink,
                           .bounds = {mirrored ? -high : loss->low, mirrored ? -loss->low : high},
                           .weight = 1};
    }
    if (!function->weights) return PHI_OK;
    PHI_TRY(
        phi_download(context, rows->values, phi_vector(context, function->weights, rows->count)));
    for (int64_t i = 0; i < rows->count; i++) rows->rows[i].weight = rows->values[i];
    return PHI_OK;
}

/* The rows between their bounds share the slack, or the gap. */
phi_status phi_interior_rows_load(phi_interior_rows *rows, const phi_scored_rows *from, double tau,
                                  double gap)
{
    enum { WEIGHT, DEPTH, SLACK, SUMS };
    double sums[SUMS] = {0};
    PHI_TRY(load_losses(rows, &from->function));
    PHI_TRY(phi_download(rows->context, rows->values, from->duals));
    for (int64_t i = 0; i < rows->count; i++) {
        interior_row *row = &rows->rows[i];
        row->distances[LOW] = real_max(0, rows->values[i] - row->bounds[LOW]);
        row->distances[HIGH] = real_max(0, row->bounds[HIGH] - rows->values[i]);
    }
    PHI_TRY(phi_interior_rows_score(rows, from->scores));
    for (const interior_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        if (row->weight == 0) continue;
        sums[WEIGHT] += depth_of(row) > 0 ? row->weight : 0;
        sums[DEPTH] += row->weight * depth_of(row);
        sums[SLACK] += row->weight * fabs(row->residual) * row->distances[row->residual > 0];
    }
    PHI_TRY(phi_reduce_host(rows->context, sums, SUMS, PHI_REDUCE_SUM));
    rows->depth = sums[DEPTH] / sums[WEIGHT];
    if (tau > 0) {
        /* Where the duals are tiny, a row that is barely across the kink has most of the slack. */
        rows->centre = real_min(tau * rows->depth * rows->depth, sums[SLACK] / sums[WEIGHT] / 2);
        rows->radius = USUAL_MOVES * tau * rows->depth;
    } else {
        rows->centre = gap / sums[WEIGHT] / 2;
        rows->radius = USUAL_MOVES * rows->centre / rows->depth;
    }
    return PHI_OK;
}

void phi_interior_rows_duals(phi_interior_rows *rows)
{
    for (int64_t i = 0; i < rows->count; i++) rows->values[i] = dual_of(&rows->rows[i]);
}

/* Put a row's dual this far from its nearer bound. Gives its jump. */
static double place(const phi_interior_rows *rows, interior_row *row, double depth)
{
    const int near = nearer_bound(row);
    const double inwards = depth - row->distances[near];
    const double jump = near == LOW ? inwards : -inwards;
    row->distances[near] = depth;
    row->distances[!near] = rows->span - depth;
    row->residual -= rows->smoothing * jump;
    return jump;
}

/* A row joins at about the central path, and at most at the members' depth. */
static double join(const phi_interior_rows *rows, interior_row *row)
{
    const double clearance = real_max(rows->centre / rows->depth, clearance_of(row, row->residual));
    const double jump = place(rows, row, real_max(rows->centre / clearance, depth_of(row)));
    for (int side = LOW; side <= HIGH; side++)
        row->multipliers[side] = rows->centre / row->distances[side];
    return jump;
}

static double leave(const phi_interior_rows *rows, interior_row *row)
{
    row->multipliers[LOW] = row->multipliers[HIGH] = 0;
    return place(rows, row, 0);
}

static phi_status measure_members(phi_interior_rows *rows)
{
    enum { WEIGHT, PRODUCTS, DEPTH, SUMS };
    double sums[SUMS] = {0};
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        if (!is_member(row)) continue;
        sums[WEIGHT] += row->weight;
        sums[PRODUCTS] += row->weight * (row->distances[LOW] * row->multipliers[LOW] +
                                         row->distances[HIGH] * row->multipliers[HIGH]);
        sums[DEPTH] += row->weight * depth_of(row);
    }
    PHI_TRY(phi_reduce_host(rows->context, sums, SUMS, PHI_REDUCE_SUM));
    rows->weight = sums[WEIGHT];
    rows->centre = sums[PRODUCTS] / sums[WEIGHT] / 2;
    rows->depth = sums[DEPTH] / sums[WEIGHT];
    return PHI_OK;
}

phi_status phi_interior_rows_choose(phi_interior_rows *rows)
{
    rows->listed = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        interior_row *row = &rows->rows[i];
        const double reach =
            real_max(OWN_MOVES * row->moved, rows->radius) * (is_member(row) ? STAYING : 1);
        const bool wanted =
            clearance_of(row, row->residual) < reach || depth_of(row) > LEAST_DEPTH * rows->depth;
        if (row->weight == 0 || (!wanted && depth_of(row) == 0)) continue;
        const double jump = !wanted ? leave(rows, row) : is_member(row) ? 0 : join(rows, row);
        rows->values[rows->listed] = row->weight * jump;
        rows->list[rows->listed++] = i;
    }
    return measure_members(rows);
}

void phi_interior_weigh(phi_interior_rows *rows)
{
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        const double *d = row->distances, *m = row->multipliers;
        rows->curvatures[k] =
            is_member(row) ? 1 / (rows->smoothing + m[LOW] / d[LOW] + m[HIGH] / d[HIGH]) : 0;
        rows->values[k] = row->weight * rows->curvatures[k];
    }
}

/* How a whole step changes a member's distance from a bound, and that bound's multiplier. */
typedef struct side_move {
    double distance, multiplier;
} side_move;

static side_move move_of(const interior_row *row, const phi_interior_move *move, int side)
{
    const double distance = side == LOW ? move->change : -move->change;
    return (side_move){distance, (move->aims[side] - row->multipliers[side] * distance) /
                                     row->distances[side]};
}

static double product_after(const interior_row *row, side_move move, int side, double length)
{
    return (row->distances[side] + length * move.distance) *
           (row->multipliers[side] + length * move.multiplier);
}

void phi_interior_predict(phi_interior_rows *rows)
{
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        for (int side = LOW; side <= HIGH; side++)
            rows->moves[k].aims[side] = -row->distances[side] * row->multipliers[side];
    }
}

void phi_interior_correct(phi_interior_rows *rows, double centre)
{
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        for (int side = LOW; side <= HIGH && is_member(row); side++) {
            const side_move move = move_of(row, &rows->moves[k], side);
            rows->moves[k].aims[side] += centre - move.distance * move.multiplier;
        }
    }
}

void phi_interior_restore(phi_interior_rows *rows)
{
    phi_interior_move *moves = rows->moves;
    rows->moves = rows->spare_moves;
    rows->spare_moves = moves;
}

void phi_interior_recentre(phi_interior_rows *rows, double centre, double length)
{
    memcpy(rows->spare_moves, rows->moves, (size_t)rows->listed * sizeof(phi_interior_move));
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        for (int side = LOW; side <= HIGH && is_member(row); side++) {
            const double product =
                product_after(row, move_of(row, &rows->moves[k], side), side, length);
            const double wanted = real_min(centre * CENTRAL, real_max(centre / CENTRAL, product));
            rows->moves[k].aims[side] += real_max(-centre * CENTRAL, wanted - product);
        }
    }
}

void phi_interior_follow(phi_interior_rows *rows, const double *score_changes)
{
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        phi_interior_move *move = &rows->moves[k];
        move->change = 0;
        if (!is_member(row)) continue;
        const double low = row->multipliers[LOW] + move->aims[LOW] / row->distances[LOW];
        const double high = row->multipliers[HIGH] + move->aims[HIGH] / row->distances[HIGH];
        move->change = rows->curvatures[k] * (row->residual - score_changes[k] + low - high);
    }
}

void phi_interior_weigh_changes(phi_interior_rows *rows)
{
    for (int64_t k = 0; k < rows->listed; k++)
        rows->values[k] = listed_row(rows, k)->weight * rows->moves[k].change;
}

phi_status phi_interior_reach(phi_interior_rows *rows, double most, double *length)
{
    double rate = 1 / most;
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        for (int side = LOW; side <= HIGH && is_member(row); side++) {
            const side_move move = move_of(row, &rows->moves[k], side);
            if (-move.distance > rate * row->distances[side])
                rate = -move.distance / row->distances[side];
            if (-move.multiplier > rate * row->multipliers[side])
                rate = -move.multiplier / row->multipliers[side];
        }
    }
    PHI_TRY(phi_reduce_host(rows->context, &rate, 1, PHI_REDUCE_MAX));
    *length = 1 / rate;
    return PHI_OK;
}

phi_status phi_interior_centre_after(phi_interior_rows *rows, double length, double *centre)
{
    *centre = 0;
    for (int64_t k = 0; k < rows->listed; k++) {
        const interior_row *row = listed_row(rows, k);
        for (int side = LOW; side <= HIGH && is_member(row); side++)
            *centre +=
                row->weight * product_after(row, move_of(row, &rows->moves[k], side), side, length);
    }
    PHI_TRY(phi_reduce_host(rows->context, centre, 1, PHI_REDUCE_SUM));
    *centre /= 2 * rows->weight;
    return PHI_OK;
}

/* One read of the rows tries every length. */
static phi_status limit_crossing(const phi_interior_rows *rows, double *length)
{
    enum { LENGTHS = 32 };
    double crossed[LENGTHS] = {0};
    for (int64_t i = 0; i < rows->count; i++) {
        const interior_row *row = &rows->rows[i];
        double tried = *length;
        for (int cuts = 0; cuts < LENGTHS && !is_member(row); cuts++) {
            const double clearance = clearance_of(row, row->residual - tried * rows->values[i]);
            if (!(clearance < 0)) break;
            crossed[cuts] -= row->weight * clearance;
            tried *= SHORTENING;
        }
    }
    PHI_TRY(phi_reduce_host(rows->context, crossed, LENGTHS, PHI_REDUCE_SUM));
    const double allowed = CROSSING_SHARE * 2 * rows->centre * rows->weight /
                           real_min(rows->span, CROSSING_DEPTHS * rows->depth);
    for (int cuts = 0; cuts < LENGTHS && crossed[cuts] > allowed; cuts++) *length *= SHORTENING;
    return PHI_OK;
}

phi_status phi_interior_advance(phi_interior_rows *rows, double *length)
{
    const double whole = *length;
    double squares = 0;
    PHI_TRY(limit_crossing(rows, length));
    for (int64_t i = 0; i < rows->count; i++) {
        rows->rows[i].residual -= *length * rows->values[i];
        rows->rows[i].moved = whole * fabs(rows->values[i]);
    }
    for (int64_t k = 0; k < rows->listed; k++) {
        interior_row *row = listed_row(rows, k);
        if (!is_member(row)) continue;
        squares += row->weight * row->moved * row->moved;
        row->residual -= *length * rows->smoothing * rows->moves[k].change;
        for (int side = LOW; side <= HIGH; side++) {
            const side_move move = move_of(row, &rows->moves[k], side);
            row->distances[side] += *length * move.distance;
            row->multipliers[side] += *length * move.multiplier;
        }
    }
    PHI_TRY(phi_reduce_host(rows->context, &squares, 1, PHI_REDUCE_SUM));
    PHI_TRY(measure_members(rows));
    rows->radius = real_max(USUAL_MOVES * rows->centre / rows->depth,
                            USUAL_MOVES * sqrt(squares / rows->weight));
    return PHI_OK;
}

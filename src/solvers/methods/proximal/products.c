/* The subproblem through products with its Hessian, in memory that is linear in the variables.
 *
 * Coordinate descent finds a face where the columns allow it; otherwise every variable that wants
 * to move joins the face. Conjugate gradients, preconditioned by the diagonal, then minimise on it.
 * A step that leaves the face is projected back, or cut short if that is better. */
#include "solvers/methods/proximal/hessian.h"

/* A face is left once its own excess has fallen by this factor. A smaller one restarts the
 * conjugate gradients less often, and spends more on faces that are wrong. */
static const double FACE_FALL = 0.03;

typedef struct face_search {
    phi_working_columns *set;
    int64_t count;   /* of the variables in sub->face */
    double share;    /* of a whole product, that one on them costs */
    double products; /* so far */
    double squares;  /* of the last residual, under the preconditioner; 0 before the first */
} face_search;

/* An intercept has no sign to keep. A sign of 0 marks a variable that has left the face. */
static void open_face(face_search *search)
{
    phi_subproblem *sub = &search->set->sub;
    search->count = 0;
    search->squares = 0;
    for (int64_t j = 0; j < sub->size; j++) {
        const double z = sub->trial[j];
        sub->step[j] = sub->correction[j] = sub->residual[j] = 0;
        if (z == 0 && !(fabs(sub->slope[j]) > sub->thresholds[j])) continue;
        sub->signs[j] = copysign(1, z != 0 ? z : -sub->slope[j]);
        sub->face[search->count++] = j;
    }
    search->share = search->set->sparse.starts ? (double)search->count / (double)sub->size : 1;
}

static phi_status multiply(face_search *search, const double *v)
{
    phi_subproblem *sub = &search->set->sub;
    PHI_TRY(phi_hessian_product(search->set, sub->face, search->count, v, sub->image));
    for (const int64_t *j = sub->face; j < sub->face + search->count; j++)
        sub->image[*j] += sub->damping[*j] * v[*j];
    search->products += search->share;
    return PHI_OK;
}

static double face_gradient(const phi_subproblem *sub, int64_t j)
{
    return sub->signs[j] == 0 ? 0 : sub->slope[j] + sub->signs[j] * sub->thresholds[j];
}

/* The next direction, by Polak and Ribiere's rule, which recovers from a projected step. Returns
 * the face's excess. */
static double choose_direction(face_search *search)
{
    phi_subproblem *sub = &search->set->sub;
    const int64_t *end = sub->face + search->count;
    phi_violations sums = {0};
    double squares = 0, overlap = 0, descent = 0;
    for (const int64_t *j = sub->face; j < end; j++) {
        const double gradient = face_gradient(sub, *j), scaled = gradient / sub->diagonal[*j];
        phi_add_violation(sub, *j, gradient, &sums);
        squares += gradient * scaled;
        overlap += gradient * sub->residual[*j];
        descent -= gradient * sub->step[*j];
        sub->residual[*j] = scaled;
    }
    double carry = search->squares > 0 ? fmax(squares - overlap, 0) / search->squares : 0;
    if (squares + carry * descent <= 0) carry = 0;
    search->squares = squares;
    for (const int64_t *j = sub->face; j < end; j++)
        sub->step[*j] = sub->signs[*j] == 0 ? 0 : carry * sub->step[*j] - sub->residual[*j];
    return phi_violation_excess(sub, sums);
}

static bool crosses(const phi_subproblem *sub, int64_t j, double value)
{
    return sub->thresholds[j] > 0 && sub->signs[j] * value < 0;
}

/* Move along the step. Variables that would cross 0 stop there, and leave the face. */
static void advance(const face_search *search, double length)
{
    phi_subproblem *sub = &search->set->sub;
    for (const int64_t *j = sub->face; j < sub->face + search->count; j++) {
        sub->trial[*j] += length * sub->step[*j];
        sub->correction[*j] = 0;
        if (crosses(sub, *j, sub->trial[*j])) sub->trial[*j] = sub->signs[*j] = 0;
    }
}

static void add_to_slope(const face_search *search, double factor, const double *image)
{
    phi_subproblem *sub = &search->set->sub;
    if (!search->set->sparse.starts) {
        phi_add_multiple(sub->slope, factor, image, sub->size);
        return;
    }
    for (const int64_t *j = sub->face; j < sub->face + search->count; j++)
        sub->slope[*j] += factor * image[*j];
}

/* The least point along the step is at `length`, lower by `fall`, and the first crossing at `reach`
 * of it. Projecting adds a correction c, which costs c.gradient + c'Hc / 2. */
static phi_status project(face_search *search, double length, double fall, double reach)
{
    phi_subproblem *sub = &search->set->sub;
    const int64_t *end = sub->face + search->count;
    add_to_slope(search, length, sub->image);
    PHI_TRY(multiply(search, sub->correction));
    double cost = 0;
    for (const int64_t *j = sub->face; j < end; j++)
        cost += sub->correction[*j] * (face_gradient(sub, *j) + sub->image[*j] / 2);
    if (cost <= fall * (1 - reach) * (1 - reach)) {
        add_to_slope(search, 1, sub->image);
        advance(search, length);
        return PHI_OK;
    }
    /* Just past the crossing, so that rounding cannot leave the variable in the face. */
    const double past = 1 + 1e-12;
    PHI_TRY(multiply(search, sub->step));
    add_to_slope(search, (reach - 1) * length, sub->image);
    for (const int64_t *j = sub->face; j < end; j++)
        if (sub->trial[*j] == 0 && crosses(sub, *j, sub->step[*j])) sub->signs[*j] = 0;
    advance(search, past * reach * length);
    return PHI_OK;
}

static phi_status take_step(face_search *search, bool *moved)
{
    phi_subproblem *sub = &search->set->sub;
    const int64_t *end = sub->face + search->count;
    double descent = 0, curvature = 0, reach = 1;
    PHI_TRY(multiply(search, sub->step));
    for (const int64_t *j = sub->face; j < end; j++) {
        descent -= face_gradient(sub, *j) * sub->step[*j];
        curvature += sub->step[*j] * sub->image[*j];
    }
    const double length = descent / curvature;
    *moved = length > 0 && isfinite(length);
    if (!*moved) return PHI_OK;
    for (const int64_t *j = sub->face; j < end; j++) {
        const double value = sub->trial[*j] + length * sub->step[*j];
        if (!crosses(sub, *j, value)) continue;
        sub->correction[*j] = -value;
        reach = fmin(reach, sub->trial[*j] / (sub->trial[*j] - value));
    }
    if (reach < 1) return project(search, length, descent * length / 2, reach);
    add_to_slope(search, length, sub->image);
    advance(search, length);
    return PHI_OK;
}

phi_status phi_products_solve(phi_working_columns *set, double *products)
{
    phi_subproblem *sub = &set->sub;
    face_search search = {.set = set};
    for (bool moved = true; moved && search.products < *products;) {
        if (set->sparse.starts) search.products += phi_sparse_descend(set);
        const double excess = phi_subproblem_excess(sub);
        if (!(excess > sub->goal)) break;
        const double goal = fmax(FACE_FALL * excess, sub->goal / 2), before = search.products;
        open_face(&search);
        moved = false;
        while (choose_direction(&search) > goal && search.products < *products) {
            PHI_TRY(take_step(&search, &moved));
            if (!moved) break;
        }
        if (set->sparse.starts)
            PHI_TRY(phi_spend_passes(set->columns.features->problem,
                                     2 * set->columns.share * (search.products - before + 1)));
    }
    *products = search.products;
    return PHI_OK;
}

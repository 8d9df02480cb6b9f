#include "solvers/methods/proximal/working_set.h"

#include "solvers/driver/budget.h"
#include "solvers/objective/primal.h"

/* Beside the support, a set has room for this many times the variables that violate their bound,
 * and for a share and a number of spare ones. More room makes fewer passes over all columns, and
 * dearer steps. */
static const double ROOM_A_VIOLATOR = 1.5, SPARE_SHARE = 0.2, SPARE_VARIABLES = 16;
/* Far from the optimum most violators will not join, so the room is at most the support's size or
 * the least room. Sparse columns cost a whole pass to copy, and little after, so they get more. */
static const double LEAST_ROOM = 64, SPARSE_GROWTH = 3;
/* Above this share of the dense columns it takes them all, which needs no copy. */
static const double NEARLY_ALL = 0.7;
/* What a first subproblem is taken to cost in products. More favours the whole Hessian. */
static const double FIRST_PRODUCTS = 6;

enum { VECTORS = 13 }; /* of doubles, for each variable */

phi_status phi_count_working_set(const phi_operator *features, int64_t outputs)
{
    /* Beside those: three of indices, two of coefficients, and two while the set is chosen. For a
     * column: its list, place, shift, scale and moments, and one row of a block. */
    const double a_variable = VECTORS + 7, a_column = 7 + PHI_MOMENTS;
    const phi_problem *problem = features->problem;
    const double bytes =
        (double)(features->width + 1) * sizeof(double) * (a_variable * (double)outputs + a_column);
    return problem->watch->columns
               ? PHI_OK
               : phi_count_ahead(&problem->context->scratch, bytes + sizeof(phi_working_columns));
}

phi_status phi_kept_scores(phi_operator *features, const double *point, phi_array out,
                           phi_working_columns **set)
{
    phi_working_columns *kept = features->problem->watch->columns;
    *set = NULL;
    if (!kept) return PHI_OK;
    kept->columns.features = features;
    if (phi_count_outside(kept, point, 0) > 0) return PHI_OK;
    for (int64_t j = 0; j < kept->sub.size; j++) kept->sub.point[j] = point[kept->places[j]];
    *set = kept;
    return phi_set_scores(kept, kept->sub.point, out);
}

int64_t phi_count_outside(const phi_working_columns *set, const double *values, double bound)
{
    const int64_t width = set->columns.features->width;
    int64_t count = 0;
    for (int64_t k = 0; k < set->outputs; k++)
        for (int64_t j = 0; j < width; j++) count += fabs(values[k * (width + 1) + j]) > bound;
    for (int64_t j = 0; j < set->sub.penalty.width; j++)
        count -= fabs(values[set->places[j]]) > bound;
    return count;
}

/* The value that would be at `rank` if they were sorted, by Hoare's selection, which moves them. */
static double value_of_rank(double *values, int64_t count, int64_t rank)
{
    for (int64_t low = 0, high = count - 1; low < high;) {
        const double pivot = values[low + (high - low) / 2];
        int64_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot) i++;
            while (values[j] > pivot) j--;
            if (i > j) break;
            const double held = values[i];
            values[i++] = values[j];
            values[j--] = held;
        }
        if (rank > j) low = i;
        if (rank < i) high = j;
    }
    return values[rank];
}

/* A constant column is no use beside an intercept, and a column of zeros is none at all. */
static double useful_size(const phi_problem *problem, int64_t j)
{
    const bool constant = problem->options.intercept && problem->moments.deviations[j] == 0;
    return constant ? 0 : phi_column_size(problem, j);
}

typedef struct ranking {
    int64_t count;     /* width x outputs */
    double *distances; /* of the duals from each variable's constraint; INFINITY if it is no use */
    int64_t wanted;
    double bound; /* the largest distance among those wanted */
} ranking;

/* The distance (l1 - |v_j|) / |column j| is that of Johnson and Guestrin (2015). */
static phi_status rank_variables(const phi_problem *problem, int64_t outputs, double l1, bool all,
                                 const double *point, const double *correlations, ranking *ranks)
{
    const int64_t width = problem->data->columns, count = ranks->count = width * outputs;
    phi_arena *scratch = &problem->context->scratch;
    double *useful = NULL;
    int64_t support = 0, candidates = 0, violators = 0;
    PHI_TRY(phi_host_block(scratch, PHI_F64, count, (void *)&ranks->distances));
    PHI_TRY(phi_host_block(scratch, PHI_F64, count, (void *)&useful));
    for (int64_t j = 0; j < width; j++) {
        const double size = useful_size(problem, j);
        for (int64_t k = 0; k < outputs; k++) {
            const int64_t place = k * (width + 1) + j;
            double distance = size > 0 ? (l1 - fabs(correlations[place])) / size : INFINITY;
            if (point[place] != 0) distance = -INFINITY;
            ranks->distances[k * width + j] = useful[candidates] = distance;
            support += point[place] != 0;
            candidates += distance < INFINITY;
            violators += distance < 0 && point[place] == 0;
        }
    }
    const double room =
        ROOM_A_VIOLATOR * (double)violators + SPARE_SHARE * (double)support + SPARE_VARIABLES;
    const double most =
        (problem->data->sparse ? SPARSE_GROWTH : 1) * fmax((double)support, LEAST_ROOM);
    ranks->wanted = support + (int64_t)fmin(room, most);
    if (all || (!problem->data->sparse && (double)ranks->wanted > NEARLY_ALL * (double)count)) {
        ranks->wanted = count;
        ranks->bound = INFINITY;
        return PHI_OK;
    }
    ranks->wanted = phi_min(ranks->wanted, candidates);
    ranks->bound = candidates > 0 ? value_of_rank(useful, candidates, ranks->wanted - 1) : 0;
    return PHI_OK;
}

static phi_status allocate_variables(phi_working_columns *set, int64_t terms)
{
    phi_arena *arena = set->columns.arena;
    phi_subproblem *sub = &set->sub;
    sub->penalty.width = terms;
    sub->size = terms + set->outputs;
    double **vectors[VECTORS] = {&set->sizes,    &sub->point,      &sub->gradient,   &sub->damping,
                                 &sub->diagonal, &sub->thresholds, &sub->trial,      &sub->slope,
                                 &sub->signs,    &sub->step,       &sub->correction, &sub->image,
                                 &sub->residual};
    for (int i = 0; i < VECTORS; i++) PHI_TRY(PHI_ARENA_NEW(arena, sub->size, vectors[i]));
    PHI_TRY(PHI_ARENA_NEW(arena, sub->size, &sub->face));
    PHI_TRY(PHI_ARENA_NEW(arena, sub->size, &set->places));
    return PHI_ARENA_NEW(arena, sub->size, &set->cells);
}

/* Set the places of the nearest variables, taking as many as are wanted of those that tie. */
static void pick_variables(phi_working_columns *set, const ranking *ranks, bool *wanted_columns)
{
    const int64_t width = set->columns.features->width;
    int64_t ties = ranks->wanted, taken = 0;
    for (int64_t i = 0; i < ranks->count; i++) ties -= ranks->distances[i] < ranks->bound;
    for (int64_t i = 0; i < ranks->count; i++) {
        const double distance = ranks->distances[i];
        if (!(distance < ranks->bound || (distance == ranks->bound && ties-- > 0))) continue;
        set->places[taken++] = i + i / width;
        wanted_columns[i % width] = true;
    }
    for (int64_t k = 0; k < set->outputs; k++) set->places[taken++] = k * (width + 1) + width;
}

/* With one output, variables follow the order of the columns, so that their Gram matrix serves. */
static void describe_variables(phi_working_columns *set)
{
    const phi_columns *columns = &set->columns;
    const int64_t width = columns->features->width;
    for (int64_t i = 0; i < set->sub.size; i++) {
        if (set->outputs == 1 && i < columns->count) set->places[i] = columns->list[i];
        const int64_t output = set->places[i] / (width + 1), j = set->places[i] % (width + 1);
        set->cells[i] =
            output * (columns->count + 1) + (j < width ? columns->place[j] : columns->count);
        set->sizes[i] = j < width ? useful_size(columns->features->problem, j) : 1;
        if (j < width) set->sub.largest_size = fmax(set->sub.largest_size, set->sizes[i]);
    }
}

static phi_status fill_set(phi_working_columns *set, const ranking *ranks)
{
    phi_arena *arena = set->columns.arena;
    bool *wanted_columns = NULL;
    PHI_TRY(PHI_NEW_HOST(set->context, set->columns.features->width, &wanted_columns));
    PHI_TRY(allocate_variables(set, ranks->wanted));
    pick_variables(set, ranks, wanted_columns);
    PHI_TRY(phi_columns_choose(&set->columns, wanted_columns));
    describe_variables(set);
    const int64_t rows = set->columns.count + 1;
    PHI_TRY(phi_arena_array(arena, PHI_F64, rows, set->outputs, &set->coefficients));
    return PHI_ARENA_NEW(arena, rows * set->outputs, &set->host_coefficients);
}

phi_status phi_choose_working_set(phi_operator *features, int64_t outputs, double l1, bool all,
                                  const double *point, const double *correlations,
                                  phi_working_columns **set)
{
    const phi_problem *problem = features->problem;
    phi_watch *watch = problem->watch;
    const phi_arena_block *mark = problem->context->scratch.newest;
    if (all && watch->columns && watch->columns->columns.whole) {
        *set = watch->columns;
        (*set)->columns.features = features;
        return PHI_OK;
    }
    const double products = watch->columns ? watch->columns->products : FIRST_PRODUCTS;
    const double seconds = watch->columns ? watch->columns->seconds : 0;
    *set = watch->columns = NULL;
    phi_arena_rewind(&watch->kept_columns, NULL);
    ranking ranks;
    phi_working_columns *chosen = NULL;
    PHI_TRY(rank_variables(problem, outputs, l1, all, point, correlations, &ranks));
    PHI_TRY(PHI_ARENA_NEW(&watch->kept_columns, 1, &chosen));
    *chosen = (phi_working_columns){
        .context = problem->context,
        .columns = {.features = features, .arena = &watch->kept_columns, .whole = all},
        .outputs = outputs,
        .products = all ? INFINITY : products,
        .seconds = seconds};
    PHI_TRY(fill_set(chosen, &ranks));
    phi_arena_rewind(&problem->context->scratch, mark);
    *set = watch->columns = chosen;
    return PHI_OK;
}

phi_status phi_set_scores(phi_working_columns *set, const double *variables, phi_array out)
{
    memset(set->host_coefficients, 0,
           (size_t)(set->coefficients.rows * set->outputs) * sizeof(double));
    for (int64_t j = 0; j < set->sub.size; j++)
        set->host_coefficients[set->cells[j]] = variables[j];
    PHI_TRY(phi_upload(set->context, set->coefficients, set->host_coefficients));
    return phi_columns_scores(&set->columns, set->coefficients, out);
}

phi_status phi_set_adjoint(phi_working_columns *set, phi_array factors, double *variables)
{
    PHI_TRY(phi_columns_adjoint(&set->columns, factors, set->coefficients));
    PHI_TRY(phi_download(set->context, set->host_coefficients, set->coefficients));
    for (int64_t j = 0; j < set->sub.size; j++)
        variables[j] = set->host_coefficients[set->cells[j]];
    return phi_share_host(set->context, variables, set->sub.size * (int64_t)sizeof(double));
}

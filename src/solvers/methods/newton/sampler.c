/* A row's chance grows with its weight and with its leverage: the few rows that have a rare column
 * are all that the Hessian knows of it. */
#include "solvers/methods/newton/sampler.h"

#include "core/random.h"

static const double LEAST_ROWS_A_COLUMN = 4; /* with fewer, no sample is ever taken */
static const double UNIFORM_SHARE = 0.3;     /* added to leverages, whose mean is 1 */
/* Leverages earn their pass if few cells are stored, or if a Gram matrix costs many passes. */
static const double SPARSE_SHARE = 0.3, DEAR_GRAM_PASSES = 16;

enum { SAMPLE_STREAM = 0x5a3b1e };

/* Draw i + side j is the fraction of a_i + b_j. Such draws are independent in pairs, which is all
 * that the variance of a sampled sum depends on, and the host makes only 2 sqrt(n) of them. */
static phi_status draw_uniforms(phi_search *search, phi_array *draws)
{
    phi_context *context = search->context;
    const int64_t side = (int64_t)sqrt((double)search->rows) + 1;
    phi_random random = phi_random_of(search->problem->options.seed,
                                      SAMPLE_STREAM + (uint64_t)search->problem->data->first_row);
    double *drawn;
    phi_array terms, sums;
    PHI_TRY(PHI_NEW_HOST(context, 2 * side + 1, &drawn));
    for (int64_t i = 0; i < 2 * side; i++) drawn[i] = phi_random_uniform(&random);
    drawn[2 * side] = 1;
    PHI_TRY(phi_new_copy(context, phi_host_array(drawn, 2 * side + 1, 1), &terms));
    PHI_TRY(phi_new_array(context, side, side, &sums));
    PHI_RUN(context, combine, sums, 1, phi_repeated(phi_row_range(terms, 0, side), sums), 1,
            phi_repeated(phi_transposed(phi_row_range(terms, side, side)), sums));

    const phi_array whole = search->factors, one = phi_row_range(terms, 2 * side, 1);
    *draws = phi_vector(context, sums.values, search->rows);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, whole, *draws, phi_repeated(one, whole));
    PHI_RUN(context, map, PHI_MAP_EQUAL, whole, whole, *draws);
    PHI_RUN(context, combine, *draws, 1, *draws, -1, whole);
    return PHI_OK;
}

static bool wants_leverages(const phi_search *search)
{
    const phi_operator *features = search->features;
    const phi_data *data = search->problem->data;
    const double cells = (double)data->total_rows * (double)data->columns;
    return features->ops->leverages &&
           (data->stored_cells < SPARSE_SHARE * cells ||
            phi_rough_gram_seconds(features) >= DEAR_GRAM_PASSES * features->pass_seconds);
}

phi_status phi_sampler_create(phi_search *search, phi_sampler *sampler)
{
    const double rows = (double)search->problem->data->total_rows;
    *sampler = (phi_sampler){0};
    if (rows < LEAST_ROWS_A_COLUMN * (double)search->width) return PHI_OK;
    bool has_room;
    PHI_TRY(phi_search_has_room(search, 2 * sizeof(double) * (double)search->rows, &has_room));
    if (!has_room) return PHI_OK;
    PHI_TRY(draw_uniforms(search, &sampler->draws));
    if (!wants_leverages(search)) return PHI_OK;
    PHI_TRY(phi_new_array(search->context, search->rows, 1, &sampler->all_leverages));
    PHI_TRY(search->features->ops->leverages(search->features, sampler->all_leverages));
    PHI_RUN(search->context, combine, sampler->all_leverages, 1, sampler->all_leverages,
            UNIFORM_SHARE, phi_no_array());
    sampler->leverages = sampler->all_leverages.values;
    return PHI_OK;
}

phi_price phi_sample_price(const phi_search *search)
{
    enum { MAPS = 5 };
    const phi_work dots = phi_algebra(PHI_OP_DOTS, PHI_F64, search->rows, 1, 0);
    const phi_work map = phi_algebra(PHI_OP_ELEMENTWISE, PHI_F64, search->rows, 1, 0);
    return phi_price_plus(phi_price_of(search->context, dots), MAPS,
                          phi_price_of(search->context, map));
}

/* Keep a row with chance min(1, importance / threshold), and divide its weight by that chance. */
phi_status phi_sample(phi_search *search, const phi_sampler *sampler, double size,
                      phi_array weights)
{
    if (!sampler->draws.values) return PHI_OK;
    phi_context *context = search->context;
    const phi_array kept = phi_row_range(search->factors, 0, weights.rows);
    const phi_array leverages = phi_vector(context, sampler->leverages, weights.rows);
    const phi_array least = phi_row_range(search->sums, 0, 1);
    if (sampler->leverages) PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, weights, leverages);
    double total;
    PHI_TRY(phi_search_dot(search, weights, phi_no_array(), &total));
    const double threshold = total / size;
    PHI_RUN(context, combine, kept, threshold, phi_row_range(sampler->draws, 0, weights.rows), 0,
            phi_no_array());
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, kept, kept, weights);
    PHI_RUN(context, map, PHI_MAP_EQUAL, kept, kept, weights);
    PHI_RUN(context, fill, least, threshold);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, weights, weights, phi_repeated(least, weights));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, weights, kept);
    if (sampler->leverages) PHI_RUN(context, map, PHI_MAP_QUOTIENT, weights, weights, leverages);
    return PHI_OK;
}

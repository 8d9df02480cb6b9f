/* A row's chance grows with its weight and with its leverage: the few rows that have a rare column
 * are all that the Hessian knows of it. */
#include "solvers/methods/newton/sampler.h"

#include "core/random.h"
#include "solvers/driver/budget.h"

/* With fewer rows for each column, no sample would be small enough to save time. */
static const double LEAST_ROWS_A_COLUMN = 4;
/* Added to leverages, whose mean is 1, so that no row's weight is raised very far. */
static const double UNIFORM_SHARE = 0.3;
/* Leverages earn their pass if few cells are stored, or if a Gram matrix costs many passes. */
static const double SPARSE_SHARE = 0.3, DEAR_GRAM_PASSES = 16;

enum { SAMPLE_STREAM = 0x5a3b1e };

static bool wants_leverages(const phi_operator *features)
{
    const phi_data *data = features->problem->data;
    const double cells = (double)data->total_rows * (double)data->columns;
    return features->ops->leverages && !features->streamed &&
           (data->stored_cells < SPARSE_SHARE * cells ||
            phi_rough_gram_seconds(features) >= DEAR_GRAM_PASSES * features->pass_seconds);
}

static phi_status allocate(void *state)
{
    phi_sampler *sampler = state;
    const phi_primal *primal = sampler->primal;
    const int64_t rows = primal->problem.data->rows, side = (int64_t)sqrt((double)rows) + 1;
    PHI_TRY(phi_new_array(primal->context, side, side + 2, &sampler->draws));
    if (!wants_leverages(primal->features)) return PHI_OK;
    return phi_new_array(primal->context, rows, 1, &sampler->all_leverages);
}

phi_status phi_sampler_create(phi_primal *primal, double reserved, phi_sampler *sampler)
{
    const double rows = (double)primal->problem.data->total_rows;
    *sampler = (phi_sampler){.primal = primal};
    if (rows < LEAST_ROWS_A_COLUMN * (double)primal->width) return PHI_OK;
    return phi_allocate_if_room(&primal->problem, allocate, sampler, reserved, &sampler->usable);
}

/* Draw i + side j is the fraction of a_i + b_j. Such draws are independent in pairs, which is all
 * that the variance of a sampled sum depends on, and the host makes only 2 sqrt(n) of them. */
static phi_status draw_uniforms(phi_sampler *sampler)
{
    enum { BATCH = 1024 };
    const phi_primal *primal = sampler->primal;
    phi_context *context = primal->context;
    const int64_t side = sampler->draws.rows;
    const phi_array sums = phi_column_range(sampler->draws, 0, side);
    const phi_array a = phi_column(sampler->draws, side), b = phi_column(sampler->draws, side + 1);
    const phi_array terms = phi_vector(context, a.values, 2 * side);
    phi_random random = phi_random_of(primal->problem.options.seed,
                                      SAMPLE_STREAM + (uint64_t)primal->problem.data->first_row);
    for (int64_t first = 0; first < terms.rows; first += BATCH) {
        const int64_t count = phi_min(BATCH, terms.rows - first);
        double drawn[BATCH];
        for (int64_t i = 0; i < count; i++) drawn[i] = phi_random_uniform(&random);
        PHI_TRY(phi_upload(context, phi_row_range(terms, first, count), drawn));
    }
    PHI_RUN(context, combine, sums, 1, phi_repeated(a, sums), 1,
            phi_repeated(phi_transposed(b), sums));

    const phi_array whole = primal->rows.spare, one = phi_row_range(primal->sums, 0, 1);
    const phi_array draws = phi_vector(context, sums.values, whole.rows);
    PHI_RUN(context, fill, one, 1);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, whole, draws, phi_repeated(one, whole));
    PHI_RUN(context, map, PHI_MAP_EQUAL, whole, whole, draws);
    PHI_RUN(context, combine, draws, 1, draws, -1, whole);
    return PHI_OK;
}

phi_status phi_sampler_prepare(phi_sampler *sampler)
{
    phi_operator *features = sampler->primal->features;
    const phi_array leverages = sampler->all_leverages;
    if (!sampler->usable) return PHI_OK;
    PHI_TRY(draw_uniforms(sampler));
    if (leverages.columns == 0) return PHI_OK;
    PHI_TRY(features->ops->leverages(features, leverages));
    PHI_RUN(sampler->primal->context, combine, leverages, 1, leverages, UNIFORM_SHARE,
            phi_no_array());
    sampler->leverages = leverages.values;
    return PHI_OK;
}

double phi_sample_seconds(const phi_problem *problem)
{
    enum { MAPS = 5 };
    const phi_work dots = phi_algebra(PHI_OP_DOTS, PHI_F64, problem->data->rows, 1, 0);
    const phi_work map = phi_algebra(PHI_OP_ELEMENTWISE, PHI_F64, problem->data->rows, 1, 0);
    return phi_price_of(problem->context, dots).seconds +
           MAPS * phi_price_of(problem->context, map).seconds;
}

/* Keep a row with chance min(1, importance / threshold), and divide its weight by that chance. */
phi_status phi_sample(const phi_sampler *sampler, double size, phi_array weights)
{
    if (!sampler->usable) return PHI_OK;
    phi_primal *primal = sampler->primal;
    phi_context *context = primal->context;
    const phi_array kept = phi_row_range(primal->rows.spare, 0, weights.rows);
    const phi_array draws = phi_vector(context, sampler->draws.values, weights.rows);
    const phi_array leverages = phi_vector(context, sampler->leverages, weights.rows);
    const phi_array least = phi_row_range(primal->sums, 0, 1);
    if (sampler->leverages) PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, weights, leverages);
    double total;
    PHI_TRY(phi_primal_dot(primal, weights, phi_no_array(), &total));
    const double threshold = total / size;
    PHI_RUN(context, combine, kept, threshold, draws, 0, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, kept, kept, weights);
    PHI_RUN(context, map, PHI_MAP_EQUAL, kept, kept, weights);
    PHI_RUN(context, fill, least, threshold);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, weights, weights, phi_repeated(least, weights));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, weights, kept);
    if (sampler->leverages) PHI_RUN(context, map, PHI_MAP_QUOTIENT, weights, weights, leverages);
    return PHI_OK;
}

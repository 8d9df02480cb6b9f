/* The Gram matrix of the features. They are made before they are multiplied: the products of the
 * kernel values themselves would lose every direction below the root of the rounding unit. */
#include "core/random.h"
#include "solvers/nystrom/nystrom.h"

enum { SAMPLE_STREAM = 0x6772616d, ROWS_AT_ONCE = 16384, MOST_HELD = 1024, LEAST_HELD = 32 };

typedef struct gram_builder {
    const phi_nystrom *fit;
    phi_gram_request request;
    phi_array lower, sums; /* L and the result, in the type of the arithmetic */
    phi_array held;        /* a column for each row that waits to be added */
    phi_array roots, list;
    int64_t count;
    double least_chance;
    double *host_roots, *weights;
    int64_t *host_list;
} gram_builder;

static double held_rows(double width)
{
    return fmin(fmax(floor(width / 2), LEAST_HELD), MOST_HELD);
}

double phi_nystrom_gram_bytes(double width)
{
    return sizeof(double) * (width + 3) * (width + held_rows(width));
}

double phi_nystrom_gram_seconds(const phi_nystrom *fit, double rows, phi_type arithmetic)
{
    const phi_traits *traits = &fit->context->backend.traits;
    const double width = (double)fit->width;
    return phi_kernel_seconds(&fit->evaluator, rows * width, arithmetic) +
           2 * rows * width * width /
               (arithmetic == PHI_F32 ? traits->f32_flops : traits->f64_flops);
}

static phi_status add_held(gram_builder *builder)
{
    phi_context *context = builder->fit->context;
    const int64_t width = builder->fit->width;
    const phi_array held = phi_column_range(builder->held, 0, builder->count);
    const phi_array roots = phi_column_range(builder->roots, 0, builder->count);
    builder->count = 0;
    PHI_TRY(phi_upload(context, roots, builder->host_roots));
    PHI_RUN(context, solve_triangular, builder->lower, false, phi_row_range(held, 0, width));
    PHI_RUN(context, fill, phi_row_range(held, width, 1), 1);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, held, held, phi_repeated(roots, held));
    PHI_RUN(context, syrk, builder->sums, 1, held, 1);
    return PHI_OK;
}

/* Make the kernel values of the first `count` rows of the list. */
static phi_status hold(gram_builder *builder, phi_rows rows, int64_t count)
{
    const phi_nystrom *fit = builder->fit;
    if (count == 0) return PHI_OK;
    PHI_TRY(phi_upload_numbers(fit->context, builder->list, builder->host_list, count));
    rows.list = builder->list.values;
    rows.count = count;
    PHI_TRY(phi_kernel_tile(
        &fit->evaluator, &rows, fit->points, false,
        phi_transposed(phi_block(builder->held, 0, builder->count, fit->width, count))));
    builder->count += count;
    return builder->count == builder->held.columns ? add_held(builder) : PHI_OK;
}

/* A row's luck depends on its number alone, so blocks and ranks do not change the sample. */
static bool keeps(gram_builder *builder, int64_t number, double weight)
{
    const double threshold = builder->request.threshold;
    if (weight == 0 || weight >= threshold) return weight > 0;
    phi_random random =
        phi_random_of(builder->fit->problem->options.seed ^ SAMPLE_STREAM, (uint64_t)number);
    if (phi_random_uniform(&random) * threshold >= weight) return false;
    builder->least_chance = fmin(builder->least_chance, weight / threshold);
    return true;
}

static phi_status add_block(gram_builder *builder, const phi_sweep *sweep)
{
    const int64_t first_number = sweep->data->first_row + sweep->position;
    int64_t listed = 0;
    PHI_TRY(phi_block_weights(sweep, builder->weights));
    for (int64_t i = 0; i < sweep->rows.count; i++) {
        const double weight = builder->weights[i];
        if (!keeps(builder, first_number + i, weight)) continue;
        builder->host_roots[builder->count + listed] =
            sqrt(fmax(weight, builder->request.threshold));
        builder->host_list[listed++] = sweep->rows.first + i;
        if (builder->count + listed < builder->held.columns) continue;
        PHI_TRY(hold(builder, sweep->rows, listed));
        listed = 0;
    }
    return hold(builder, sweep->rows, listed);
}

static phi_status equip(gram_builder *builder)
{
    phi_context *context = builder->fit->context;
    phi_arena *scratch = &context->scratch;
    const int64_t width = builder->fit->width, room = (int64_t)held_rows((double)width);
    PHI_TRY(phi_arena_array(scratch, builder->request.arithmetic, width + 1, room, &builder->held));
    PHI_TRY(phi_arena_array(scratch, PHI_I64, room, 1, &builder->list));
    PHI_TRY(phi_new_array(context, 1, room, &builder->roots));
    PHI_TRY(PHI_NEW_HOST(context, room, &builder->host_roots));
    PHI_TRY(PHI_NEW_HOST(context, room, &builder->host_list));
    PHI_TRY(PHI_NEW_HOST(context, ROWS_AT_ONCE, &builder->weights));
    if (builder->request.arithmetic == PHI_F64) return PHI_OK;
    PHI_TRY(phi_arena_array(scratch, PHI_F32, width + 1, width + 1, &builder->sums));
    PHI_TRY(phi_arena_array(scratch, PHI_F32, width, width, &builder->lower));
    PHI_RUN(context, copy, builder->lower, builder->fit->setup->landmarks.lower);
    return PHI_OK;
}

phi_status phi_nystrom_gram(const phi_nystrom *fit, phi_gram_request request, phi_array out,
                            double *least_chance)
{
    phi_context *context = fit->context;
    const phi_arena_block *mark = context->scratch.newest;
    gram_builder builder = {.fit = fit,
                            .request = request,
                            .lower = fit->setup->landmarks.lower,
                            .sums = out,
                            .least_chance = 1};
    PHI_TRY(equip(&builder));
    PHI_RUN(context, fill, builder.sums, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = ROWS_AT_ONCE;
    if (request.weights) sweep.row_weights = request.weights;
    while (phi_sweep_next(&sweep)) PHI_TRY(add_block(&builder, &sweep));
    if (builder.count > 0) PHI_TRY(add_held(&builder));
    if (request.arithmetic == PHI_F32) PHI_RUN(context, copy, out, builder.sums);
    phi_arena_rewind(&context->scratch, mark);
    PHI_TRY(phi_sweep_end(&sweep, out));
    double rarest = 1 / builder.least_chance;
    PHI_TRY(phi_reduce_host(context, &rarest, 1, PHI_REDUCE_MAX));
    *least_chance = 1 / rarest;
    return PHI_OK;
}

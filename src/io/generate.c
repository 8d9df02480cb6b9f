/* Seeded data from a linear model. Each row has a random stream of its own. */
#include "core/error.h"
#include "core/labels.h"
#include "core/random.h"
#include "core/views.h"
#include "host/workers.h"

#include <omp.h>
#include <phirisk/io.h>

/* ---- Normal numbers, by the ziggurat of Marsaglia and Tsang ---------------------------------- */

enum { LAYERS = 256 };

/* The ziggurat: where its tail starts, and the area of each layer, under exp(-x^2 / 2). */
static const double tail_start = 3.6541528853610088, layer_area = 0.00492867323399;

typedef struct ziggurat {
    double widths[LAYERS + 1], heights[LAYERS + 1];
} ziggurat;

static double bell(double x)
{
    return exp(-0.5 * x * x);
}

static void build_ziggurat(ziggurat *layers)
{
    double *widths = layers->widths;
    widths[0] = layer_area / bell(tail_start);
    widths[1] = tail_start;
    for (int i = 2; i < LAYERS; i++)
        widths[i] = sqrt(-2 * log(layer_area / widths[i - 1] + bell(widths[i - 1])));
    widths[LAYERS] = 0;
    for (int i = 0; i <= LAYERS; i++) layers->heights[i] = bell(widths[i]);
}

static double draw_from_tail(phi_random *random)
{
    for (;;) {
        const double excess = -log(1 - phi_random_uniform(random)) / tail_start;
        if (-2 * log(1 - phi_random_uniform(random)) > excess * excess) return tail_start + excess;
    }
}

static inline double draw_normal(const ziggurat *layers, phi_random *random)
{
    for (;;) {
        const uint64_t bits = phi_random_bits(random), layer = bits % LAYERS;
        const double x = (double)((int64_t)bits >> 11) * 0x1p-52 * layers->widths[layer];
        if (fabs(x) < layers->widths[layer + 1]) return x;
        if (layer == 0) return copysign(draw_from_tail(random), x);
        const double low = layers->heights[layer], high = layers->heights[layer + 1];
        if (low + (high - low) * phi_random_uniform(random) < bell(x)) return x;
    }
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* Fewer values than this are not worth another thread. */
enum { VALUES_PER_THREAD = 1 << 15, CACHE_LINE_DOUBLES = 8 };

typedef struct generator {
    phi_generate_options options;
    ziggurat layers;
    int64_t columns, outputs;
    double *truth; /* outputs x columns */
} generator;

static phi_status start(generator *source, const phi_generate_options *given)
{
    phi_generate_options *options = &source->options;
    *options = PHI_GENERATE_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(options, given, "options"));
    if (options->classes < 0 || options->classes == 1 || options->classes > PHI_MAX_CLASSES)
        return phi_fail(PHI_ERROR_ARGUMENT, "classes must be from 2 to %d, or 0 for regression",
                        PHI_MAX_CLASSES);
    if (!isfinite(options->noise) || options->noise < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "noise must be finite and not negative");
    if (options->threads < 0) return phi_fail(PHI_ERROR_ARGUMENT, "threads must not be negative");
    source->outputs = options->classes == 2 ? 1 : options->classes;
    build_ziggurat(&source->layers);
    return PHI_OK;
}

static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

/* Rows number their random streams from 0 up, and outputs from the largest number down. */
static phi_status draw_truth(generator *source, phi_arena *arena)
{
    const int64_t columns = source->columns;
    if (columns == 0 || source->outputs == 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "there must be a column and a target");
    PHI_TRY(
        phi_arena_host(arena, source->outputs, (size_t)columns * sizeof(double), &source->truth));
    for (int64_t output = 0; output < source->outputs; output++) {
        double *w = source->truth + output * columns;
        phi_random random = phi_random_of(source->options.seed, ~(uint64_t)output);
        for (int64_t j = 0; j < columns; j++) w[j] = draw_normal(&source->layers, &random);
        const double length = sqrt(dot(w, w, columns));
        for (int64_t j = 0; j < columns; j++) w[j] /= length;
    }
    return PHI_OK;
}

static void draw_targets(const generator *source, phi_random *random, const double *row,
                         phi_array y)
{
    const int64_t classes = source->options.classes;
    int64_t best = 0;
    double best_score = -INFINITY;
    for (int64_t output = 0; output < source->outputs; output++) {
        const double score = dot(row, source->truth + output * source->columns, source->columns) +
                             source->options.noise * draw_normal(&source->layers, random);
        if (classes == 0) phi_set_element(y, 0, output, score);
        if (score > best_score) best = output;
        best_score = fmax(best_score, score);
    }
    if (classes == 2) phi_set_element(y, 0, 0, best_score > 0 ? 1 : -1);
    if (classes > 2) phi_set_element(y, 0, 0, (double)(best + 1));
}

/* x and y have one row; `values` is room for it in float64. */
static void draw_row(const generator *source, uint64_t number, double *values, phi_array x,
                     phi_array y)
{
    phi_random random = phi_random_of(source->options.seed, number);
    for (int64_t j = 0; j < x.columns; j++) {
        values[j] = draw_normal(&source->layers, &random);
        phi_set_element(x, 0, j, values[j]);
    }
    draw_targets(source, &random, values, y);
}

typedef struct draw_job {
    const generator *source;
    int64_t first_row, part_rows, stride;
    phi_array x, y;
    double *scratch;
} draw_job;

static void draw_share(void *argument, int part)
{
    const draw_job *job = argument;
    const int64_t end = phi_min((part + 1) * job->part_rows, job->x.rows);
    for (int64_t i = part * job->part_rows; i < end; i++)
        draw_row(job->source, (uint64_t)job->first_row + (uint64_t)i,
                 job->scratch + part * job->stride, phi_row_range(job->x, i, 1),
                 phi_row_range(job->y, i, 1));
}

static phi_status draw_rows(generator *source, phi_arena *arena, int64_t first_row, phi_array x,
                            phi_array y)
{
    PHI_TRY(draw_truth(source, arena));
    const int64_t wanted =
        source->options.threads ? source->options.threads : omp_get_max_threads();
    const int64_t useful = phi_min(x.rows * x.columns / VALUES_PER_THREAD + 1, omp_get_num_procs());
    const int parts = (int)phi_min(wanted, useful);
    draw_job job = {
        source, first_row, (x.rows + parts - 1) / parts, x.columns + CACHE_LINE_DOUBLES, x,
        y,      NULL};
    PHI_TRY(PHI_ARENA_NEW(arena, parts * job.stride, &job.scratch));
    phi_run_on_workers(parts, draw_share, &job);
    return PHI_OK;
}

phi_status phi_generate(const phi_generate_options *options, int64_t first_row, const phi_buffer *x,
                        const phi_buffer *y)
{
    generator source;
    phi_array rows, targets;
    PHI_TRY(start(&source, options));
    if (first_row < 0) return phi_fail(PHI_ERROR_ARGUMENT, "first_row must not be negative");
    PHI_TRY(phi_check_buffer(NULL, x, "x", PHI_ANY_SIZE, PHI_ANY_SIZE, &rows));
    PHI_TRY(phi_check_buffer(NULL, y, "y", rows.rows, source.outputs ? 1 : PHI_ANY_SIZE, &targets));
    source.columns = rows.columns;
    if (source.outputs == 0) source.outputs = targets.columns;

    phi_arena arena = {0};
    const phi_status status = draw_rows(&source, &arena, first_row, rows, targets);
    phi_arena_rewind(&arena, NULL);
    return status;
}

phi_status phi_generate_truth(const phi_generate_options *options, const phi_buffer *coefficients)
{
    generator source;
    phi_array truth;
    PHI_TRY(start(&source, options));
    PHI_TRY(phi_check_buffer(NULL, coefficients, "coefficients",
                             source.outputs ? source.outputs : PHI_ANY_SIZE, PHI_ANY_SIZE, &truth));
    source.outputs = truth.rows;
    source.columns = truth.columns;

    phi_arena arena = {0};
    const phi_status status = draw_truth(&source, &arena);
    for (int64_t i = 0; status == PHI_OK && i < truth.rows; i++)
        for (int64_t j = 0; j < truth.columns; j++)
            phi_set_element(truth, i, j, source.truth[i * truth.columns + j]);
    phi_arena_rewind(&arena, NULL);
    return status;
}

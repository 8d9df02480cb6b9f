#include "predict/scorer.h"

#include "solvers/operators/kernel/points.h"

/* Kept blocks may take this share of the free memory. The rest is for what needed them kept. */
static const double kept_share = 0.25;

phi_status phi_scorer_open(phi_scorer *scorer, const phi_model *model, phi_data *data,
                           const double *row_weights, bool repeats)
{
    phi_context *context = data->context;
    const int64_t outputs = model ? model->outputs : 0;
    const int64_t width = outputs + data->target_count + 1;
    const int64_t block_rows = phi_min(phi_block_rows(context, width), phi_max(data->rows, 1));
    const double bytes = (double)data->rows * (double)width * sizeof(double);
    *scorer = (phi_scorer){
        .model = model,
        .data = data,
        .row_weights = row_weights,
        .block_rows = block_rows,
        .keeps = repeats && bytes <= kept_share * (double)phi_memory_left(&context->backend),
        .kept = -1};
    if (model) {
        PHI_TRY(phi_load_model(context, model));
        scorer->link = phi_link_of(model, context->loaded.classes);
    }
    const int64_t rows = scorer->keeps ? data->rows : block_rows;
    const bool weighted = row_weights || data->weighted;
    PHI_TRY(phi_new_array(context, rows, outputs, &scorer->scores));
    if (weighted || scorer->keeps)
        PHI_TRY(phi_new_array(context, rows, data->target_count, &scorer->targets));
    if (!weighted) return PHI_OK;
    PHI_TRY(phi_new_array(context, rows, 1, &scorer->weights));
    return phi_arena_array(&context->scratch, PHI_I64, block_rows, 1, &scorer->list);
}

phi_status phi_scorer_of(phi_scorer *scorer, const phi_model *model, phi_data *data,
                         phi_array scores, phi_array targets, const double *weights)
{
    const int64_t block_rows = phi_block_rows(data->context, scores.columns + 2);
    *scorer = (phi_scorer){.model = model,
                           .data = data,
                           .block_rows = phi_min(block_rows, phi_max(scores.rows, 1)),
                           .keeps = true,
                           .kept = scores.rows,
                           .scores = scores,
                           .targets = targets,
                           .weights = phi_vector(data->context, weights, scores.rows)};
    const double *copy = NULL;
    PHI_TRY(phi_upload_link(data->context, model, &data->context->scratch, &copy));
    scorer->link = phi_link_of(model, copy);
    return PHI_OK;
}

static phi_scored_block stored_block(const phi_scorer *scorer, int64_t first, int64_t count)
{
    const int64_t place = scorer->keeps ? first : 0;
    return (phi_scored_block){.count = count,
                              .first = first,
                              .scores = phi_row_range(scorer->scores, place, count),
                              .targets = phi_row_range(scorer->targets, place, count),
                              .weights = phi_row_range(scorer->weights, place, count).values};
}

static phi_status score_block(const phi_scorer *scorer, const phi_sweep *sweep, int64_t first,
                              phi_scored_block *block)
{
    phi_context *context = scorer->data->context;
    const double *weights = sweep->weights ? sweep->weights + sweep->rows.first : NULL;
    const phi_array targets = phi_sweep_targets(sweep);
    phi_rows rows = sweep->rows;
    if (weights) PHI_TRY(phi_select_rows(context, &sweep->rows, weights, scorer->list, &rows));
    if (rows.count == sweep->rows.count) rows = sweep->rows;
    *block = stored_block(scorer, first, rows.count);
    const phi_array given = phi_vector(context, weights, sweep->rows.count),
                    stored = phi_vector(context, block->weights, rows.count);
    if (rows.list) {
        PHI_RUN(context, take, block->targets, targets, rows.list);
        PHI_RUN(context, take, stored, given, rows.list);
    } else if (scorer->keeps) {
        PHI_RUN(context, copy, block->targets, targets);
        if (weights) PHI_RUN(context, copy, stored, given);
        if (!weights && stored.values) PHI_RUN(context, fill, stored, 1);
    } else {
        block->targets = targets;
        block->weights = weights;
    }
    if (!scorer->model || rows.count == 0) return PHI_OK;
    return phi_model_scores(context, scorer->model, rows, block->scores);
}

phi_status phi_scorer_pass(phi_scorer *scorer, phi_block_visitor *visit, void *state)
{
    phi_scored_block block = {0};
    int64_t done = 0;
    for (; done < scorer->kept; done += block.count) {
        block = stored_block(scorer, done, phi_min(scorer->block_rows, scorer->kept - done));
        PHI_TRY(visit(state, &block));
    }
    if (scorer->kept >= 0) return PHI_OK;
    phi_sweep sweep = phi_sweep_of(scorer->data);
    sweep.row_weights = scorer->row_weights;
    sweep.max_rows = scorer->block_rows;
    for (; phi_sweep_next(&sweep); done += block.count) {
        PHI_TRY(score_block(scorer, &sweep, done, &block));
        if (block.count > 0) PHI_TRY(visit(state, &block));
    }
    if (scorer->keeps) scorer->kept = done;
    return phi_sweep_end(&sweep, phi_no_array());
}

phi_status phi_host_block_open(const phi_scorer *scorer, phi_host_block *host)
{
    phi_context *context = scorer->data->context;
    const int64_t rows = scorer->block_rows, outputs = scorer->scores.columns;
    *host = (phi_host_block){0};
    PHI_TRY(PHI_NEW_HOST(context, rows, &host->labels));
    PHI_TRY(PHI_NEW_HOST(context, rows, &host->weights));
    PHI_TRY(PHI_NEW_HOST(context, rows * outputs, &host->values));
    if (!scorer->model) return PHI_OK;
    if (scorer->link.offsets) PHI_TRY(phi_new_array(context, rows, outputs, &host->linked));
    if (context->backend.traits.memory == PHI_MEMORY_HOST) return PHI_OK;
    return phi_new_array(context, rows, outputs, &host->output);
}

phi_status phi_fetch_labels(const phi_scorer *scorer, const phi_scored_block *block,
                            const phi_host_block *host)
{
    phi_context *context = scorer->data->context;
    if (block->weights)
        PHI_TRY(phi_download(context, host->weights,
                             phi_vector(context, block->weights, block->count)));
    for (int64_t i = 0; !block->weights && i < block->count; i++) host->weights[i] = 1;
    return phi_download(context, host->labels, block->targets);
}

phi_status phi_fetch_output(const phi_scorer *scorer, const phi_scored_block *block,
                            phi_output output, const phi_host_block *host)
{
    phi_context *context = scorer->data->context;
    const int64_t columns = output == PHI_OUTPUT_LABELS ? 1 : block->scores.columns;
    const phi_array out = host->output.values ? phi_block(host->output, 0, 0, block->count, columns)
                                              : phi_host_array(host->values, block->count, columns);
    PHI_TRY(phi_apply_link(context, &scorer->link, output, block->scores,
                           phi_row_range(host->linked, 0, block->count), out));
    return host->output.values ? phi_download(context, host->values, out) : PHI_OK;
}

typedef struct destination {
    phi_context *context;
    phi_array scores;
} destination;

static phi_status write_block(void *state, const phi_scored_block *block)
{
    const destination *to = state;
    PHI_RUN(to->context, copy, phi_row_range(to->scores, block->first, block->count),
            block->scores);
    return PHI_OK;
}

phi_status phi_held_out_scores(const phi_model *model, phi_data *data, const double *row_weights,
                               phi_array scores)
{
    const phi_arena_block *mark = data->context->scratch.newest;
    phi_scorer scorer;
    PHI_TRY(phi_scorer_open(&scorer, model, data, row_weights, false));
    PHI_TRY(phi_scorer_pass(&scorer, write_block, &(destination){data->context, scores}));
    phi_arena_rewind(&data->context->scratch, mark);
    return PHI_OK;
}

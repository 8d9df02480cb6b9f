/* Making and merging accumulators. */
#include "core/accumulator.h"

#include <math.h>
#include <stdlib.h>

static phi_status allocate_moments(phi_accumulator *self)
{
    const int64_t width = self->columns + self->targets;
    PHI_TRY(PHI_ARENA_NEW(&self->arena, width, &self->moments.means));
    PHI_TRY(PHI_ARENA_NEW(&self->arena, width, &self->moments.deviations));
    PHI_TRY(PHI_ARENA_NEW(&self->arena, width, &self->moves));
    return PHI_ARENA_NEW(&self->arena, width * self->columns, &self->covariance);
}

static phi_status make_accumulator(phi_context *context, int64_t columns, int64_t targets,
                                   phi_accumulator **made)
{
    if (columns < 1 || targets < 1)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "an accumulator needs at least one column and one target");
    const double copies = 4;
    PHI_TRY(phi_require_memory(
        context, 8 * copies * ((double)columns + (double)targets) * (double)columns,
        "an accumulator", "stream the rows through phi_data_create_streamed"));
    *made = malloc(sizeof **made);
    if (!*made) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate an accumulator");
    **made = (phi_accumulator){
        .context = context,
        .columns = columns,
        .targets = targets,
        .batch = {
            .context = context, .columns = columns, .target_count = targets, .may_be_empty = true}};
    return allocate_moments(*made);
}

phi_status phi_accumulator_create(phi_context *context, int64_t columns, int64_t targets,
                                  phi_accumulator **accumulator)
{
    if (accumulator) *accumulator = NULL;
    PHI_REQUIRE(context);
    PHI_REQUIRE_TOGETHER(context, accumulator);
    PHI_TRY(phi_enter_together(context));
    phi_accumulator *made = NULL;
    const phi_status status =
        phi_leave_together(context, make_accumulator(context, columns, targets, &made));
    if (status == PHI_OK)
        *accumulator = made;
    else
        phi_accumulator_free(made);
    return status;
}

void phi_accumulator_free(phi_accumulator *accumulator)
{
    if (!accumulator) return;
    phi_data_release(&accumulator->batch);
    phi_arena_rewind(&accumulator->arena, NULL);
    free(accumulator);
}

/* Pool two sets of moments, each about its own means, so that offsets never cancel. */
static void pool(phi_accumulator *self, phi_moments other, const double *covariance)
{
    const int64_t width = self->columns + self->targets;
    phi_moments *own = &self->moments;
    const double total = own->total_weight + other.total_weight;
    const double old_share = own->total_weight / total, new_share = other.total_weight / total;
    for (int64_t j = 0; j < width; j++) {
        const double move = other.means[j] - own->means[j];
        self->moves[j] = move * sqrt(old_share * new_share);
        own->means[j] += new_share * move;
        own->deviations[j] = hypot(
            hypot(sqrt(old_share) * own->deviations[j], sqrt(new_share) * other.deviations[j]),
            self->moves[j]);
    }
    for (int64_t j = 0; j < self->columns; j++)
        for (int64_t i = j, at = j * width + j; i < width; i++, at++)
            self->covariance[at] = old_share * self->covariance[at] + new_share * covariance[at] +
                                   self->moves[i] * self->moves[j];
    own->total_weight = total;
    own->weighted_rows += other.weighted_rows;
}

void phi_accumulator_take_batch(phi_accumulator *self, const double *covariance)
{
    self->rows += self->batch.total_rows;
    if (!covariance) return;
    pool(self, self->batch.moments, covariance);
    if (self->batch.type == PHI_F32) self->type = PHI_F32;
}

phi_status phi_accumulator_merge(phi_accumulator *accumulator, const phi_accumulator *other)
{
    PHI_REQUIRE(accumulator);
    PHI_REQUIRE(other);
    if (other->columns != accumulator->columns || other->targets != accumulator->targets)
        return phi_fail(
            PHI_ERROR_ARGUMENT,
            "accumulators of %lld columns and %lld targets, and of %lld and %lld, cannot be merged",
            (long long)accumulator->columns, (long long)accumulator->targets,
            (long long)other->columns, (long long)other->targets);
    if (other->moments.total_weight > 0) pool(accumulator, other->moments, other->covariance);
    if (other->type == PHI_F32) accumulator->type = PHI_F32;
    accumulator->rows += other->rows;
    return PHI_OK;
}

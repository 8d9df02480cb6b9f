/* The classes among a data handle's labels. */
#include "core/data.h"

#include <math.h>

enum { LABELS_AT_ONCE = 1 << 16, FEW_CLASSES = 1024, COMPARED_CLASSES = 16 };

/* Distinct labels in ascending order. The set is abandoned when it is full, or when a fractional
 * label and more than two values show that the targets are continuous. */
typedef struct label_set {
    double *labels;
    int64_t count, capacity;
    bool fractional, abandoned;
} label_set;

static void add_label(label_set *set, double label)
{
    int64_t low = 0, high = set->count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (set->labels[middle] == label) return;
        if (set->labels[middle] < label)
            low = middle + 1;
        else
            high = middle;
    }
    set->fractional |= label != floor(label);
    set->abandoned |= set->count == set->capacity || (set->fractional && set->count >= 2);
    if (set->abandoned) return;
    memmove(set->labels + low + 1, set->labels + low, (size_t)(set->count++ - low) * sizeof label);
    set->labels[low] = label + 0.0; /* -0 becomes 0 */
}

/* Whether the set already has all these labels. They are compared on the GPU, in `work`. */
static phi_status are_known(phi_context *context, const label_set *set, phi_array labels,
                            phi_array work, bool *known)
{
    const phi_array classes = phi_block(work, 0, 0, 1, set->count),
                    equal = phi_block(work, 1, 0, labels.rows, set->count);
    double counts[COMPARED_CLASSES], total = 0;
    PHI_TRY(phi_upload(context, classes, set->labels));
    PHI_RUN(context, map, PHI_MAP_EQUAL, equal, phi_repeated(labels, equal),
            phi_repeated(classes, equal));
    PHI_RUN(context, dots, classes, equal, phi_no_array());
    PHI_TRY(phi_download(context, counts, classes));
    for (int64_t k = 0; k < set->count; k++) total += counts[k];
    *known = total == (double)labels.rows;
    return PHI_OK;
}

static phi_status add_labels(phi_context *context, label_set *set, phi_array from, double *labels)
{
    PHI_TRY(phi_download(context, labels, from));
    for (int64_t i = 0; i < from.rows && !set->abandoned; i++) {
        /* With two classes every label is the first or the last, and this branch is predictable. */
        const int64_t last = set->count - 1;
        if (last < 0 || !((labels[i] == set->labels[0]) | (labels[i] == set->labels[last])))
            add_label(set, labels[i]);
    }
    return PHI_OK;
}

/* Labels on a GPU come to the host only where they hold a new class, or the classes are many. */
static phi_status add_local_labels(phi_data *data, label_set *set)
{
    phi_context *context = data->context;
    const phi_arena_block *mark = context->scratch.newest;
    double *labels = NULL;
    PHI_TRY(PHI_NEW_HOST(context, phi_min(data->rows, LABELS_AT_ONCE), &labels));
    phi_sweep sweep = phi_sweep_of(data);
    sweep.max_rows = LABELS_AT_ONCE;
    phi_array work = phi_no_array();
    const int64_t work_bytes = (int64_t)sizeof(double) * (LABELS_AT_ONCE + 1) * COMPARED_CLASSES;
    if (context->backend.traits.memory != PHI_MEMORY_HOST && data->resident &&
        data->rows > LABELS_AT_ONCE && work_bytes <= phi_memory_left(&context->backend) / 2)
        PHI_TRY(phi_new_array(context, LABELS_AT_ONCE + 1, COMPARED_CLASSES, &work));
    while (!set->abandoned && phi_sweep_next(&sweep)) {
        bool known = false;
        if (work.values && set->count > 0 && set->count <= COMPARED_CLASSES)
            PHI_TRY(are_known(context, set, phi_sweep_targets(&sweep), work, &known));
        if (!known) PHI_TRY(add_labels(context, set, phi_sweep_targets(&sweep), labels));
    }
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

static phi_status merge_labels_of_ranks(phi_context *context, label_set *set)
{
    int64_t first = 0, total = 0;
    PHI_TRY(phi_count_ranks(context, set->count, &first, &total));
    double *all = NULL; /* and, last, whether any rank gave up */
    PHI_TRY(PHI_NEW_HOST(context, total + 1, &all));
    memcpy(all + first, set->labels, (size_t)set->count * sizeof *all);
    all[total] = set->abandoned;
    PHI_TRY(phi_reduce_host(context, all, total + 1, PHI_REDUCE_SUM));
    set->abandoned = all[total] > 0;
    for (int64_t i = 0; i < total && !set->abandoned; i++) add_label(set, all[i]);
    return PHI_OK;
}

static phi_status upload_classes(phi_data *data, const double *classes, int64_t count)
{
    phi_array copy;
    PHI_TRY(phi_reuse(&data->context->backend, &data->backend_classes, PHI_F64, count, 1, &copy));
    return phi_upload(data->context, copy, classes);
}

static phi_status look_for_classes(phi_data *data, int64_t most)
{
    label_set set = {.capacity = phi_min(most, data->total_rows)};
    PHI_TRY(PHI_NEW_HOST(data->context, set.capacity, &set.labels));
    PHI_TRY(add_local_labels(data, &set));
    PHI_TRY(merge_labels_of_ranks(data->context, &set));
    if (set.abandoned) return PHI_OK;
    PHI_TRY(upload_classes(data, set.labels, set.count));
    PHI_TRY(PHI_ARENA_COPY(&data->class_arena, set.labels, set.count, &data->labels.classes));
    /* All ranks must keep the classes or none, since a rank without them would search again
     * alone. */
    PHI_TRY(phi_agree(data->context, PHI_OK));
    data->labels.class_count = set.count;
    return PHI_OK;
}

phi_status phi_data_try_classes(phi_data *data)
{
    return data->target_count == 1 ? look_for_classes(data, FEW_CLASSES) : PHI_OK;
}

phi_status phi_data_find_classes(phi_data *data)
{
    if (data->target_count != 1)
        return phi_fail(PHI_ERROR_DATA, "a margin loss needs one column of labels, and y has %lld",
                        (long long)data->target_count);
    if (data->labels.class_count == 0) PHI_TRY(look_for_classes(data, PHI_MAX_CLASSES));
    if (data->labels.class_count == 0)
        return phi_fail(PHI_ERROR_DATA,
                        "a margin loss needs class labels, and these targets look continuous: "
                        "beyond two, classes must be whole numbers or declared, and %d at most",
                        PHI_MAX_CLASSES);
    /* From 2^53 on, different whole numbers in a file may have been read as one. */
    const double *classes = data->labels.classes;
    const double largest = fmax(-classes[0], classes[data->labels.class_count - 1]);
    if (data->classes_declared || largest < 0x1p53) return PHI_OK;
    return phi_fail_suggesting(
        PHI_ERROR_DATA, PHI_OPTION_TARGET_KIND,
        "labels as large as %.17g lose digits in float64, which can merge classes: "
        "number the classes anew, or read them as words",
        largest);
}

phi_status phi_data_check_classes(phi_data *data)
{
    double *labels = NULL;
    PHI_TRY(PHI_NEW_HOST(data->context, phi_min(data->rows, LABELS_AT_ONCE), &labels));
    phi_sweep sweep = phi_sweep_of(data);
    sweep.max_rows = LABELS_AT_ONCE;
    while (phi_sweep_next(&sweep)) {
        PHI_TRY(phi_download(data->context, labels, phi_sweep_targets(&sweep)));
        for (int64_t i = 0; i < sweep.rows.count; i++)
            if (phi_class_index(&data->labels, labels[i]) < 0)
                return phi_fail(
                    PHI_ERROR_DATA,
                    "y has the label %.17g at row %lld (from 0), which is not a declared class",
                    labels[i], (long long)(sweep.position + i));
    }
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    return upload_classes(data, data->labels.classes, data->labels.class_count);
}

phi_status phi_data_download(phi_data *data, double **targets, double **weights)
{
    phi_context *context = data->context;
    PHI_TRY(PHI_NEW_HOST(context, data->rows, targets));
    PHI_TRY(PHI_NEW_HOST(context, data->rows, weights));
    for (int64_t i = 0; i < data->rows; i++) (*weights)[i] = 1;
    phi_sweep sweep = phi_sweep_of(data);
    while (phi_sweep_next(&sweep)) {
        PHI_TRY(phi_download(context, *targets + sweep.position, phi_column(sweep.targets, 0)));
        if (sweep.weights)
            PHI_TRY(phi_download(context, *weights + sweep.position, sweep.loaded.weights));
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

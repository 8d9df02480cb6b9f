/* What data and models know beyond their numbers: the classes, the user's names, and the schema of
 * the table that the rows came from. */
#ifndef PHI_CORE_LABELS_H
#define PHI_CORE_LABELS_H

#include "core/arena.h"

enum { PHI_MAX_CLASSES = 1 << 16 };

typedef struct phi_labels {
    int64_t class_count;
    const double *classes; /* ascending */
    /* Each is NULL or complete. A classifier has one target. */
    const char *const *class_names, *const *column_names, *const *target_names;
    int64_t index_base;
    const phi_schema *schema; /* or NULL */
} phi_labels;

/* Check the classes and names of a caller's options, and copy them with the classes sorted. */
phi_status phi_labels_from_options(phi_arena *arena, const phi_data_options *options,
                                   int64_t columns, int64_t targets, phi_labels *labels);
phi_status phi_labels_copy(phi_arena *arena, const phi_labels *from, int64_t columns,
                           int64_t targets, phi_labels *labels);

static inline void phi_forget_classes(phi_labels *labels)
{
    labels->class_count = 0;
    labels->classes = NULL;
    labels->class_names = NULL;
}

/* The columns of x that a column of a table becomes. */
static inline int64_t phi_encoded_width(const phi_schema_column *column)
{
    return column->kind == PHI_COLUMN_CATEGORIES ? column->category_count : 1;
}

/* Refuse a schema that is malformed, or does not give this many columns. NULL passes. */
phi_status phi_check_schema(const phi_schema *schema, int64_t columns);
/* NULL gives NULL. */
phi_status phi_schema_copy(phi_arena *arena, const phi_schema *from, const phi_schema **copy);

/* The position of a label among the classes, or -1. */
int64_t phi_class_index(const phi_labels *labels, double label);

/* Each class makes an output, but against the rest two make one, for the larger. */
static inline int64_t phi_class_outputs(const phi_labels *labels, phi_loss loss)
{
    const bool joint = phi_loss_properties(loss) & PHI_LOSS_IS_JOINT;
    return labels->class_count == 2 && !joint ? 1 : labels->class_count;
}

static inline double phi_positive_class(const phi_labels *labels, int64_t output)
{
    return labels->classes[labels->class_count == 2 ? 1 : output];
}

#endif

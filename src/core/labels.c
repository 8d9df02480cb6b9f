#include "core/labels.h"

#include "core/error.h"

#include <math.h>
#include <stdlib.h>

typedef struct named_class {
    double label;
    const char *name;
} named_class;

static int ascending(const void *left, const void *right)
{
    const double a = ((const named_class *)left)->label, b = ((const named_class *)right)->label;
    return (a > b) - (a < b);
}

/* Bisection with no branch on the label: it runs for every row, and bsearch mispredicts most. */
int64_t phi_class_index(const phi_labels *labels, double label)
{
    int64_t first = 0;
    for (int64_t count = labels->class_count; count > 1; count -= count / 2)
        first += (labels->classes[first + count / 2] <= label) * (count / 2);
    return labels->class_count > 0 && labels->classes[first] == label ? first : -1;
}

static phi_status check_names(const char *const *names, int64_t count, const char *field)
{
    for (int64_t i = 0; names && i < count; i++)
        if (!names[i]) return phi_fail(PHI_ERROR_ARGUMENT, "%s[%lld] is NULL", field, (long long)i);
    return PHI_OK;
}

static bool is_valid_column(const phi_schema_column *column)
{
    if (!column->name || !isfinite(column->mean)) return false;
    if (column->kind == PHI_COLUMN_CATEGORIES)
        return column->category_count > 0 && column->categories && column->mean == 0;
    return (unsigned)column->kind < PHI_COLUMN_CATEGORIES && column->category_count == 0;
}

phi_status phi_check_schema(const phi_schema *schema, int64_t columns)
{
    if (!schema) return PHI_OK;
    if (schema->missing == PHI_MISSING_AUTO || !phi_missing_name(schema->missing))
        return phi_fail(PHI_ERROR_ARGUMENT, "the schema's missing must be refuse, drop or mean");
    int64_t left = columns;
    for (int64_t j = 0; schema->columns && j < schema->column_count && left >= 0; j++) {
        const phi_schema_column *column = &schema->columns[j];
        if (!is_valid_column(column))
            return phi_fail(PHI_ERROR_ARGUMENT, "the schema's columns[%lld] is invalid",
                            (long long)j);
        left -= phi_encoded_width(column);
        if (left >= 0)
            PHI_TRY(check_names(column->categories, column->category_count, "categories"));
    }
    if (left == 0) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "the schema does not give the %lld columns of x",
                    (long long)columns);
}

phi_status phi_schema_copy(phi_arena *arena, const phi_schema *from, const phi_schema **copy)
{
    *copy = NULL;
    if (!from) return PHI_OK;
    const int64_t count = from->column_count;
    phi_schema *schema = NULL;
    phi_schema_column *columns = NULL;
    PHI_TRY(PHI_ARENA_COPY(arena, from, 1, &schema));
    PHI_TRY(PHI_ARENA_COPY(arena, from->columns, count, &columns));
    for (phi_schema_column *column = columns; column < columns + count; column++) {
        PHI_TRY(
            PHI_ARENA_COPY(arena, column->name, (int64_t)strlen(column->name) + 1, &column->name));
        PHI_TRY(phi_arena_strings(arena, column->category_count > 0 ? column->categories : NULL,
                                  column->category_count, &column->categories));
    }
    schema->columns = columns;
    *copy = schema;
    return PHI_OK;
}

static phi_status sort_classes(phi_arena *arena, phi_labels *labels)
{
    const int64_t count = labels->class_count;
    named_class *sorted = NULL;
    double *classes = NULL;
    const char **names = NULL;
    PHI_TRY(PHI_ARENA_NEW(arena, count, &sorted));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &classes));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &names));
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(labels->classes[i]))
            return phi_fail(PHI_ERROR_ARGUMENT, "classes[%lld] is not finite", (long long)i);
        sorted[i].label = labels->classes[i];
        if (labels->class_names) sorted[i].name = labels->class_names[i];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    for (int64_t i = 0; i < count; i++) {
        classes[i] = sorted[i].label;
        names[i] = sorted[i].name;
        if (i > 0 && classes[i] == classes[i - 1])
            return phi_fail(PHI_ERROR_ARGUMENT, "classes lists %.17g twice", classes[i]);
    }
    labels->classes = classes;
    if (labels->class_names) labels->class_names = names;
    return PHI_OK;
}

phi_status phi_labels_from_options(phi_arena *arena, const phi_data_options *options,
                                   int64_t columns, int64_t targets, phi_labels *labels)
{
    const int64_t count = options->class_count;
    if (count < 0 || count > PHI_MAX_CLASSES || (count > 0 && !options->classes))
        return phi_fail(PHI_ERROR_ARGUMENT, "classes must list class_count labels, %d at most",
                        PHI_MAX_CLASSES);
    if (count == 0 && options->class_names)
        return phi_fail(PHI_ERROR_ARGUMENT, "class_names needs classes");
    if (count > 0 && targets != 1)
        return phi_fail(PHI_ERROR_ARGUMENT, "classes need one column of labels, not %lld",
                        (long long)targets);
    if (options->index_base != 0 && options->index_base != 1)
        return phi_fail(PHI_ERROR_ARGUMENT, "index_base must be 0 or 1");
    PHI_TRY(check_names(options->class_names, count, "class_names"));
    PHI_TRY(check_names(options->column_names, columns, "column_names"));
    PHI_TRY(check_names(options->target_names, targets, "target_names"));
    PHI_TRY(phi_check_schema(options->schema, columns));
    const phi_labels given = {count,
                              count > 0 ? options->classes : NULL,
                              options->class_names,
                              options->column_names,
                              options->target_names,
                              options->index_base,
                              options->schema};
    PHI_TRY(phi_labels_copy(arena, &given, columns, targets, labels));
    return count > 0 ? sort_classes(arena, labels) : PHI_OK;
}

phi_status phi_labels_copy(phi_arena *arena, const phi_labels *from, int64_t columns,
                           int64_t targets, phi_labels *labels)
{
    *labels = *from;
    PHI_TRY(PHI_ARENA_COPY(arena, from->classes, from->class_count, &labels->classes));
    PHI_TRY(phi_arena_strings(arena, from->class_names, from->class_count, &labels->class_names));
    PHI_TRY(phi_arena_strings(arena, from->column_names, columns, &labels->column_names));
    PHI_TRY(phi_schema_copy(arena, from->schema, &labels->schema));
    return phi_arena_strings(arena, from->target_names, targets, &labels->target_names);
}

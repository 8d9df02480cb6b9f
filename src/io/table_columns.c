/* What each column of a table is for, from the options and from a model. */
#include "io/table.h"

#include <stdlib.h>

typedef struct heading {
    const char *name;
    int64_t column;
} heading;

typedef struct assignment {
    phi_reader *reader;
    phi_table *table;
    const char *file;
    heading *headings; /* sorted without regard to case, then by column */
    int64_t heading_count;
    bool by_heading;           /* a model's columns are found by their headings */
    int64_t features, targets; /* assigned so far */
} assignment;

/* ---- Finding columns ------------------------------------------------------------------------- */

static int compare_headings(const void *first, const void *second)
{
    const heading *a = first, *b = second;
    const int order = phi_compare_folded(a->name, b->name);
    return order ? order : (int)(a->column - b->column);
}

static phi_status sort_headings(assignment *work)
{
    const phi_table *table = work->table;
    work->heading_count = table->has_header ? table->width : 0;
    PHI_TRY(PHI_ARENA_NEW(&work->reader->arena, work->heading_count, &work->headings));
    for (int64_t i = 0; i < work->heading_count; i++)
        work->headings[i] = (heading){table->columns[i].name, i};
    if (work->heading_count > 0)
        qsort(work->headings, (size_t)work->heading_count, sizeof(heading), compare_headings);
    return PHI_OK;
}

/* The headings that equal `name` but for case are those from the result up to *end. */
static int64_t similar_headings(const assignment *work, const char *name, int64_t *end)
{
    int64_t low = 0, high = work->heading_count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (phi_compare_folded(work->headings[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < work->heading_count && phi_compare_folded(work->headings[high].name, name) == 0)
        high++;
    *end = high;
    return low;
}

/* The first column with this heading, or else with one that differs only in case; or -1. */
static int64_t find_heading(const assignment *work, const char *name, bool unassigned_only,
                            int64_t *matches)
{
    int64_t end, exact = -1, similar = -1, exact_count = 0, similar_count = 0;
    for (int64_t i = similar_headings(work, name, &end); i < end; i++) {
        const heading *candidate = &work->headings[i];
        if (unassigned_only && work->table->columns[candidate->column].role) continue;
        if (similar_count++ == 0) similar = candidate->column;
        if (strcmp(candidate->name, name) == 0 && exact_count++ == 0) exact = candidate->column;
    }
    *matches = exact_count ? exact_count : similar_count;
    return exact_count ? exact : similar;
}

/* The column that an option names, by heading or by number. */
static phi_status select_column(const assignment *work, phi_option option, const char *name,
                                int64_t *column)
{
    const phi_excerpt shown = phi_excerpt_of(phi_slice_of(name));
    int64_t matches, number;
    *column = find_heading(work, name, false, &matches);
    if (matches == 1) return PHI_OK;
    if (matches > 1)
        return phi_fail_suggesting(PHI_ERROR_FORMAT, option,
                                   "%s has several columns headed \"%s\"; give the number of one",
                                   work->file, shown.text);
    const bool has_header = work->table->has_header;
    if (!phi_parse_count(phi_slice_of(name), &number))
        return phi_fail_suggesting(PHI_ERROR_FORMAT, option, "%s has no column \"%s\"%s",
                                   work->file, shown.text,
                                   has_header ? "" : ", and no header; give the column's number");
    *column = number - 1;
    if (number >= 1 && number <= work->table->width) return PHI_OK;
    return phi_or_suggest(
        phi_fail_suggesting(
            PHI_ERROR_FORMAT, option, "%s has no column %s, only 1 to %" PRId64 "%s", work->file,
            shown.text, work->table->width,
            has_header ? "" : "; if that is a heading, say that the file has a header"),
        has_header ? PHI_OPTION_NONE : PHI_OPTION_HEADER);
}

typedef struct name_list {
    const char **names;
    int64_t count;
} name_list;

/* The names given to an option, with those that are lists taken apart. */
static phi_status split_lists(const assignment *work, const char *const *given, int64_t count,
                              name_list *list)
{
    phi_arena *arena = &work->reader->arena;
    int64_t most = 0, matches;
    for (int64_t i = 0; i < count; i++) most += (int64_t)strlen(given[i]) + 1;
    *list = (name_list){0};
    char *text;
    PHI_TRY(PHI_ARENA_NEW(arena, most, &list->names));
    PHI_TRY(PHI_ARENA_NEW(arena, most, &text));
    for (int64_t i = 0; i < count; i++) {
        if (find_heading(work, given[i], false, &matches) >= 0) {
            list->names[list->count++] = given[i];
            continue;
        }
        for (phi_slice rest = phi_slice_of(given[i]); rest.begin; text += strlen(text) + 1) {
            const phi_slice item = phi_take_item(&rest);
            list->names[list->count++] = memcpy(text, item.begin, (size_t)phi_slice_length(item));
        }
    }
    return PHI_OK;
}

/* ---- Roles ----------------------------------------------------------------------------------- */

static void assign(assignment *work, int64_t number, phi_column_role role)
{
    phi_table_column *column = &work->table->columns[number];
    column->role = role;
    if (role == PHI_ROLE_FEATURE) column->position = work->features++;
    if (role == PHI_ROLE_TARGET) column->position = work->targets++;
}

static phi_status assign_named(assignment *work, phi_option option, const char *name,
                               phi_column_role role)
{
    phi_table *table = work->table;
    int64_t column;
    const phi_status status = select_column(work, option, name, &column);
    /* Rows for a model need not have the columns that its training rows left out. */
    if (status != PHI_OK) return role == PHI_ROLE_IGNORED && work->by_heading ? PHI_OK : status;
    const phi_column_role taken = table->columns[column].role;
    if (taken != PHI_ROLE_UNASSIGNED && taken != PHI_ROLE_BLANK)
        return phi_fail_suggesting(PHI_ERROR_ARGUMENT, option,
                                   "column %" PRId64 " of %s is named more than once", column + 1,
                                   work->file);
    assign(work, column, role);
    table->required_cells = phi_max(table->required_cells, column + 1);
    return PHI_OK;
}

static phi_status assign_listed(assignment *work, phi_option option, const char *const *names,
                                int64_t count, phi_column_role role)
{
    name_list list;
    PHI_TRY(split_lists(work, names, count, &list));
    for (int64_t i = 0; i < list.count; i++)
        PHI_TRY(assign_named(work, option, list.names[i], role));
    return PHI_OK;
}

static phi_status mark_kept(assignment *work)
{
    phi_reader *reader = work->reader;
    phi_table *table = work->table;
    name_list list;
    PHI_TRY(split_lists(work, reader->options.kept, reader->options.kept_count, &list));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, list.count, &table->kept));
    for (int64_t i = 0; i < list.count; i++) {
        PHI_TRY(select_column(work, PHI_OPTION_KEPT, list.names[i], &table->kept[i]));
        table->columns[table->kept[i]].kept = true;
        table->required_cells = phi_max(table->required_cells, table->kept[i] + 1);
        list.names[i] = table->columns[table->kept[i]].name;
    }
    reader->kept_names = list.count > 0 ? list.names : NULL;
    reader->kept_count = list.count;
    return PHI_OK;
}

/* Once the roles are known. */
static phi_status mark_categorical(assignment *work)
{
    const phi_reader_options *options = &work->reader->options;
    name_list list;
    PHI_TRY(split_lists(work, options->categorical, options->categorical_count, &list));
    for (int64_t i = 0, column; i < list.count; i++) {
        PHI_TRY(select_column(work, PHI_OPTION_CATEGORICAL, list.names[i], &column));
        if (work->table->columns[column].role != PHI_ROLE_FEATURE)
            return phi_fail_suggesting(PHI_ERROR_ARGUMENT, PHI_OPTION_CATEGORICAL,
                                       "column %" PRId64 " of %s is no feature, so it cannot be "
                                       "taken as categories",
                                       column + 1, work->file);
        work->table->columns[column].verbatim = true;
    }
    return PHI_OK;
}

static phi_status assign_from_options(assignment *work)
{
    const phi_reader_options *options = &work->reader->options;
    PHI_TRY(assign_listed(work, PHI_OPTION_TARGETS, options->targets, options->target_count,
                          PHI_ROLE_TARGET));
    if (options->weights)
        PHI_TRY(assign_named(work, PHI_OPTION_WEIGHTS, options->weights, PHI_ROLE_WEIGHT));
    PHI_TRY(assign_listed(work, PHI_OPTION_IGNORED, options->ignored, options->ignored_count,
                          PHI_ROLE_IGNORED));
    return mark_kept(work);
}

/* A kept column is read as a number only where a model asks for it. */
static bool is_spare(const phi_table_column *column)
{
    return column->role == PHI_ROLE_UNASSIGNED && !column->kept;
}

static int64_t count_spare(const phi_table *table)
{
    int64_t count = 0;
    for (int64_t i = 0; i < table->width; i++) count += is_spare(&table->columns[i]);
    return count;
}

/* The first spare columns are the features, and the others are targets. */
static void assign_in_order(assignment *work, int64_t features)
{
    for (int64_t i = 0; i < work->table->width; i++)
        if (is_spare(&work->table->columns[i]))
            assign(work, i, work->features < features ? PHI_ROLE_FEATURE : PHI_ROLE_TARGET);
}

/* pandas and R write row numbers under no heading. The column is left out until the report of
 * problems refuses it. */
static void set_aside_row_numbers(assignment *work)
{
    phi_table *table = work->table;
    if (!table->has_header || work->reader->options.header != PHI_HEADER_AUTO ||
        !table->columns[0].unnamed || !is_spare(&table->columns[0]))
        return;
    assign(work, 0, PHI_ROLE_IGNORED);
    table->has_row_numbers = table->has_problems = true;
}

static phi_status assign_without_model(assignment *work)
{
    const phi_reader_options *options = &work->reader->options;
    phi_table *table = work->table;
    const bool needs_target = work->targets == 0 && options->target_kind != PHI_TARGETS_NONE;
    const int64_t spare = count_spare(table);
    if (spare <= needs_target && options->kept_count == 0)
        return phi_or_suggest(
            phi_line_fail_suggesting(table->records.lines, table->top_line, PHI_OPTION_SKIP_LINES,
                                     ": there is no column to learn from, with %" PRId64 " in all; "
                                     "this line may be a title, or have another delimiter",
                                     table->width),
            PHI_OPTION_DELIMITER);
    assign_in_order(work, spare - needs_target);
    return PHI_OK;
}

/* ---- Against a model ------------------------------------------------------------------------- */

/* The column, from 0, that a name such as "column 3" stands for; or -1. */
static int64_t column_of_name(const char *name)
{
    int64_t number;
    if (!phi_slice_starts_with(phi_slice_of(name), PHI_UNNAMED_PREFIX)) return -1;
    return phi_parse_count(phi_slice_of(name + strlen(PHI_UNNAMED_PREFIX)), &number) ? number - 1
                                                                                     : -1;
}

bool phi_model_has_headings(const phi_reader *reader)
{
    for (int64_t i = 0; reader->model_column_names && i < reader->model_column_count; i++)
        if (column_of_name(reader->model_column_names[i]) < 0) return true;
    return false;
}

static phi_status assign_by_heading(assignment *work, const char *const *names, int64_t count,
                                    phi_column_role role)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t matches;
        const int64_t column = find_heading(work, names[i], true, &matches);
        if (column < 0)
            return phi_line_fail_suggesting(work->table->records.lines, work->table->top_line,
                                            role == PHI_ROLE_TARGET ? PHI_OPTION_TARGETS
                                                                    : PHI_OPTION_NONE,
                                            ": the model needs a column headed \"%s\"%s",
                                            phi_excerpt_of(phi_slice_of(names[i])).text,
                                            role == PHI_ROLE_TARGET ? " as its target" : "");
        assign(work, column, role);
    }
    return PHI_OK;
}

/* The model may have been fitted on either of two columns with one heading. */
static phi_status refuse_repeated_headings(const assignment *work)
{
    const phi_table *table = work->table;
    for (int64_t i = 0; i < table->width; i++) {
        const phi_table_column *used = &table->columns[i];
        if (used->role != PHI_ROLE_FEATURE) continue;
        int64_t matches;
        const int64_t other = find_heading(work, used->name, true, &matches);
        if (other >= 0 && strcmp(table->columns[other].name, used->name) == 0)
            return phi_line_fail_suggesting(
                table->records.lines, table->top_line, PHI_OPTION_IGNORED,
                ": columns %" PRId64 " and %" PRId64 " are both headed \"%s\"; "
                "ignore, by its number, the one that the model does not take",
                i + 1, other + 1, phi_excerpt_of(phi_slice_of(used->name)).text);
    }
    return PHI_OK;
}

static int64_t last_numbered(const char *const *names, int64_t count)
{
    int64_t last = -1;
    for (int64_t i = 0; names && i < count; i++) last = phi_max(last, column_of_name(names[i]));
    return last;
}

/* Whether the table can be laid out like the one with no header that the model was fitted on. */
static bool fits_numbered_model(const phi_reader *reader, const phi_table *table)
{
    const char *const *names = reader->model_column_names;
    if (!names || phi_model_has_headings(reader)) return false;
    for (int64_t i = 0; i < reader->model_column_count; i++) {
        const int64_t column = column_of_name(names[i]);
        if (column >= table->width || table->columns[column].role) return false;
    }
    const int64_t last = phi_max(
        last_numbered(names, reader->model_column_count),
        last_numbered(reader->labels.target_names, phi_model_targets(reader->options.model)));
    for (int64_t i = last + 1; i < table->width; i++)
        if (is_spare(&table->columns[i])) return false;
    return true;
}

static void assign_by_number(assignment *work, const char *const *names, int64_t count,
                             phi_column_role role)
{
    for (int64_t i = 0; names && i < count; i++) {
        const int64_t column = column_of_name(names[i]);
        if (column >= 0 && column < work->table->width && !work->table->columns[column].role)
            assign(work, column, role);
    }
}

/* Whether the model was fitted on a headerless table whose targets came last, or on no table. For
 * any other, extra columns could be anywhere. */
static bool had_targets_last(const phi_reader *reader)
{
    const char *const *names = reader->model_column_names, *const *targets =
                                                               reader->labels.target_names;
    if (!names) return true;
    return !phi_model_has_headings(reader) &&
           (!targets ||
            column_of_name(targets[0]) > last_numbered(names, reader->model_column_count));
}

static phi_status assign_by_position(assignment *work, int64_t targets)
{
    const phi_reader *reader = work->reader;
    const int64_t spare = count_spare(work->table), columns = reader->model_column_count;
    const bool targets_last = spare == columns + targets && had_targets_last(reader);
    if (spare != columns && fits_numbered_model(reader, work->table)) {
        assign_by_number(work, reader->model_column_names, columns, PHI_ROLE_FEATURE);
        assign_by_number(work, reader->labels.target_names, targets, PHI_ROLE_TARGET);
    } else if (spare == columns || targets_last) {
        assign_in_order(work, columns);
    }
    if (work->features == columns) return PHI_OK;
    return phi_or_suggest(
        phi_line_fail_suggesting(
            work->table->records.lines, work->table->top_line, PHI_OPTION_TARGETS,
            ": %" PRId64 " column%s, where the model takes %" PRId64 ", and no "
            "headings to match them by; name any others as targets, or ignore them",
            spare, spare == 1 ? "" : "s", columns),
        PHI_OPTION_IGNORED);
}

static phi_status assign_for_model(assignment *work, const phi_model *model)
{
    const phi_labels *labels = &model->labels;
    const bool wanted = work->reader->options.target_kind != PHI_TARGETS_NONE;
    const int64_t targets = phi_model_targets(model), missing = work->targets ? 0 : targets;
    if (work->by_heading) {
        PHI_TRY(assign_by_heading(work, work->reader->model_column_names,
                                  work->reader->model_column_count, PHI_ROLE_FEATURE));
        if (wanted && labels->target_names)
            PHI_TRY(assign_by_heading(work, labels->target_names, missing, PHI_ROLE_TARGET));
        else if (wanted && count_spare(work->table) == missing)
            assign_in_order(work, 0);
        PHI_TRY(refuse_repeated_headings(work));
    } else {
        PHI_TRY(assign_by_position(work, missing));
    }
    if (!wanted || work->targets == targets) return PHI_OK;
    return phi_line_fail_suggesting(
        work->table->records.lines, work->table->top_line, PHI_OPTION_TARGETS,
        ": %" PRId64 " target columns, where the model has %" PRId64, work->targets, targets);
}

/* ---- The result ------------------------------------------------------------------------------ */

static phi_status list_names(const assignment *work, phi_column_role role, int64_t count,
                             const char *const **result)
{
    const char **names;
    PHI_TRY(PHI_ARENA_NEW(&work->reader->arena, count, &names));
    for (int64_t i = 0; i < work->table->width; i++) {
        const phi_table_column *column = &work->table->columns[i];
        if (column->role == role) names[column->position] = column->name;
    }
    *result = count > 0 ? names : NULL;
    return PHI_OK;
}

phi_status phi_table_assign_columns(phi_reader *reader, phi_table *table)
{
    const phi_model *model = reader->options.model;
    assignment work = {.reader = reader, .table = table, .file = reader->input.name};
    work.by_heading = table->has_header && phi_model_has_headings(reader);
    PHI_TRY(sort_headings(&work));
    PHI_TRY(assign_from_options(&work));
    if (!work.by_heading) set_aside_row_numbers(&work);
    PHI_TRY(model ? assign_for_model(&work, model) : assign_without_model(&work));

    if (reader->options.target_kind == PHI_TARGETS_NONE) {
        for (int64_t i = 0; i < table->width; i++)
            if (table->columns[i].role == PHI_ROLE_TARGET) assign(&work, i, PHI_ROLE_IGNORED);
        work.targets = 0;
    }
    reader->contents.targets = work.targets;
    if (model) return PHI_OK;
    reader->contents.columns = work.features;
    PHI_TRY(phi_encoder_start(reader, work.features));
    PHI_TRY(mark_categorical(&work));
    PHI_TRY(list_names(&work, PHI_ROLE_FEATURE, work.features, &reader->labels.column_names));
    return list_names(&work, PHI_ROLE_TARGET, work.targets, &reader->labels.target_names);
}

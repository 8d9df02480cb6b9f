/* A model's schema in its file: the columns as JSON in the metadata, and their means as an array.
 */
#include "io/model_file.h"
#include "io/slice.h"

static const char *const kind_names[] = {"numbers", "booleans", "categories"};

static phi_status out_of_memory(void)
{
    return phi_fail(PHI_ERROR_MEMORY, "not enough memory to save the model");
}

static phi_status add_column(json_t *list, const phi_schema_column *column)
{
    if (!phi_is_utf8(phi_slice_of(column->name)))
        return phi_fail(PHI_ERROR_ARGUMENT, "a name in the schema is not UTF-8");
    json_t *object = json_pack("{ssss}", "name", column->name, "kind", kind_names[column->kind]);
    if (json_array_append_new(list, object) != 0) return out_of_memory();
    if (column->kind != PHI_COLUMN_CATEGORIES) return PHI_OK;
    json_t *categories = json_array();
    if (json_object_set_new(object, "categories", categories) != 0) return out_of_memory();
    return phi_list_names(categories, "categories", column->categories, column->category_count);
}

phi_status phi_schema_to_json(const phi_schema *schema, json_t *object)
{
    if (json_object_set_new(object, "missing", json_string(phi_missing_name(schema->missing))) != 0)
        return out_of_memory();
    json_t *list = json_array();
    if (json_object_set_new(object, "columns", list) != 0) return out_of_memory();
    for (int64_t j = 0; j < schema->column_count; j++)
        PHI_TRY(add_column(list, &schema->columns[j]));
    return PHI_OK;
}

/* What is absent or wrong is left NULL or out of range, for phi_check_schema to refuse. */
static phi_status read_column(const json_t *object, phi_arena *arena, phi_schema_column *column)
{
    const char *kind = json_string_value(json_object_get(object, "kind"));
    while (column->kind <= PHI_COLUMN_CATEGORIES &&
           (!kind || strcmp(kind, kind_names[column->kind]) != 0))
        column->kind++;
    column->name = json_string_value(json_object_get(object, "name"));
    const json_t *list = json_object_get(object, "categories");
    column->category_count = (int64_t)json_array_size(list);
    if (column->category_count == 0) return PHI_OK;
    const char **categories;
    PHI_TRY(PHI_ARENA_NEW(arena, column->category_count, &categories));
    for (int64_t k = 0; k < column->category_count; k++)
        categories[k] = json_string_value(json_array_get(list, (size_t)k));
    column->categories = categories;
    return PHI_OK;
}

static phi_status read_schema(const json_t *object, phi_arena *scratch, phi_model *model)
{
    const json_t *list = json_object_get(object, "columns");
    const char *missing = json_string_value(json_object_get(object, "missing"));
    phi_schema schema = {.column_count = (int64_t)json_array_size(list)};
    while (phi_missing_name(schema.missing) &&
           (!missing || strcmp(missing, phi_missing_name(schema.missing)) != 0))
        schema.missing++;
    phi_schema_column *columns;
    PHI_TRY(PHI_ARENA_NEW(scratch, schema.column_count, &columns));
    for (int64_t j = 0; j < schema.column_count; j++)
        PHI_TRY(read_column(json_array_get(list, (size_t)j), scratch, &columns[j]));
    schema.columns = columns;
    if (phi_check_schema(&schema, model->columns) != PHI_OK) return PHI_ERROR_FORMAT;
    return phi_schema_copy(&model->arena, &schema, &model->labels.schema);
}

phi_status phi_schema_from_json(const json_t *object, phi_model *model)
{
    phi_arena scratch = {0};
    const phi_status status = read_schema(object, &scratch, model);
    phi_arena_rewind(&scratch, NULL);
    return status;
}

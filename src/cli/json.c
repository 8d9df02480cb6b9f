#include "json.h"

#include "text.h"

#include <math.h>
#include <stdlib.h>

static void *allocate_in_pool(size_t bytes)
{
    return cli_allocate(bytes, 1);
}

static void leave_in_pool(void *memory)
{
    (void)memory;
}

json_t *cli_json_document(void)
{
    json_set_alloc_funcs(allocate_in_pool, leave_in_pool);
    return json_object();
}

void cli_json_print(const json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2));
    putchar('\n');
    json_set_alloc_funcs(malloc, free); /* a reader has yet to free its own objects */
}

json_t *cli_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *cli_json_numbers(const double *values, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) json_array_append_new(list, cli_json_number(values[i]));
    return list;
}

json_t *cli_json_text(const char *text)
{
    if (!text) return json_null();
    json_t *valid = json_string(text);
    return valid ? valid : json_string(cli_printable(text));
}

json_t *cli_json_texts(const char *const *texts, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) json_array_append_new(list, cli_json_text(texts[i]));
    return list;
}

void cli_json_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

void cli_json_set_number(json_t *object, const char *key, double value)
{
    cli_json_set(object, key, cli_json_number(value));
}

void cli_json_set_if_known(json_t *object, const char *key, double value)
{
    if (!isnan(value)) cli_json_set_number(object, key, value);
}

void cli_json_set_integer(json_t *object, const char *key, int64_t value)
{
    cli_json_set(object, key, json_integer(value));
}

void cli_json_set_text(json_t *object, const char *key, const char *text)
{
    cli_json_set(object, key, cli_json_text(text));
}

void cli_json_set_boolean(json_t *object, const char *key, bool value)
{
    cli_json_set(object, key, json_boolean(value));
}

json_t *cli_json_add_object(json_t *object, const char *key)
{
    json_t *member = json_object();
    cli_json_set(object, key, member);
    return member;
}

json_t *cli_json_add_list(json_t *object, const char *key)
{
    json_t *member = json_array();
    cli_json_set(object, key, member);
    return member;
}

json_t *cli_json_append_object(json_t *list)
{
    json_t *item = json_object();
    json_array_append_new(list, item);
    return item;
}

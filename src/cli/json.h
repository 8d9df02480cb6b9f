/* Results as JSON. Jansson allocates from the pool, so nothing is checked or freed. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The empty object at the top of a document. Call it before any other JSON function. */
json_t *cli_json_document(void);
/* No JSON function may follow it. */
void cli_json_print(const json_t *document);

/* null unless it is finite. */
json_t *cli_json_number(double value);
json_t *cli_json_numbers(const double *values, int64_t count);
/* null for NULL. Bytes that are not UTF-8 become \xNN. */
json_t *cli_json_text(const char *text);
json_t *cli_json_texts(const char *const *texts, int64_t count);

/* Each of these adds a member to an object. */
void cli_json_set(json_t *object, const char *key, json_t *value);
void cli_json_set_number(json_t *object, const char *key, double value);
void cli_json_set_if_known(json_t *object, const char *key, double value); /* unless NaN */
void cli_json_set_integer(json_t *object, const char *key, int64_t value);
void cli_json_set_text(json_t *object, const char *key, const char *text);
void cli_json_set_boolean(json_t *object, const char *key, bool value);
json_t *cli_json_add_object(json_t *object, const char *key);
json_t *cli_json_add_list(json_t *object, const char *key);

json_t *cli_json_append_object(json_t *list);

#endif

/* What a model file holds. Saving and loading walk the same list of arrays. */
#ifndef PHI_IO_MODEL_FILE_H
#define PHI_IO_MODEL_FILE_H

#include "core/model.h"
#include "io/safetensors.h"

#define PHI_MODEL_FORMAT "phirisk"
#define PHI_AMPLITUDE_TENSOR "report.amplitude"

/* The newest. A key or an array that older readers may ignore does not change the version. */
enum { PHI_MODEL_FORMAT_VERSION = 2, PHI_MOST_TENSORS = 64 };

typedef struct phi_tensor_list {
    phi_tensor tensors[PHI_MOST_TENSORS];
    int count;
} phi_tensor_list;

/* List the arrays that the model has memory for. `sparse_values` counts those of CSR support. */
void phi_list_tensors(const phi_model *model, int64_t sparse_values, phi_tensor_list *list);

/* Whether a listed array may be absent from a file, because format 1 did not have it at first. */
bool phi_tensor_is_optional(const char *name);

/* The oldest version whose readers understand the model. Those of version 1 take every amplitude
 * to be 1, and know no categories, link or l1, nor the newer losses, criteria and solvers. */
int phi_format_version_of(const phi_model *model);

/* Append names to a JSON list. `key` names them in a message. */
phi_status phi_list_names(json_t *list, const char *key, const char *const *names, int64_t count);

/* A schema without its means, which are an array of the file. Reading gives PHI_ERROR_FORMAT for
 * one that is invalid. */
phi_status phi_schema_to_json(const phi_schema *schema, json_t *object);
phi_status phi_schema_from_json(const json_t *object, phi_model *model);

/* Refuse a model whose numbers are out of range or contradict each other. */
phi_status phi_check_model(const phi_model *model, int64_t sparse_values);

static inline int64_t phi_model_targets(const phi_model *model)
{
    return phi_model_classifies(model) ? 1 : model->outputs;
}

#endif

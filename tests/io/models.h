/* Models filled with seeded numbers, so that files can be tested apart from the solvers. */
#ifndef PHI_TESTS_IO_MODELS_H
#define PHI_TESTS_IO_MODELS_H

#include "core/model.h"
#include "io/files.h"

enum { MODEL_COLUMNS = 3, MODEL_TERMS = 5 };

/* `classes` is 0 for regression. The support rows, if any, have this layout and type. */
phi_model *made_model(phi_loss loss, int64_t classes, phi_kernel kernel, phi_layout layout,
                      phi_type type);

/* Give a classifier the link of `probabilities`, and return it. */
phi_model *with_link(phi_model *model);

/* A kernel model that has every optional part. */
phi_model *full_model(phi_layout layout, phi_type type);

#endif

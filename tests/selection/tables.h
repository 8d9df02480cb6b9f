/* Seeded tables in raw units, and the choices that fits make on them. */
#ifndef PHI_TESTS_SELECTION_TABLES_H
#define PHI_TESTS_SELECTION_TABLES_H

#include "support/fixtures.h"

#include <stdbool.h>

typedef struct table {
    int64_t rows, columns;
    double *x, *y, *weights; /* row-major; the weights may be NULL */
    bool sparse, streamed;
} table;

/* Normal columns, and targets of twice the first with a little noise. */
table normal_table(int64_t rows, int64_t columns, uint64_t seed);
void scale_column(const table *data, int64_t column, double scale, double offset);
/* The same rows, labelled by the sign of their targets if the loss classifies. */
table for_loss(table data, phi_loss loss);

/* With the penalty left to the library. */
phi_fit_options choosing(phi_loss loss, phi_kernel kernel);
/* The same among 10^low, 10^(low + step), ... up to 10^high. */
phi_fit_options among_powers(phi_fit_options options, int low, int high, int step);

/* The model may have stopped short of the tolerance. `status` is optional. */
phi_model *fit_table(phi_context *context, const table *data, const phi_fit_options *options,
                     phi_status *status);
phi_model_info info_of(const phi_model *model);
phi_curve_point point_at(const phi_model *model, int64_t index);
/* The winner of a fit that must converge, and of one that need not. */
phi_curve_point choice(phi_context *context, const table *data, const phi_fit_options *options);
phi_curve_point any_choice(phi_context *context, const table *data, const phi_fit_options *options);

/* Its classes are 0, 1 and so on, and class c is moved by `distance` along column c. */
table clouds(int64_t rows, int64_t classes, double distance, uint64_t seed);

/* Row i is in fold i % 3. */
int32_t *three_folds(int64_t rows);
/* A point's figures must be the means of separate fits, with these options, on those three folds.
 */
void assert_matches_separate_fits(phi_context *context, const table *data, phi_fit_options options,
                                  phi_curve_point point, double bound);

void assert_refused(phi_context *context, const table *data, const phi_fit_options *options,
                    phi_status status, const char *words);

/* Within a standard error, or 3% where there are no folds to give one. */
void assert_as_good(phi_curve_point chosen, phi_curve_point best, const char *name, int variant);

#endif

/* Seeded linear problems, and a gap for their models that shares no code with the library. */
#ifndef PHI_TESTS_LINEAR_PROBLEMS_H
#define PHI_TESTS_LINEAR_PROBLEMS_H

#include "support/fixtures.h"

enum { CONVEX_LOSSES = PHI_LOSS_SQUARE_MARGIN + 1 };

/* What can make a problem hard. */
typedef enum hardship {
    SEPARABLE = 1 << 0, /* for a residual loss, almost free of noise */
    DUPLICATE_COLUMNS = 1 << 1,
    CONSTANT_COLUMNS = 1 << 2,
    EMPTY_ROWS = 1 << 3,
    COLUMN_SCALES = 1 << 4, /* from 1e-6 to 1e6 */
    OFFSETS = 1 << 5,       /* of 1e6 */
    RARE_CLASS = 1 << 6,    /* 1 in 1000; for a residual loss, outliers */
    WEIGHTS = 1 << 7,       /* over four decades, some of them 0 */
    SPARSE = 1 << 8,
    FEW_VALUES = 1 << 9, /* cells of 0 and 1, so that many rows tie */
    HARDSHIPS = 10
} hardship;

typedef struct linear_problem {
    int64_t rows, columns;
    unsigned hardships;
    double *x;           /* row-major; it holds the values that `type` can */
    double *y, *weights; /* the weights may be NULL */
    phi_layout layout;
    phi_type type;
    phi_fit_options options; /* they keep the duals, and give the penalty as C */
} linear_problem;

linear_problem make_problem(phi_loss loss, int64_t rows, int64_t columns, unsigned hardships,
                            uint64_t seed);

/* The seed also chooses the loss, shape, hardships, storage and options. */
linear_problem random_problem(uint64_t seed, int64_t most_rows, int64_t most_columns);

phi_data *problem_data(phi_context *context, const linear_problem *problem);

/* Fit, and assert the status. */
phi_model *fit_problem(phi_context *context, const linear_problem *problem, phi_status expected);

/* Fit, and assert that the gap is met, or is as near as the rounding of the scores lets it come. */
phi_model *fit_hard_problem(phi_context *context, const linear_problem *problem);

typedef struct verdict {
    double objective;
    double gap;   /* infinite if the duals are not feasible */
    double noise; /* how far float64 scores may move the objective, relative to it */
} verdict;

/* The objective of raw coefficients, and the gap that some duals prove for them, by the textbook's
 * conjugates in extended precision. For a margin loss, `positive` is the label that counts as +1.
 */
verdict judge(const linear_problem *problem, double positive, double mu, const double *coefficients,
              const double *duals);
verdict judge_model(const linear_problem *problem, const phi_model *model, int64_t output);

/* Every output's report must give its true objective, and a gap that its duals prove. */
void assert_honest(const linear_problem *problem, const phi_model *model);

/* ---- classes.c */

/* Labels from 0 up: the largest of some linear scores. The first rows have one each. */
void relabel(linear_problem *problem, int64_t classes, uint64_t seed);
int64_t some_classes(int64_t rows, uint64_t seed);
linear_problem many_classes(phi_loss loss, int64_t rows, int64_t columns, int64_t classes,
                            unsigned hardships);

/* Every output has the whole objective, and a gap that the duals prove. The intercepts sum to 0. */
verdict assert_honest_softmax(const linear_problem *problem, const phi_model *model);

/* Fit to PHI_OK, and judge the model, whatever its loss. Gives the report of the first output. */
phi_report assert_fits(phi_context *context, const linear_problem *problem);

#endif

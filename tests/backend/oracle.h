/* The loss values of tests/oracle/loss_values.csv, which were computed at high precision. */
#ifndef PHI_TESTS_ORACLE_H
#define PHI_TESTS_ORACLE_H

#include "core/loss.h"

/* For the target 0, which is also the positive label. */
typedef struct oracle_row {
    char text[128];
    phi_loss_shape loss;
    double score, value, dual;
} oracle_row;

/* Returns their number. They live until free_scratch. */
int read_oracle(oracle_row **rows);

/* Within a few roundings, relatively: tiny values must keep their digits, and zeros be exact. */
bool is_near_oracle(double got, double wanted);

#endif

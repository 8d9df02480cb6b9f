/* The report of a table's columns that need a decision, with the flags that settle them. */
#ifndef CLI_PROBLEMS_H
#define CLI_PROBLEMS_H

#include "status.h"

#include <phirisk/io.h>

/* Start from {0}. */
typedef struct cli_problems {
    phi_column_problem *list;
    int64_t count;
} cli_problems;

/* A phi_problem_callback whose state is a cli_problems. */
void cli_collect_problem(void *problems, const phi_column_problem *problem);

/* Fail for a file that the reader has just refused with these problems. */
cli_status cli_report_problems(const cli_problems *problems, const char *file);

#endif

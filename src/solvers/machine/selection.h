/* Which rows enter the next block, and which may be left alone for a while. */
#ifndef PHI_SOLVERS_MACHINE_SELECTION_H
#define PHI_SOLVERS_MACHINE_SELECTION_H

#include "core/random.h"
#include "solvers/machine/subproblem.h"

typedef struct phi_applicant {
    double priority;
    int64_t place;
} phi_applicant;

typedef struct phi_selection {
    phi_random random;
    phi_applicant *applicants; /* room for every row, like `places` */
    int64_t *places, count;    /* the result: ascending */
} phi_selection;

phi_status phi_selection_new(phi_context *context, int64_t capacity, phi_selection *selection);

enum { PHI_USUAL_BLOCK = 1024 };

/* The size of a block that holds every free variable and some others, and so can end the search. */
int64_t phi_ideal_block(const phi_subproblem *rows);

void phi_select_block(const phi_subproblem *rows, int64_t size, phi_selection *selection);

/* All but the rows that rest on a bound too firmly to leave it soon. */
void phi_select_wakeful(const phi_subproblem *rows, phi_selection *selection);

#endif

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

/* A block of `least` to `most` rows, or all there are. */
void phi_select_block(const phi_subproblem *rows, int64_t least, int64_t most,
                      phi_selection *selection);

/* All but the rows that rest on a bound too firmly to leave it soon. */
void phi_select_wakeful(const phi_subproblem *rows, phi_selection *selection);

#endif

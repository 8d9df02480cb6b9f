#ifndef PHI_SOLVERS_METHODS_ROW_SPACE_H
#define PHI_SOLVERS_METHODS_ROW_SPACE_H

#include "solvers/operators/operator.h"

/* Whether a fit in the span of the rows is on offer. It may need a method to take over. */
bool phi_row_space_suits(const phi_operator *features);

#endif

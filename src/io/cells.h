/* What the text of a table's cell can mean. */
#ifndef PHI_IO_CELLS_H
#define PHI_IO_CELLS_H

#include "io/slice.h"

/* NA, NaN, ? and the like. An empty cell is missing too, but is no marker. */
bool phi_is_missing_marker(phi_slice cell);
/* Also an empty cell, None and a lone point. Among words the last two are ordinary values. */
bool phi_is_missing_number(phi_slice cell);
bool phi_spells_infinity(phi_slice cell);

/* `lower` is in lower case, and ASCII. */
bool phi_equals_in_any_case(phi_slice text, const char *lower);

/* 1 for true or yes, and 0 for false or no, in any case; else -1. */
int phi_truth_of(phi_slice cell);

/* Like phi_parse_number, and also for numbers with thousands separators: the other mark, a space or
 * an apostrophe. */
bool phi_parse_grouped(phi_slice cell, char decimal_mark, double *value);

/* The decimal marks under which a cell is a number. "1,234" and "7" are under either. */
enum { PHI_UNDER_POINT = 1, PHI_UNDER_COMMA = 2, PHI_UNDER_EITHER = 3 };
int phi_marks_allowed(phi_slice cell);

static inline bool phi_is_number(phi_slice cell)
{
    double value;
    return phi_parse_grouped(cell, '.', &value) || phi_parse_grouped(cell, ',', &value);
}

/* "2024-01-31", "31.1.24", "2024-01", "12:30" or "5 Jan 2024", for example. */
bool phi_is_date(phi_slice cell);

/* A number with a sign of currency or percent, as in "$12" and "5 %"; or with a unit, "5 kg". */
typedef enum phi_unit { PHI_UNIT_NONE = 0, PHI_UNIT_SIGN, PHI_UNIT_WORD } phi_unit;
phi_unit phi_unit_of(phi_slice cell);

/* Like strcmp, without regard to the case of Latin-1, Greek and Cyrillic letters, or to typography:
 * combining accents, full-width letters, and the number and kind of spaces. */
int phi_compare_folded(const char *a, const char *b);

#endif

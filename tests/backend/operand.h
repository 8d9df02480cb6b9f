/* Arrays for a backend to work on. Each may have padded steps and a misaligned start. All that is
 * not a cell is NaN, and must stay as it is; so must every input. */
#ifndef PHI_TESTS_OPERAND_H
#define PHI_TESTS_OPERAND_H

#include "bounded.h"
#include "subject.h"

typedef enum arrangement { PACKED, BY_COLUMNS, BY_ROWS, EITHER_ORDER, ANY_STEPS } arrangement;

typedef enum role {
    INPUT,   /* starts uniform in [-1, 1) */
    UPDATED, /* likewise, and may be written */
    OUTPUT   /* starts as NaN */
} role;

typedef struct operand {
    phi_array array;  /* for the backend */
    phi_array before; /* on the host: what every attempt starts from. A test may change it. */
    phi_array after;  /* on the host: what the attempts left */
} operand;

operand *new_operand(role use, phi_type type, int64_t rows, int64_t columns, arrangement order);
operand *new_host_operand(role use, phi_type type, int64_t rows, int64_t columns,
                          arrangement order);

/* Float64 and packed. */
operand *new_vector(role use, int64_t count);

/* Memory of the backend's that nothing checks. */
void *new_opaque_block(int64_t bytes);

void free_operands(void);

/* For operands that may be NULL. */
phi_array array_of(const operand *optional);
void *values_of(const operand *optional);
void *host_values_of(const operand *optional);

/* Put every operand's `before` in place. */
void upload_operands(void);

bool begin_attempt(int attempt);
void end_attempt(int attempt);

/* Evaluate `work`, which gives a status, once for each attempt. */
#define ATTEMPT(work)                                                                              \
    for (int attempt_ = 0; begin_attempt(attempt_); end_attempt(attempt_++)) SUCCEEDS(work)

#define RUN(operation, ...) ATTEMPT(current.backend->ops->operation(current.backend, __VA_ARGS__))

typedef enum part { WHOLE, LOWER_TRIANGLE } part;

/* Each cell must be within its bound, and one rounding to the array's type. */
void expect_cells(const char *name, phi_array got, table wanted, part checked);

/* Nothing is expected of a NULL operand. */
#define EXPECT(output, wanted)                                                                     \
    do {                                                                                           \
        if (output) expect_cells(#output, (output)->after, wanted, WHOLE);                         \
    } while (0)

#endif

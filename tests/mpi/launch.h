/* Starting programs, alone or under mpirun, in a folder that each test has to itself. */
#ifndef PHI_TESTS_LAUNCH_H
#define PHI_TESTS_LAUNCH_H

#include "support/fixtures.h"

void enter_own_folder(void);
void remove_own_folder(void);
#define LaunchSuite(name) TestSuite(name, .init = enter_own_folder, .fini = remove_own_folder)

typedef struct ending {
    int status;
    const char *out, *err;
} ending;

/* Run a program to its end, which must come in time. The words of `arguments` follow it. */
ending launch(const char *program, const char *arguments);

/* The same on some ranks of this machine. `environments` is NULL, or holds for each rank the words
 * that set its variables. */
ending launch_ranks(int ranks, const char *const *environments, const char *program,
                    const char *arguments);

#define ASSERT_ENDED(run, expected)                                                                \
    cr_assert_eq((run).status, expected, "status %d:\n%s%s", (run).status, (run).out, (run).err)

const char *read_text(const char *path);
void write_text(const char *path, const char *text);

#endif

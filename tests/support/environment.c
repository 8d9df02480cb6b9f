/* Tests find the build's files through environment variables. The defaults here let a test program
 * run by hand; a copy on another machine sets the variables itself. */
#include <stdlib.h>

static void set_default(const char *variable, const char *path)
{
    if (setenv(variable, path, /*overwrite=*/0) != 0) abort();
}

__attribute__((constructor)) static void set_default_paths(void)
{
    set_default("PHIRISK_TEST_SOURCE_DIR", DEFAULT_SOURCE_DIR);
#ifdef DEFAULT_EMULATOR
    set_default("PHIRISK_TEST_EMULATOR", DEFAULT_EMULATOR);
#endif
#ifdef DEFAULT_LEDGER
    set_default("PHIRISK_TEST_LEDGER", DEFAULT_LEDGER);
#endif
#ifdef DEFAULT_COMMAND
    set_default("PHIRISK_TEST_COMMAND", DEFAULT_COMMAND);
#endif
#ifdef DEFAULT_MPI_COMMAND
    set_default("PHIRISK_TEST_MPI_COMMAND", DEFAULT_MPI_COMMAND);
#endif
}

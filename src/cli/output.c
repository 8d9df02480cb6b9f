#include "output.h"

#include "flags.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

cli_status cli_cannot_write(const char *name)
{
    return cli_fail(CLI_FAILED, "cannot write %s: %s", name, strerror(errno));
}

static ssize_t write_compressed(void *file, const char *bytes, size_t count)
{
    return (ssize_t)gzfwrite(bytes, 1, count, file);
}

static int close_compressed(void *file)
{
    return gzclose(file) == Z_OK ? 0 : EOF;
}

static FILE *open_stream(const char *path, bool compress)
{
    if (!compress) return fopen(path, "we");
    gzFile file = gzopen(path, "we");
    if (!file) return NULL;
    const cookie_io_functions_t functions = {.write = write_compressed, .close = close_compressed};
    FILE *stream = fopencookie(file, "w", functions);
    if (!stream) gzclose(file);
    return stream;
}

/* The path with its links followed, as far as it exists. */
static const char *resolve(const char *path)
{
    char *resolved = cli_allocate(PATH_MAX, 1);
    if (realpath(path, resolved)) return resolved;
    if (!realpath(dirname(cli_format("%s", path)), resolved)) return path;
    return cli_format("%s/%s", resolved, basename(cli_format("%s", path)));
}

static const char *folder_of(const char *path)
{
    return dirname(cli_format("%s", path));
}

static cli_status create_draft(cli_output *output, const char *path, const struct stat *old)
{
    output->settled = resolve(path);
    char *draft = cli_format("%s/.phirisk-XXXXXX", folder_of(output->settled));
    const int descriptor = mkstemp(draft);
    if (descriptor < 0) return cli_cannot_write(path);
    const mode_t mask = umask(0);
    umask(mask);
    fchmod(descriptor, old ? old->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
    close(descriptor);
    output->draft = draft;
    return CLI_DONE;
}

cli_status cli_output_open(cli_output *output, const char *path)
{
    *output = (cli_output){.stream = stdout, .name = "standard output"};
    if (!path || cli_is_dash(path)) {
        output->terminal = isatty(STDOUT_FILENO);
        return CLI_DONE;
    }
    output->name = path;
    CLI_TRY(cli_check_writable(path));
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists || S_ISREG(old.st_mode)) {
        cli_catch_interrupts(); /* so that the draft is not left behind */
        CLI_TRY(create_draft(output, path, exists ? &old : NULL));
    }
    output->stream = open_stream(output->draft ? output->draft : path, cli_ends_with(path, ".gz"));
    if (!output->stream) return cli_output_close(output, cli_cannot_write(path));
    output->terminal = isatty(fileno(output->stream));
    return CLI_DONE;
}

cli_status cli_output_check(const cli_output *output)
{
    if (cli_interrupted()) return cli_fail(CLI_INTERRUPTED, "interrupted");
    const bool failed = fflush(output->stream) != 0 || ferror(output->stream);
    return failed ? cli_cannot_write(output->name) : CLI_DONE;
}

cli_status cli_output_close(cli_output *output, cli_status status)
{
    if (output->stream) {
        bool failed = fflush(output->stream) != 0 || ferror(output->stream);
        if (output->stream != stdout) failed |= fclose(output->stream) != 0;
        if (failed && status == CLI_DONE) status = cli_cannot_write(output->name);
    }
    if (output->draft && status == CLI_DONE && rename(output->draft, output->settled) != 0)
        status = cli_cannot_write(output->name);
    if (output->draft && status != CLI_DONE) unlink(output->draft);
    *output = (cli_output){0};
    return status;
}

cli_status cli_check_writable(const char *path)
{
    if (!path || cli_is_dash(path)) return CLI_DONE;
    struct stat old;
    if (stat(path, &old) == 0) {
        errno = EISDIR;
        if (S_ISDIR(old.st_mode) || access(path, W_OK) != 0) return cli_cannot_write(path);
        if (!S_ISREG(old.st_mode)) return CLI_DONE;
    } else if (errno != ENOENT || cli_ends_with(path, "/")) {
        return cli_cannot_write(path);
    }
    return access(folder_of(resolve(path)), W_OK | X_OK) == 0 ? CLI_DONE : cli_cannot_write(path);
}

bool cli_same_file(const char *first, const char *second)
{
    struct stat file;
    if (!first || !second || cli_is_dash(first)) return false;
    if (stat(first, &file) == 0 && !S_ISREG(file.st_mode)) return false;
    return strcmp(resolve(first), resolve(second)) == 0;
}

static void begin_cell(cli_output *output)
{
    if (output->row_begun) putc(',', output->stream);
    output->row_begun = true;
}

/* A signed number, under either decimal mark, and a lone sign compute nothing. */
static bool looks_like_formula(const char *text)
{
    text += strspn(text, " \t\r\n");
    if (!text[0] || !text[1] || !strchr("=+-@", text[0])) return false;
    char digits[2 * CLI_NUMBER_SIZE];
    if (snprintf(digits, sizeof digits, "%s", text) >= (int)sizeof digits) return true;
    char *comma = strchr(digits, ',');
    if (comma) *comma = '.';
    double number;
    return !cli_read_number(digits, &number);
}

void cli_csv_text(cli_output *output, const char *text)
{
    if (output->terminal) text = cli_printable(text);
    /* Some spreadsheets split at semicolons or tabs, which could start a formula mid-text. */
    const bool quoted = strpbrk(text, ",;\t\"\r\n") != NULL;
    begin_cell(output);
    if (quoted) putc('"', output->stream);
    if (looks_like_formula(text)) putc('\'', output->stream);
    for (; *text; text++) {
        if (*text == '"') putc('"', output->stream);
        putc(*text, output->stream);
    }
    if (quoted) putc('"', output->stream);
}

void cli_csv_number(cli_output *output, double value)
{
    char digits[CLI_NUMBER_SIZE];
    begin_cell(output);
    if (!isnan(value)) fputs(cli_exact(value, digits), output->stream);
}

void cli_csv_end_row(cli_output *output)
{
    putc('\n', output->stream);
    output->row_begun = false;
}

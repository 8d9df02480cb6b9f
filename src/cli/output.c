#include "output.h"

#include "flags.h"
#include "text.h"

#include <errno.h>
#include <math.h>
#include <phirisk/io.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { BUFFER_BYTES = 64 << 10 };

/* What lies under the stream of a named file. */
struct cli_file {
    phi_file_writer *writer;
    const char *problem; /* the first failure's message */
    bool compressed;
    z_stream deflater;
    char buffer[BUFFER_BYTES];
};

cli_status cli_cannot_write(const char *name)
{
    return cli_fail(CLI_FAILED, "cannot write %s: %s", name, strerror(errno));
}

static void note_status(cli_file *file, phi_status status)
{
    if (status != PHI_OK && !file->problem) file->problem = cli_format("%s", phi_last_error());
}

static void compress_into(cli_file *file, const char *bytes, size_t count, int flush)
{
    z_stream *deflater = &file->deflater;
    deflater->next_in = (Bytef *)bytes;
    deflater->avail_in = (uInt)count;
    do {
        Bytef packed[BUFFER_BYTES];
        deflater->next_out = packed;
        deflater->avail_out = sizeof packed;
        deflate(deflater, flush);
        note_status(file, phi_file_writer_add(file->writer, packed, deflater->next_out - packed));
    } while (deflater->avail_out == 0);
}

static ssize_t write_bytes(void *state, const char *bytes, size_t count)
{
    cli_file *file = state;
    if (file->compressed)
        compress_into(file, bytes, count, Z_NO_FLUSH);
    else
        note_status(file, phi_file_writer_add(file->writer, bytes, (int64_t)count));
    return file->problem ? 0 : (ssize_t)count;
}

static cli_status open_file(cli_output *output, const char *path)
{
    enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, USUAL_MEMORY_LEVEL = 8 };
    cli_file *file = output->file = cli_allocate(1, sizeof *file);
    CLI_TRY(cli_check(phi_file_writer_create(path, &file->writer)));
    file->compressed = cli_ends_with(path, ".gz");
    errno = ENOMEM;
    if (file->compressed &&
        deflateInit2(&file->deflater, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     USUAL_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return cli_cannot_write(path);
    output->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = write_bytes});
    if (!output->stream) return cli_cannot_write(path);
    setvbuf(output->stream, file->buffer, _IOFBF, sizeof file->buffer);
    return CLI_DONE;
}

cli_status cli_output_open(cli_output *output, const char *path)
{
    if (!path || cli_is_dash(path)) {
        *output = (cli_output){.stream = stdout, .terminal = isatty(STDOUT_FILENO)};
        return CLI_DONE;
    }
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    *output = (cli_output){.terminal = exists && S_ISCHR(old.st_mode)};
    /* So that no unfinished file is left behind. */
    if (!exists || S_ISREG(old.st_mode)) cli_catch_interrupts();
    const cli_status status = open_file(output, path);
    return status == CLI_DONE ? status : cli_output_close(output, status);
}

static cli_status flush(const cli_output *output)
{
    const bool failed = fflush(output->stream) != 0 || ferror(output->stream);
    if (!output->file) return failed ? cli_cannot_write("standard output") : CLI_DONE;
    return output->file->problem ? cli_fail(CLI_FAILED, "%s", output->file->problem) : CLI_DONE;
}

cli_status cli_output_check(const cli_output *output)
{
    return cli_interrupted() ? cli_fail(CLI_INTERRUPTED, "interrupted") : flush(output);
}

static cli_status finish(const cli_output *output)
{
    cli_file *file = output->file;
    CLI_TRY(flush(output));
    if (!file) return CLI_DONE;
    if (file->compressed) compress_into(file, NULL, 0, Z_FINISH);
    note_status(file, phi_file_writer_finish(file->writer));
    return flush(output);
}

cli_status cli_output_close(cli_output *output, cli_status status)
{
    if (output->stream && status == CLI_DONE) status = finish(output);
    if (output->file) {
        if (output->stream) fclose(output->stream);
        if (output->file->compressed) deflateEnd(&output->file->deflater);
        phi_file_writer_free(output->file->writer);
    }
    *output = (cli_output){0};
    return status;
}

static void begin_cell(cli_output *output)
{
    if (output->row_begun) putc(',', output->stream);
    output->row_begun = true;
}

/* A signed number, with either decimal mark, and a lone sign are not formulas. */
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

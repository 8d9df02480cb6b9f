/* Checks that output files can be written and are not also inputs, before any work. */
#include "common.h"
#include "output.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <zlib.h>

enum { HEAD_BYTES = 256 }; /* past a .npy header, which two files may share */

/* Identifies a stored file, whatever name, link or descriptor reached it. A file that does not
 * exist yet is identified by its folder and its name there. */
typedef struct identity {
    bool known;
    dev_t device;
    ino_t inode;
    const char *name; /* "" if it exists */
} identity;

static const char *folder_of(const char *path)
{
    return dirname(cli_format("%s", path));
}

static bool is_descriptor(const char *path)
{
    struct statfs system;
    return statfs(folder_of(path), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Where a path's links lead: to a descriptor, or a file that need not exist. They must not loop. */
static const char *resolve_links(const char *path)
{
    char target[PATH_MAX];
    for (ssize_t length;
         !is_descriptor(path) && (length = readlink(path, target, sizeof target)) > 0;)
        path = cli_format("%s/%.*s", *target == '/' ? "" : folder_of(path), (int)length, target);
    return path;
}

static identity future_identity(const char *path)
{
    struct stat folder;
    if (stat(folder_of(path), &folder) != 0) return (identity){0};
    return (identity){true, folder.st_dev, folder.st_ino, basename(cli_format("%s", path))};
}

/* @param standard  The descriptor that "-" stands for. */
static identity identity_of(const char *path, int standard)
{
    struct stat file;
    if ((cli_is_dash(path) ? fstat(standard, &file) : stat(path, &file)) != 0)
        return errno == ENOENT ? future_identity(resolve_links(path)) : (identity){0};
    return (identity){S_ISREG(file.st_mode) || S_ISBLK(file.st_mode), file.st_dev, file.st_ino, ""};
}

static bool is_same(identity a, identity b)
{
    return a.known && b.known && a.device == b.device && a.inode == b.inode &&
           strcmp(a.name, b.name) == 0;
}

static bool is_among(const char *flag, const char *const *flags)
{
    while (*flags && strcmp(flag, *flags) != 0) flags++;
    return *flags != NULL;
}

/* The first bytes of a regular file, and then zeros. Gives their number. */
static int read_head(const char *path, bool unzipped, char head[HEAD_BYTES])
{
    memset(head, 0, HEAD_BYTES);
    const int descriptor = open(cli_is_dash(path) ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);
    gzFile file = unzipped ? gzdopen(descriptor, "r") : NULL;
    const ssize_t count =
        file ? gzread(file, head, HEAD_BYTES) : read(descriptor, head, HEAD_BYTES);
    if (file)
        gzclose(file);
    else if (descriptor >= 0)
        close(descriptor);
    return (int)count;
}

static bool holds_npy(const char *path)
{
    static const char magic[] = "\x93NUMPY";
    char head[HEAD_BYTES];
    return read_head(path, true, head) > 0 && strncmp(head, magic, strlen(magic)) == 0;
}

/* The first bytes of an anonymous pipe, without consuming them. A named pipe is left alone, since
 * opening and closing it could end its writer. */
static int peek_at_pipe(const char *path, char head[HEAD_BYTES])
{
    struct statfs system;
    int copy[2];
    if (cli_is_dash(path)) path = "/dev/stdin";
    if (statfs(path, &system) != 0 || system.f_type != PIPEFS_MAGIC || pipe2(copy, O_CLOEXEC) != 0)
        return 0;
    const int source = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t count =
        tee(source, copy[1], HEAD_BYTES, 0) > 0 ? read(copy[0], head, HEAD_BYTES) : 0;
    if (source >= 0) close(source);
    close(copy[0]);
    close(copy[1]);
    return (int)count;
}

typedef struct output {
    const char *writer; /* a flag with its dashes, or standard output */
    const char *path;
    identity file;
} output;

/* Whether an input is the output file. A pipe that cat or zcat fills from that file is recognised
 * by its first bytes. */
static bool comes_from(const char *input, const output *to)
{
    if (!to->file.known || *to->file.name) return false;
    if (is_same(to->file, identity_of(input, STDIN_FILENO))) return true;
    char piped[HEAD_BYTES], stored[HEAD_BYTES];
    const int count = cli_is_dash(to->path) ? 0 : peek_at_pipe(input, piped);
    for (int unzipped = 0; count > 0 && unzipped <= 1; unzipped++)
        if (read_head(to->path, unzipped, stored) == count && memcmp(piped, stored, count) == 0)
            return true;
    return false;
}

/* Whether a flag makes the command read the output file. --model may overwrite --warm-start. */
static bool reads(const cli_given *flag, const output *to)
{
    static const char *const files[] = {"test",  "test-target", "test-weights",
                                        "truth", "scores",      NULL};
    static const char *const columns_or_npy[] = {"target", "weights", "folds", NULL};
    if (is_among(flag->name, columns_or_npy))
        return is_same(to->file, identity_of(flag->value, STDIN_FILENO)) && holds_npy(flag->value);
    const bool starts_from =
        strcmp(flag->name, "warm-start") == 0 && strcmp(to->writer, "--model") != 0;
    return (starts_from || is_among(flag->name, files)) && comes_from(flag->value, to);
}

static cli_status refuse_overwriting_inputs(const cli_arguments *arguments,
                                            const char *const *written, const char *writer,
                                            const char *path)
{
    const output to = {writer, path, identity_of(path, STDOUT_FILENO)};
    for (int i = 0; i < arguments->operand_count; i++) {
        const char *input = arguments->operands[i];
        if (comes_from(input, &to))
            return cli_fail(CLI_USAGE, "%s would overwrite the input %s", writer,
                            cli_is_dash(path) ? input : path);
    }
    for (const cli_given *flag = arguments->flags; flag < arguments->flags + arguments->flag_count;
         flag++)
        if (!is_among(flag->name, written) && reads(flag, &to))
            return cli_fail(CLI_USAGE, "%s and --%s name the same file, %s", writer, flag->name,
                            cli_is_dash(path) ? flag->value : path);
    return CLI_DONE;
}

/* A regular file is replaced by a new one, which its folder must allow. */
static bool can_write(const char *path)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || cli_ends_with(path, "/"))) return false;
    errno = EISDIR;
    if (exists && (S_ISDIR(old.st_mode) || access(path, W_OK) != 0)) return false;
    if (exists && (!S_ISREG(old.st_mode) || is_descriptor(resolve_links(path)))) return true;
    return access(folder_of(resolve_links(path)), W_OK | X_OK) == 0;
}

static cli_status check_destination(const cli_arguments *arguments, const char *const *written,
                                    const char *const *flag)
{
    const char *path = cli_value(arguments, *flag);
    if (!path) return CLI_DONE;
    if (cli_ends_with(path, ".npy.gz"))
        return cli_fail(CLI_USAGE, "--%s: a .npy file is written uncompressed; gzip it afterwards",
                        *flag);
    CLI_TRY(refuse_overwriting_inputs(arguments, written, cli_format("--%s", *flag), path));
    for (const char *const *later = flag + 1; *later; later++) {
        const char *other = cli_value(arguments, *later);
        if (other && is_same(identity_of(path, STDOUT_FILENO), identity_of(other, STDOUT_FILENO)))
            return cli_fail(CLI_USAGE, "--%s and --%s name the same file, %s", *flag, *later, path);
    }
    return cli_is_dash(path) || can_write(path) ? CLI_DONE : cli_cannot_write(path);
}

cli_status cli_check_destinations(const cli_arguments *arguments, const char *const *written)
{
    for (const char *const *flag = written; *flag; flag++)
        CLI_TRY(check_destination(arguments, written, flag));
    return refuse_overwriting_inputs(arguments, written, "standard output", "-");
}

#include "io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static phi_status cannot_write(const phi_sink *sink)
{
    return phi_fail(errno == ENOMEM ? PHI_ERROR_MEMORY : PHI_ERROR_FILE, "cannot write %s: %s",
                    sink->name.data, strerror(errno));
}

static phi_status adopt(phi_sink *sink, int descriptor)
{
    sink->descriptor = descriptor;
    sink->open = descriptor >= 0;
    return sink->open ? PHI_OK : cannot_write(sink);
}

/* Unlike mkstemp, this lets the umask choose the permissions. */
static phi_status open_temporary(phi_sink *sink, const char *path)
{
    PHI_TRY(phi_bytes_print(&sink->path, "%s", path));
    const char *slash = strrchr(path, '/');
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) != sizeof unique) return cannot_write(sink);
    PHI_TRY(phi_bytes_print(&sink->temporary, "%.*s.phirisk-%016" PRIx64 ".tmp",
                            slash ? (int)(slash + 1 - path) : 0, path, unique));
    const phi_status status = adopt(
        sink, open(sink->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE));
    if (status != PHI_OK) sink->temporary.size = 0;
    return status;
}

/* The new file takes the place and the permissions of the one that `path` leads to. */
static phi_status open_replacement(phi_sink *sink, const char *path, mode_t mode)
{
    char *target = access(path, W_OK) == 0 ? realpath(path, NULL) : NULL;
    if (!target) return cannot_write(sink);
    const phi_status status = open_temporary(sink, target);
    free(target);
    if (status == PHI_OK) fchmod(sink->descriptor, mode & ACCESSPERMS); /* FAT has none to keep */
    return status;
}

phi_status phi_sink_open(phi_sink *sink, const char *path)
{
    PHI_REQUIRE(path);
    const bool standard = strcmp(path, "-") == 0;
    PHI_TRY(phi_bytes_print(&sink->name, "%s", standard ? "standard output" : path));
    if (standard) return adopt(sink, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));

    struct stat existing;
    if (stat(path, &existing) != 0)
        return errno == ENOENT ? open_temporary(sink, path) : cannot_write(sink);
    if (S_ISREG(existing.st_mode)) return open_replacement(sink, path, existing.st_mode);
    return adopt(sink, open(path, O_WRONLY | O_CLOEXEC));
}

static phi_status write_all(phi_sink *sink, const char *bytes, int64_t count)
{
    for (int64_t done = 0; done < count;) {
        const ssize_t written = write(sink->descriptor, bytes + done, (size_t)(count - done));
        if (written < 0 && errno != EINTR) return cannot_write(sink);
        if (written > 0) done += written;
    }
    return PHI_OK;
}

/* A closed pipe and a limit on file size each raise a signal that would end the caller's process.
 * They are held back from this thread while it writes, and discarded if the write failed. */
phi_status phi_sink_write(phi_sink *sink, const void *bytes, int64_t count)
{
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    const phi_status status = write_all(sink, bytes, count);
    if (status != PHI_OK) sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

phi_status phi_sink_rewind(phi_sink *sink)
{
    return lseek(sink->descriptor, 0, SEEK_SET) == 0 ? PHI_OK : cannot_write(sink);
}

phi_status phi_sink_commit(phi_sink *sink)
{
    const bool replaces = sink->temporary.size > 0;
    if (replaces && fsync(sink->descriptor) != 0) return cannot_write(sink);
    sink->open = false;
    if (close(sink->descriptor) != 0) return cannot_write(sink);
    if (replaces && rename(sink->temporary.data, sink->path.data) != 0) return cannot_write(sink);
    sink->temporary.size = 0;
    return PHI_OK;
}

void phi_sink_close(phi_sink *sink)
{
    if (sink->open) close(sink->descriptor);
    if (sink->temporary.size > 0) unlink(sink->temporary.data);
    phi_bytes_free(&sink->name);
    phi_bytes_free(&sink->path);
    phi_bytes_free(&sink->temporary);
    sink->open = false;
}

phi_status phi_write_file(const char *path, const phi_bytes *contents)
{
    phi_sink sink = {0};
    phi_status status = phi_sink_open(&sink, path);
    if (status == PHI_OK) status = phi_sink_write(&sink, contents->data, contents->size);
    if (status == PHI_OK) status = phi_sink_commit(&sink);
    phi_sink_close(&sink);
    return status;
}

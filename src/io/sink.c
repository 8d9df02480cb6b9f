#include "io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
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

static phi_status share(phi_sink *sink, int descriptor)
{
    errno = EBADF;
    if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) return cannot_write(sink);
    return adopt(sink, fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

/* The path up to its last slash, inclusive. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Unlike mkstemp, this lets the umask choose the permissions. */
static phi_status open_temporary(phi_sink *sink)
{
    const char *path = sink->path.data;
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) != sizeof unique) return cannot_write(sink);
    PHI_TRY(phi_bytes_print(&sink->temporary, "%.*s.phirisk-%016" PRIx64 ".tmp",
                            folder_length(path), path, unique));
    const phi_status status = adopt(
        sink, open(sink->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE));
    if (status != PHI_OK) sink->temporary.size = 0;
    return status;
}

/* Whether `folder` is the one that /dev/fd, /dev/stdout and their like lead into. */
static bool lists_descriptors(const char *folder)
{
    struct stat own, other;
    return stat("/proc/self/fd", &own) == 0 && stat(folder, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

/* Follow sink->path through its links, to a file that need not exist. If they lead to one of this
 * process's descriptors, give its number, and else -1. stat() has ruled out a loop. */
static phi_status follow_links(phi_sink *sink, int *descriptor)
{
    *descriptor = -1;
    for (;;) {
        char *path = sink->path.data, target[PATH_MAX];
        const ssize_t length = readlink(path, target, sizeof target);
        if (length < 0) return PHI_OK;
        const int number = (int)strtol(path + folder_length(path), NULL, 10);
        sink->path.size = folder_length(path);
        path[sink->path.size] = '\0';
        if (lists_descriptors(*path ? path : ".")) {
            *descriptor = number;
            return PHI_OK;
        }
        if (target[0] == '/') sink->path.size = 0;
        PHI_TRY(phi_bytes_append(&sink->path, target, length));
    }
}

phi_status phi_sink_open(phi_sink *sink, const char *path)
{
    PHI_REQUIRE(path);
    const bool standard = strcmp(path, "-") == 0;
    PHI_TRY(phi_bytes_print(&sink->name, "%s", standard ? "standard output" : path));
    if (standard) return share(sink, STDOUT_FILENO);

    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path)) return cannot_write(sink);
    int descriptor;
    PHI_TRY(phi_bytes_print(&sink->path, "%s", path));
    PHI_TRY(follow_links(sink, &descriptor));
    /* An open descriptor is written as it is, since a file opened to append must not be replaced.
     */
    if (descriptor >= 0) return share(sink, descriptor);
    if (!exists) return open_temporary(sink);
    if (!S_ISREG(old.st_mode)) return adopt(sink, open(path, O_WRONLY | O_CLOEXEC));
    if (access(path, W_OK) != 0) return cannot_write(sink);
    PHI_TRY(open_temporary(sink));
    fchmod(sink->descriptor, old.st_mode & ACCESSPERMS); /* may fail, as on FAT */
    return PHI_OK;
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

/* Sync the folder, so that the rename survives a power cut. The file is in place by now, and not
 * every folder can be read or synced, so errors are ignored. */
static void sync_folder(char *path)
{
    path[folder_length(path)] = '\0';
    const int folder = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

phi_status phi_sink_commit(phi_sink *sink)
{
    const bool replaces = sink->temporary.size > 0;
    if (replaces && fsync(sink->descriptor) != 0) return cannot_write(sink);
    sink->open = false;
    if (close(sink->descriptor) != 0) return cannot_write(sink);
    if (replaces && rename(sink->temporary.data, sink->path.data) != 0) return cannot_write(sink);
    if (replaces) sync_folder(sink->temporary.data);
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

#include "io/input.h"

#include "core/array.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 64 << 10,
    DIRECT_BYTES = 16 << 20, /* the most that one read takes past the window */
    WIDEST_GROWTH = 16       /* of a byte of any encoding, in UTF-8 */
};

static phi_status out_of_memory(const char *name)
{
    return phi_fail(PHI_ERROR_MEMORY, "%s: not enough memory to read it", name);
}

static phi_status open_stream(phi_input *input, const char *path)
{
    const int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return phi_fail(PHI_ERROR_FILE, "cannot open %s: %s", input->name, strerror(errno));

    struct stat file = {0};
    input->regular = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode);
    input->rewindable = input->regular && lseek(descriptor, 0, SEEK_CUR) == 0;
    input->file_bytes = file.st_size;
    input->modified = file.st_mtim;
    input->descriptor = descriptor;
    input->stream = gzdopen(descriptor, "rb");
    if (!input->stream) {
        close(descriptor);
        return out_of_memory(input->name);
    }
    gzbuffer(input->stream, CHUNK_BYTES / 2); /* so that a chunk is unzipped in place */
    input->plain = input->rewindable && gzdirect(input->stream);
    return PHI_OK;
}

/* A write sets the time of modification before its bytes can be read, so this follows every read.
 * A file that is renamed or deleted is still whole under our descriptor, and passes. */
static phi_status check_unchanged(const phi_input *input)
{
    struct stat file;
    if (!input->regular ||
        (fstat(input->descriptor, &file) == 0 && file.st_size == input->file_bytes &&
         file.st_mtim.tv_sec == input->modified.tv_sec &&
         file.st_mtim.tv_nsec == input->modified.tv_nsec))
        return PHI_OK;
    return phi_fail(PHI_ERROR_FILE, "%s changed while it was being read", input->name);
}

static phi_status cannot_read(const phi_input *input)
{
    return phi_fail(PHI_ERROR_FILE, "cannot read %s: %s", input->name, strerror(errno));
}

phi_status phi_input_read_at(const phi_input *input, int64_t offset, int64_t count, void *bytes)
{
    for (int64_t done = 0, got = 1; done < count; done += got) {
        got = pread(input->descriptor, (char *)bytes + done, (size_t)(count - done), offset + done);
        if (got < 0) return cannot_read(input);
        PHI_TRY(check_unchanged(input));
        if (got == 0) return phi_fail(PHI_ERROR_FORMAT, "%s is cut short", input->name);
    }
    return PHI_OK;
}

static phi_status check_stream(const phi_input *input)
{
    int code;
    gzerror(input->stream, &code);
    switch (code) {
    case Z_OK: return PHI_OK;
    case Z_MEM_ERROR: return out_of_memory(input->name);
    case Z_ERRNO: return cannot_read(input);
    case Z_BUF_ERROR:
        return phi_fail(PHI_ERROR_FORMAT, "%s: the gzip data is cut short", input->name);
    default: return phi_fail(PHI_ERROR_FORMAT, "%s: the gzip data is damaged", input->name);
    }
}

static phi_status open_decoder(phi_input *input, const char *encoding)
{
    input->decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)input->decoder == -1)
        return phi_fail_suggesting(PHI_ERROR_ARGUMENT, PHI_OPTION_ENCODING,
                                   "iconv knows no encoding \"%s\"",
                                   phi_excerpt_of(phi_slice_of(encoding)).text);
    input->encoding = strdup(encoding);
    if (input->encoding) return PHI_OK;
    iconv_close(input->decoder);
    return out_of_memory(input->name);
}

phi_status phi_input_open(phi_input *input, const char *path, const char *encoding)
{
    PHI_REQUIRE(path);
    input->held_from = INT64_MAX;
    input->name = strdup(strcmp(path, "-") == 0 ? "standard input" : path);
    if (!input->name) return out_of_memory(path);
    if (encoding) PHI_TRY(open_decoder(input, encoding));
    PHI_TRY(open_stream(input, path));
    PHI_TRY(check_stream(input));
    return phi_bytes_append(&input->window, "", 0);
}

void phi_input_close(phi_input *input)
{
    if (input->stream) gzclose_r(input->stream);
    if (input->encoding) iconv_close(input->decoder);
    phi_bytes_free(&input->undecoded);
    phi_bytes_free(&input->window);
    free(input->encoding);
    free(input->name);
    *input = (phi_input){0};
}

/* Append up to `count` unzipped bytes. */
static phi_status read_stored(phi_input *input, int64_t count, phi_bytes *bytes)
{
    PHI_TRY(phi_bytes_reserve(bytes, count));
    int64_t got;
    if (input->plain) {
        got = pread(input->descriptor, phi_bytes_end(bytes), (size_t)count, input->file_offset);
        if (got < 0) return cannot_read(input);
        input->file_offset += got;
    } else {
        got = gzread(input->stream, phi_bytes_end(bytes), (unsigned)count);
    }
    PHI_TRY(check_unchanged(input));
    PHI_TRY(check_stream(input));
    bytes->size += got;
    input->ended = got == 0;
    return PHI_OK;
}

static void drop_front(phi_bytes *bytes, int64_t count)
{
    bytes->size -= count;
    if (count > 0) memmove(bytes->data, bytes->data + count, (size_t)bytes->size);
}

static phi_status read_decoded(phi_input *input)
{
    phi_bytes *source = &input->undecoded, *window = &input->window;
    PHI_TRY(read_stored(input, CHUNK_BYTES, source));
    const int64_t room = WIDEST_GROWTH * source->size;
    PHI_TRY(phi_bytes_reserve(window, room));

    char *from = source->data, *to = phi_bytes_end(window);
    size_t from_left = (size_t)source->size, to_left = (size_t)room;
    const bool stopped = iconv(input->decoder, &from, &from_left, &to, &to_left) == (size_t)-1;
    window->size = to - window->data;
    drop_front(source, from - source->data);
    /* EINVAL is a character that the next chunk will complete. */
    if (!stopped || (errno == EINVAL && !input->ended)) return PHI_OK;
    input->ended = false; /* so that the next read fails too */
    return phi_fail_suggesting(PHI_ERROR_FORMAT, PHI_OPTION_ENCODING,
                               "%s is not in %s, the encoding that was given", input->name,
                               input->encoding);
}

static phi_status slide_window(phi_input *input)
{
    const int64_t origin = phi_max(phi_min(input->offset, input->held_from), input->origin);
    drop_front(&input->window, origin - input->origin);
    input->origin = origin;
    const phi_status status =
        input->encoding ? read_decoded(input) : read_stored(input, CHUNK_BYTES, &input->window);
    input->window.data[input->window.size] = '\0';
    return status;
}

phi_status phi_input_look_ahead(phi_input *input, int64_t count)
{
    while (phi_slice_length(phi_input_ahead(input)) < count && !input->ended)
        PHI_TRY(slide_window(input));
    return PHI_OK;
}

static void empty_window(phi_input *input, int64_t offset)
{
    input->origin = input->offset = offset;
    input->window.size = 0;
    input->window.data[0] = '\0';
}

phi_status phi_input_take(phi_input *input, int64_t count, phi_bytes *bytes)
{
    const phi_slice ahead = phi_input_ahead(input);
    const int64_t buffered = phi_min(count, phi_slice_length(ahead));
    PHI_TRY(phi_bytes_append(bytes, ahead.begin, buffered));
    input->offset += buffered;

    for (int64_t left = count - buffered; left > 0 && !input->ended;) {
        const int64_t before = bytes->size;
        PHI_TRY(read_stored(input, phi_min(left, DIRECT_BYTES), bytes));
        empty_window(input, input->offset + bytes->size - before);
        left -= bytes->size - before;
    }
    return PHI_OK;
}

static bool is_positioned(const phi_input *input)
{
    return input->plain && !input->encoding;
}

static phi_status restart_at(phi_input *input, int64_t offset)
{
    if (!input->rewindable)
        return phi_fail(PHI_ERROR_FILE, "%s is a pipe, and cannot be read twice", input->name);
    if (!input->plain && gzrewind(input->stream) != 0)
        return phi_fail(PHI_ERROR_FILE, "cannot rewind %s: %s", input->name, strerror(errno));
    if (input->encoding) iconv(input->decoder, NULL, NULL, NULL, NULL);
    input->undecoded.size = 0;
    input->file_offset = offset;
    input->ended = false;
    empty_window(input, offset);
    return PHI_OK;
}

phi_status phi_input_seek(phi_input *input, int64_t offset)
{
    const bool behind = offset < input->origin;
    if (is_positioned(input) && (behind || offset > input->origin + input->window.size))
        return restart_at(input, offset);
    if (behind) PHI_TRY(restart_at(input, 0));
    for (;;) {
        input->offset = phi_min(offset, input->origin + input->window.size);
        if (input->offset == offset || input->ended) return PHI_OK;
        PHI_TRY(slide_window(input));
    }
}

phi_status phi_input_length(phi_input *input, int64_t *length)
{
    PHI_TRY(phi_input_seek(input, is_positioned(input) ? input->file_bytes : INT64_MAX));
    *length = input->offset;
    return PHI_OK;
}

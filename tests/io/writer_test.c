/* The one writer of files, through its public face. */
#include "io/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

FileSuite(writer);

static void write_through_writer(const char *path, const char *text)
{
    phi_file_writer *writer;
    ASSERT_OK(phi_file_writer_create(path, &writer));
    ASSERT_OK(phi_file_writer_add(writer, text, (int64_t)strlen(text)));
    ASSERT_OK(phi_file_writer_finish(writer));
    ASSERT_REFUSED(phi_file_writer_add(writer, "x", 1), PHI_ERROR_ARGUMENT, "finished");
    phi_file_writer_free(writer);
}

Test(writer, only_a_finished_file_takes_the_old_ones_place)
{
    phi_file_writer *writer;
    ASSERT_OK(phi_file_writer_create(write_text("file", "old"), &writer));
    ASSERT_OK(phi_file_writer_add(writer, "new", 3));
    phi_file_writer_free(writer);
    ASSERT_TEXT(read_file("file").data, "old");
    cr_assert_eq(temporary_files(), 0);
    write_through_writer("file", "new");
    ASSERT_TEXT(read_file("file").data, "new");
    ASSERT_STATUS(phi_file_writer_create("", &writer), PHI_ERROR_FILE);
}

Test(writer, links_to_a_file_that_does_not_exist_yet_are_kept)
{
    cr_assert(mkdir("folder", ACCESSPERMS) == 0 && symlink("target", "folder/link") == 0 &&
              symlink("folder/link", "link") == 0 && symlink("loop", "loop") == 0);
    write_through_writer("link", "new");
    ASSERT_TEXT(read_file("folder/target").data, "new");
    phi_file_writer *writer;
    ASSERT_REFUSED(phi_file_writer_create("loop", &writer), PHI_ERROR_FILE, "symbolic links");
}

Test(writer, a_descriptor_is_written_as_it_was_opened)
{
    const int appending = open(write_text("log", "old "), O_WRONLY | O_APPEND);
    const int reading = open("log", O_RDONLY);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", appending);
    write_through_writer(path, "new");
    snprintf(path, sizeof path, "/dev/fd/%d", reading);
    phi_file_writer *writer;
    ASSERT_REFUSED(phi_file_writer_create(path, &writer), PHI_ERROR_FILE, path);
    ASSERT_TEXT(read_file("log").data, "old new");
    close(appending);
    close(reading);
}

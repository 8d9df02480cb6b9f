/* How much memory this process may still take, as Linux reports it. */
#include "host/host.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* The names that one version of cgroups uses. */
typedef struct cgroup_files {
    const char *controller; /* as it appears in /proc/self/cgroup */
    const char *root, *limit, *usage;
    const char *file_cache[2]; /* keys in memory.stat of what the kernel reclaims when pressed */
} cgroup_files;

static const cgroup_files cgroup_versions[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file", "inactive_file"}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file", "total_inactive_file"}}};

/* The number after `key`, on the first line that starts with it; or -1. */
static int64_t read_number(const char *folder, const char *name, const char *key)
{
    char text[PATH_MAX];
    if (snprintf(text, sizeof text, "%s/%s", folder, name) >= PATH_MAX) return -1;
    FILE *file = fopen(text, "re");
    if (!file) return -1;
    bool found = false;
    while (!found && fgets(text, sizeof text, file)) found = strncmp(text, key, strlen(key)) == 0;
    fclose(file);
    if (!found) return -1;
    char *end;
    const int64_t number = strtoll(text + strlen(key), &end, 10);
    return end == text + strlen(key) ? -1 : number;
}

static bool find_own_folder(const cgroup_files *files, char folder[PATH_MAX])
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return false;
    char line[PATH_MAX];
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, file)) found = strstr(line, files->controller);
    fclose(file);
    if (!found) return false;
    line[strcspn(line, "\n")] = '\0';
    return snprintf(folder, PATH_MAX, "%s%s", files->root, found + strlen(files->controller)) <
           PATH_MAX;
}

static int64_t available_in(const cgroup_files *files, const char *folder)
{
    const int64_t limit = read_number(folder, files->limit, "");
    if (limit < 0) return INT64_MAX;
    int64_t used = read_number(folder, files->usage, "");
    for (int i = 0; i < 2; i++)
        used -= phi_max(read_number(folder, "memory.stat", files->file_cache[i]), 0);
    return phi_max(limit - phi_max(used, 0), 0);
}

/* The limits of the process's cgroup and of all those above it apply. */
static int64_t available_in_cgroups(const cgroup_files *files)
{
    char folder[PATH_MAX];
    int64_t available = INT64_MAX;
    if (!find_own_folder(files, folder)) return available;
    for (;;) {
        available = phi_min(available, available_in(files, folder));
        char *last = strrchr(folder + strlen(files->root), '/');
        if (!last) return available;
        *last = '\0';
    }
}

/* `usage` is the key in /proc/self/status of what counts against the limit. */
static int64_t available_under(int resource, const char *usage)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) return INT64_MAX;
    const int64_t used = 1024 * phi_max(read_number("/proc/self", "status", usage), 0);
    return phi_max((int64_t)limit.rlim_cur - used, 0);
}

int64_t phi_host_address_space(void)
{
    return phi_min(available_under(RLIMIT_AS, "VmSize:"), available_under(RLIMIT_DATA, "VmData:"));
}

int64_t phi_host_free_memory(void)
{
    const int64_t kibibytes = read_number("/proc", "meminfo", "MemAvailable:");
    int64_t bytes =
        kibibytes >= 0 ? kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < sizeof cgroup_versions / sizeof *cgroup_versions; i++)
        bytes = phi_min(bytes, available_in_cgroups(&cgroup_versions[i]));
    return phi_min(bytes, phi_host_address_space());
}

/* unload_host PLUGIN: load it, fit and unload it, twenty times. It links none of the libraries. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int thread_count(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    if (tasks) closedir(tasks);
    return count;
}

/* A thread that has been joined may stay listed for a moment. */
static int settles_at(int wanted)
{
    for (int i = 0; i < 10000 && thread_count() != wanted; i++) usleep(1000);
    return thread_count() == wanted;
}

static const char *failure_of_one_cycle(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    const void *symbol = plugin ? dlsym(plugin, "fit") : NULL;
    if (!symbol) return dlerror();
    int (*fit)(void);
    memcpy(&fit, &symbol, sizeof fit);
    if (fit() != 0) return "the fit failed";
    if (thread_count() == 1) return "the fit started no thread";
    if (dlclose(plugin) != 0) return dlerror();
    return settles_at(1) ? NULL : "a thread outlived the library";
}

int main(int count, char **arguments)
{
    for (int cycle = 0; cycle < 20; cycle++) {
        const char *failure = count == 2 ? failure_of_one_cycle(arguments[1]) : "name a plug-in";
        if (!failure) continue;
        fprintf(stderr, "cycle %d: %s\n", cycle, failure);
        return 1;
    }
    return 0;
}

/* Finding and loading the CUDA module, so that the library itself needs nothing of CUDA. */
#include "core/context.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char module_name[] = "libphirisk-cuda.so";

/* The module beside this library or, in a static link, wherever the loader finds it. */
static const char *module_path(char *beside, size_t size)
{
    Dl_info self;
    const char *slash = dladdr(module_name, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash) return module_name;
    (void)snprintf(beside, size, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
                   module_name);
    return access(beside, F_OK) == 0 ? beside : module_name;
}

/* Modules stay loaded: the CUDA runtime registers handlers that run at exit. */
static phi_status load_module(void **module)
{
    char beside[PATH_MAX];
    const char *path = secure_getenv("PHIRISK_CUDA_MODULE");
    if (!path || !*path) {
        /* Without a driver this fails at once, and spares us loading a gigabyte of libraries. */
        if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL))
            return phi_fail(PHI_ERROR_DEVICE, "no NVIDIA driver is installed (libcuda.so.1)");
        path = module_path(beside, sizeof beside);
    }
    *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!*module) return phi_fail(PHI_ERROR_DEVICE, "cannot load the CUDA module: %s", dlerror());
    return PHI_OK;
}

phi_status phi_open_cuda(const phi_context_options *options, phi_context *context)
{
    void *module = NULL;
    PHI_TRY(load_module(&module));
    phi_cuda_open_function *open_gpu = NULL;
    *(void **)&open_gpu = dlsym(module, PHI_CUDA_OPEN);
    if (!open_gpu) return phi_fail(PHI_ERROR_DEVICE, "not phirisk's CUDA module: %s", dlerror());
    PHI_TRY(open_gpu(PHI_BACKEND_VERSION, options, &context->backend, &context->gpu_count));
    context->device_number = options->device_number;
    return PHI_OK;
}

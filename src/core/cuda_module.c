/* Finding and loading the CUDA module, so that the library itself needs nothing of CUDA. */
#include "core/context.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char module_name[] = "libphirisk-cuda.so", driver_name[] = "libcuda.so.1";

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

static phi_status explain_loading(const char *path, const char *error)
{
    /* The loader's message begins with the file that it could not load. */
    if (strncmp(error, path, strlen(path)) == 0 && access(path, F_OK) != 0)
        return phi_fail(PHI_ERROR_DEVICE,
                        "the CUDA module %s is missing: build phirisk with a CUDA toolkit, 12.0 or "
                        "later, or name the module in PHIRISK_CUDA_MODULE",
                        path);
    return phi_fail(PHI_ERROR_DEVICE,
                    "cannot load the CUDA module: %s; install the CUDA toolkit that built it, or "
                    "add that toolkit's library folder to LD_LIBRARY_PATH",
                    error);
}

/* Modules stay loaded: the CUDA runtime registers handlers that run at exit. */
static phi_status load_module(bool has_driver, void **module)
{
    char beside[PATH_MAX];
    const char *path = secure_getenv("PHIRISK_CUDA_MODULE");
    if (!path || !*path) {
        /* Without a driver, skip loading a gigabyte of CUDA libraries. */
        if (!has_driver)
            return phi_fail(PHI_ERROR_DEVICE, "no NVIDIA driver is installed (%s)", driver_name);
        path = module_path(beside, sizeof beside);
    }
    *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *module ? PHI_OK : explain_loading(path, dlerror());
}

static phi_status open_through_module(bool has_driver, const phi_context_options *options,
                                      phi_context *context)
{
    void *module = NULL;
    PHI_TRY(load_module(has_driver, &module));
    phi_cuda_open_function *open_gpu = NULL;
    *(void **)&open_gpu = dlsym(module, PHI_CUDA_OPEN);
    if (!open_gpu) return phi_fail(PHI_ERROR_DEVICE, "not phirisk's CUDA module: %s", dlerror());
    PHI_TRY(open_gpu(PHI_BACKEND_VERSION, options, &context->backend, &context->gpu_count));
    context->device_number = options->device_number;
    return PHI_OK;
}

/* The driver's own count, for when the module could not make one. A driver that fails to start for
 * another reason than having no GPU is taken to have one. */
static int32_t count_gpus(void *driver)
{
    enum { SUCCESS = 0, STUB_LIBRARY = 34, NO_DEVICE = 100 }; /* of CUresult */
    int (*start)(unsigned flags) = NULL, (*get_count)(int *count) = NULL;
    *(void **)&start = dlsym(driver, "cuInit");
    *(void **)&get_count = dlsym(driver, "cuDeviceGetCount");
    if (!start || !get_count) return 0;
    const int started = start(0);
    if (started != SUCCESS) return started != STUB_LIBRARY && started != NO_DEVICE;
    int count = 0;
    return get_count(&count) == SUCCESS ? count : 0;
}

phi_status phi_open_cuda(const phi_context_options *options, phi_context *context)
{
    void *driver = dlopen(driver_name, RTLD_LAZY | RTLD_LOCAL);
    const phi_status status = open_through_module(driver != NULL, options, context);
    if (status != PHI_OK && driver && context->gpu_count == 0)
        context->gpu_count = count_gpus(driver);
    return status;
}

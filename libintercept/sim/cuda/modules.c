#include "cuda/modules.h"

#include <string.h>

struct function *function_find(CUfunction handle) {
    struct function *kernel = object_peek(KIND_KERNEL, handle);
    return kernel ? kernel : object_find(KIND_FUNCTION, handle);
}

/* Asking twice for one name gives one handle. */
static CUresult get_function(void *owner, struct context *context, const char *name,
                             void **handle) {
    enum kind kind = context ? KIND_FUNCTION : KIND_KERNEL;
    struct function *function;
    for (size_t cursor = 0; (function = object_next(kind, &cursor));)
        if (function->object.owner == owner && function->context == context &&
            !strcmp(function->name, name))
            break;
    if (!function) {
        function = object_create(kind, sizeof *function + strlen(name) + 1, owner);
        if (!function)
            return CUDA_ERROR_OUT_OF_MEMORY;
        function->context = context;
        function->is_collective = strstr(name, "AllReduce") != NULL;
        strcpy(function->name, name);
    }
    *handle = function->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER();
    REQUIRE(handle && image);
    CURRENT_CONTEXT(context);
    CREATE(struct object, module, KIND_MODULE, context);
    *handle = module->handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned int option_count,
                            CUjit_option *options, void **values) {
    (void)option_count, (void)options, (void)values;
    TRY(driver_check(__func__));
    return cuModuleLoadData(handle, image);
}

CUresult cuModuleUnload(CUmodule handle) {
    ENTER();
    FIND(struct object, module, KIND_MODULE, handle);
    object_destroy(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
    ENTER();
    REQUIRE(function && name);
    FIND(struct object, module, KIND_MODULE, handle);
    return get_function(module, (struct context *)module->owner, name, (void **)function);
}

CUresult cuLibraryLoadData(CUlibrary *handle, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned int jit_count, CUlibraryOption *options,
                           void **values, unsigned int option_count) {
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values,
        (void)option_count;
    ENTER();
    REQUIRE(handle && image);
    CREATE(struct object, library, KIND_LIBRARY, NULL);
    *handle = library->handle;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary handle) {
    ENTER();
    FIND(struct object, library, KIND_LIBRARY, handle);
    object_destroy(library);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary handle, const char *name) {
    ENTER();
    REQUIRE(kernel && name);
    FIND(struct object, library, KIND_LIBRARY, handle);
    return get_function(library, NULL, name, (void **)kernel);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel handle) {
    ENTER();
    REQUIRE(function);
    CURRENT_CONTEXT(context);
    FIND(struct function, kernel, KIND_KERNEL, handle);
    return get_function(context, context, kernel->name, (void **)function);
}

CUresult cuFuncGetName(const char **name, CUfunction handle) {
    ENTER();
    REQUIRE(name);
    FIND(struct function, function, KIND_FUNCTION, handle);
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char **name, CUkernel handle) {
    ENTER();
    REQUIRE(name);
    FIND(struct function, kernel, KIND_KERNEL, handle);
    *name = kernel->name;
    return CUDA_SUCCESS;
}

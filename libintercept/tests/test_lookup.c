/* What the resolver and dlsym do with versions, and with names that are not ours. */
#include "case.h"

#include <dlfcn.h>

static void *resolve(const char *name, int version, cuuint64_t flags) {
    void *function;
    OK(cuGetProcAddress_v2(name, &function, version, flags, NULL));
    return function;
}

static bool is_the_drivers(void *function) {
    Dl_info found;
    return dladdr(function, &found) && strstr(found.dli_fname, "/libcuda.so.1");
}

TEST(the_runtimes_first_steps_lead_to_our_resolver) {
    __typeof__(&cuGetProcAddress_v2) resolver =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    CUdriverProcAddressQueryResult status;
    void *function;
    OK(resolver("", &function, 0, 0, &status));
    CHECK(!function && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    OK(resolver("cuGetProcAddress", &function, 11030, 0, &status));
    CHECK(function == cuGetProcAddress);
    OK(resolver("cuGetProcAddress", &function, 12000, 0, &status));
    CHECK(function == cuGetProcAddress_v2);
}

TEST(an_answer_has_the_signature_of_its_version) {
    const cuuint64_t per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    CHECK(resolve("cuCtxCreate", 11030, 0) == cuCtxCreate_v2);
    CHECK(resolve("cuCtxCreate", 12040, 0) == cuCtxCreate_v3);
    CHECK(resolve("cuCtxCreate", 13000, 0) == cuCtxCreate_v4);
    CHECK(resolve("cuLaunchKernel", 7000, 0) == cuLaunchKernel);
    CHECK(resolve("cuLaunchKernel", 7000, per_thread) == cuLaunchKernel_ptsz);
    CHECK(resolve("cuMemAlloc", 13000, per_thread) == cuMemAlloc_v2);
}

TEST(a_failed_look_up_keeps_the_drivers_status) {
    CUdriverProcAddressQueryResult status;
    void *function;
    OK(cuGetProcAddress_v2("cuLaunchKernelEx", &function, 11000, 0, &status));
    CHECK(!function && status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    COMPARE(cuGetProcAddress("cuFromTheFuture", &function, 12000, 0), ==, CUDA_ERROR_NOT_FOUND);
    COMPARE(cuGetProcAddress(NULL, &function, 12000, 0), ==, CUDA_ERROR_INVALID_VALUE);
    COMPARE(cuGetProcAddress("cuMemAlloc", NULL, 12000, 0), ==, CUDA_ERROR_INVALID_VALUE);
}

TEST(names_that_we_do_not_hook_pass_through) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(is_the_drivers(resolve("cuGetExportTable", 13000, 0)));
    CHECK(is_the_drivers(resolve("cuCtxSynchronize", 13000, 0)));
    CHECK(is_the_drivers(dlsym(driver, "cuGetExportTable")));
}

TEST(a_hook_is_not_found_in_place_of_a_function_that_the_driver_lacks) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(!dlsym(driver, "cuGreenCtxDestroy") && dlerror());
    CHECK(!dlsym(RTLD_DEFAULT, "cuGreenCtxDestroy") && dlerror());
    CHECK(dlsym(driver, "cuMemAlloc_v2") && !dlerror());
    COMPARE(cuGreenCtxDestroy(NULL), ==, CUDA_ERROR_NOT_SUPPORTED);
}

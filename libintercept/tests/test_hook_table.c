/* Every row of hooks.def, by every way to the driver. These run on the hollow driver. */
#include "case.h"

#include <dlfcn.h>

static const struct hook {
    const char *symbol, *name; /* NVML's have no name for the resolver */
    int version;
    cuuint64_t flags;
    void *linked;
} hooks[] = {
#define HOOK(symbol, name, version) {#symbol, #name, version, CU_GET_PROC_ADDRESS_DEFAULT, symbol},
#define HOOK_PTSZ(symbol, name, version)                                                           \
    {#symbol, #name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, symbol},
#define HOOK_NVML(symbol) {#symbol, NULL, 0, 0, symbol},
#include "driver/hooks.def"
};

#define FOR_EACH_HOOK(hook)                                                                        \
    for (const struct hook *hook = hooks; hook < hooks + LENGTH(hooks); hook++)

static void check_is(const struct hook *hook, void *function) {
    Dl_info found;
    printf("%s\n", hook->symbol); /* so that a failure names it */
    fflush(stdout);
    CHECK(dladdr(function, &found) && strstr(found.dli_fname, "/libintercept.so"));
    CHECK(strcmp(found.dli_sname, hook->symbol) == 0);
}

TEST(linking_gives_every_hook) {
    FOR_EACH_HOOK(hook) check_is(hook, hook->linked);
}

TEST(dlsym_gives_every_hook) {
    FOR_EACH_HOOK(hook) {
        void *library = dlopen(hook->name ? "libcuda.so.1" : "libnvidia-ml.so.1", RTLD_NOW);
        CHECK(library);
        check_is(hook, dlsym(library, hook->symbol));
        check_is(hook, dlsym(RTLD_DEFAULT, hook->symbol));
    }
}

TEST(both_forms_of_the_resolver_give_every_hook) {
    FOR_EACH_HOOK(hook) if (hook->name) {
        void *by_old_form, *by_new_form;
        OK(cuGetProcAddress(hook->name, &by_old_form, hook->version, hook->flags));
        OK(cuGetProcAddress_v2(hook->name, &by_new_form, hook->version, hook->flags, NULL));
        check_is(hook, by_old_form);
        check_is(hook, by_new_form);
    }
}

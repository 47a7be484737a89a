/* Another preloaded library, which wraps a function of libc's the usual way. */
#include <dlfcn.h>
#include <unistd.h>

/* If RTLD_NEXT were taken relative to libintercept, this would find itself. */
__attribute__((visibility("default"))) pid_t getpgrp(void) {
    pid_t (*next)(void) = dlsym(RTLD_NEXT, "getpgrp");
    return next == getpgrp ? 0 : next() + 1;
}

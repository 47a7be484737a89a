/* Included before every source file, so that a library built on a new glibc loads on 2.28.
 * These functions moved into libc with 2.32 and 2.34, and took new symbol versions there. */
#pragma once

#if defined(__x86_64__)
#define GLIBC_OLDEST "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define GLIBC_OLDEST "GLIBC_2.17"
#else
#error "libintercept runs on x86-64 and AArch64"
#endif

#if !defined(__ASSEMBLER__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define USE_OLDEST(name) __asm__(".symver " #name "," #name "@" GLIBC_OLDEST)
USE_OLDEST(dlerror);
USE_OLDEST(dlopen);
USE_OLDEST(dlvsym);
USE_OLDEST(pthread_create);
USE_OLDEST(pthread_detach);
USE_OLDEST(pthread_mutex_trylock);
USE_OLDEST(pthread_sigmask);
#endif

/* Prints the nanoseconds that a launch takes through the preloaded hook, and straight into the
 * driver, from alternating batches in one process. Run it on a simulated GPU whose calls are free.
 */
#include "check.h"

#include <dlfcn.h>

#define BATCH 200
#define ROUNDS 3000

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

static double time_batch(PFN_cuLaunchKernel_v4000 launch_kernel, CUfunction kernel) {
    uint64_t length_ns = 1;
    int64_t began_ns = now_ns();
    for (int i = 0; i < BATCH; i++)
        OK(launch_kernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&length_ns}, NULL));
    double each_ns = (double)(now_ns() - began_ns) / BATCH;
    OK(cuCtxSynchronize());
    nap(200 * US); /* so that tokens stay in hand */
    return each_ns;
}

int main(void) {
    open_context(0);
    CUfunction kernel = kernel_named("work");
    void *libc = dlopen("libc.so.6", RTLD_LAZY), *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void *(*own_dlsym)(void *, const char *) = dlsym(libc, "dlsym"); /* it hands out no hook */
    PFN_cuLaunchKernel_v4000 direct = own_dlsym(driver, "cuLaunchKernel");
    CHECK(direct && direct != cuLaunchKernel);
    static double hooked_ns[ROUNDS], direct_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        hooked_ns[round] = time_batch(cuLaunchKernel, kernel);
        direct_ns[round] = time_batch(direct, kernel);
    }
    printf("%.1f %.1f\n", median(hooked_ns), median(direct_ns));
}

/* Finding a function by name and version, as the CUDA runtime does for all that it calls. */
#include "cuda/driver.h"

#include <cudaTypedefs.h>
#include <string.h>

#define X(name, version, suffix, stream)                                                           \
    _Static_assert(                                                                                \
        _Generic(&name##suffix##stream, PFN_##name##_v##version##stream: 1, default: 0),           \
        #name #suffix #stream " is not the function that CUDA " #version " introduced");
#include "cuda/entry_points.def"
#undef X

static const struct entry_point {
    const char *name;
    const char *symbol;
    int version;
    bool is_per_thread;
    void (*function)(void);
} entry_points[] = {
#define X(name, version, suffix, stream)                                                           \
    {#name, #name #suffix #stream, version, sizeof #stream > 1,                                    \
     (void (*)(void))name##suffix##stream},
#include "cuda/entry_points.def"
#undef X
};

static CUresult resolve(const char *name, void **function, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult *status) {
    REQUIRE(name && function);
    *function = NULL;
    *status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    REQUIRE(version <= CUDA_VERSION && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    bool wants_per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++) {
        const struct entry_point *entry = &entry_points[i];
        if (strcmp(entry->name, name) || driver_hides(entry->symbol) ||
            (entry->is_per_thread && !wants_per_thread))
            continue;
        if (entry->version <= version)
            memcpy(function, &entry->function, sizeof *function);
        *status =
            *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    return CUDA_SUCCESS;
}

/* The older form has no status, so it reports a miss as an error. */
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    CUdriverProcAddressQueryResult status;
    TRY(resolve(name, function, version, flags, &status));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
    CUdriverProcAddressQueryResult unwanted;
    return resolve(name, function, version, flags, status ? status : &unwanted);
}

/* The tables are NVIDIA's private interface, which is why its runtime cannot run on the simulator.
 */
CUresult cuGetExportTable(const void **table, const CUuuid *id) {
    REQUIRE(table && id);
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

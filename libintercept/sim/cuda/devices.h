/* The devices that this process can see. A CUdevice is an ordinal among those; the shared state
 * goes by physical index. */
#pragma once

#include "cuda/driver.h"

/* Applies CUDA_VISIBLE_DEVICES. */
CUresult devices_discover(const struct state *state);

CUresult device_check(CUdevice device);
uint64_t device_index(CUdevice device);

/* NCCL's kernels, known by name. Each spins until its peers on other GPUs have started. */
#pragma once

#include "driver/driver.h"

bool is_collective(CUfunction function);

/* Stream-ordered allocation. A pool counts by what it has reserved, which only the driver knows. */
#pragma once

struct tenant;

/* Brings every pool's count up to date. */
void pools_measure(struct tenant *tenant);

/* The same for the monitor, which skips its turn rather than wait: an allocation that holds the
 * pools may itself be waiting for NVML's figure, which only the monitor can bring. */
void pools_refresh(struct tenant *tenant);

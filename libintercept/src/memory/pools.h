/* Stream-ordered allocation. A pool counts by what it has reserved, which only the driver knows. */
#pragma once

struct tenant;

/* Brings every pool's count up to date. */
void pools_refresh(struct tenant *tenant);

/* Stream capture. A captured launch does not run, and a careless call invalidates the capture. */
#pragma once

#include "driver/driver.h"

/* Captures under way in this process. While there are none, no launch need ask the driver. */
extern atomic_int capture_count;

bool is_capturing(CUstream stream);

struct relaxation {
    CUstreamCaptureMode mode;
    bool is_exchanged;
};

/* Makes it safe for this thread to query events, or returns false if it cannot be made so. The
 * caller holds a timing's lock. */
bool capture_relax(struct relaxation *relaxation);
void capture_restore(struct relaxation *relaxation);

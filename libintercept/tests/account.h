/* The simulated device's own account, by which a share is judged. */
#pragma once

#include "check.h"
#include "tenant/bucket.h"

/* `struct simgpu_account` of sim/account.c. */
struct account {
    uint64_t busy_ns[8], launches, event_records, faults;
};

bool simgpu_read_account(const char *path, int64_t pid, struct account *account);

/* Covers every process of the case. */
static inline struct account account_read(void) {
    struct account account;
    CHECK(simgpu_read_account(getenv("SIMGPU_STATE"), -1, &account));
    return account;
}

/* Enough to tell a limit from none: at this share the work may end no sooner than after twice its
 * own length. */
#define SHARE_PERCENT 20
#define WORK_NS (250 * MS)
/* For launches that ran before their length was known. */
#define SLACK_NS (50 * MS)

struct meter {
    int device;
    int64_t began_at_ns, busy_ns;
};

static inline struct meter meter_start(int device) {
    int64_t began_at_ns = now_ns();
    return (struct meter){device, began_at_ns, account_read().busy_ns[device]};
}

/* One-sided, so a loaded machine can only make it easier to pass. */
static inline void meter_check_share(struct meter meter) {
    int64_t used_ns = account_read().busy_ns[meter.device] - meter.busy_ns;
    int64_t earned_ns = (now_ns() - meter.began_at_ns) * SHARE_PERCENT / 100;
    COMPARE(used_ns, >=, WORK_NS);
    COMPARE(used_ns, <=, earned_ns + BUCKET_CAPACITY_NS + SLACK_NS);
}

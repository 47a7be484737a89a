/* The C side of the messages and of the page's header, for Python to compare with its own. Each
 * line of input is a command, and gets one line of output. Fields are named as in refill.proto, and
 * a repeated one is named again for each value.
 *
 *   grant HEX                ->  NAME VALUE ..., or nothing if it is refused
 *   reply HEX                ->  the same
 *   report NAME VALUE ...    ->  HEX
 *   header                   ->  HEX of the start of a valid page */
#include "check.h"
#include "monitor/messages.h"

#define PRINT(name, value) printf("%s %llu ", name, (unsigned long long)(value))

static char line[1 << 16];

static char *next_word(void) {
    return strtok(NULL, " \n");
}

static size_t next_bytes(uint8_t bytes[static sizeof line]) {
    size_t size = 0;
    for (const char *hex = next_word(); hex && *hex; hex += 2)
        COMPARE(sscanf(hex, "%2hhx", &bytes[size++]), ==, 1);
    return size;
}

static void print_bytes(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        printf("%02x", ((const uint8_t *)bytes)[i]);
}

static void decode_grant(void) {
    uint8_t bytes[sizeof line];
    struct grant grant;
    if (!grant_decode(bytes, next_bytes(bytes), &grant))
        return;
    printf("key %s ", grant.key);
    PRINT("guarantee_ppm", grant.guarantee_ppm);
    for (int i = 0; i < grant.gpu_count; i++)
        printf("gpu_uuids %s ", grant.gpu_uuids[i]);
    for (int i = 0; i < grant.gpu_count; i++)
        PRINT("memory_cap_bytes", grant.memory_cap_bytes[i]);
}

static void decode_reply(void) {
    uint8_t bytes[sizeof line];
    struct reply reply;
    if (!reply_decode(bytes, next_bytes(bytes), &reply))
        return;
#define FIELD(name) PRINT(#name, reply.name)
    FIELD(gpu);
    FIELD(guarantee_ppm);
    FIELD(share_ppm);
    FIELD(refill_ppm);
    FIELD(fallback_ppm);
    FIELD(queue_ns);
    FIELD(contended);
    FIELD(memory_cap_bytes);
    FIELD(context_bytes);
    FIELD(memory_epoch);
#undef FIELD
}

static void encode_report(void) {
    struct report report = {0};
    for (const char *name, *previous = ""; (name = next_word()); previous = name) {
        const char *text = next_word();
        uint64_t value = strtoull(text, NULL, 10); /* a negative one wraps, and keeps its bits */
        if (strcmp(name, "key") == 0)
            report.key = text;
        if (strncmp(name, "tick_", 5) == 0)
            report.tick_count = strcmp(name, previous) == 0 ? report.tick_count + 1 : 1;
#define FIELD(field) report.field = strcmp(name, #field) == 0 ? value : (uint64_t)report.field
#define TICKS(field)                                                                               \
    if (strcmp(name, "tick_" #field) == 0)                                                         \
    report.ticks.field[report.tick_count - 1] = value
        FIELD(gpu);
        FIELD(slot);
        FIELD(busy);
        FIELD(hungry);
        TICKS(time_ns);
        TICKS(launches);
        TICKS(memory_bytes);
        TICKS(tokens_ns);
        TICKS(throttled_ns);
        TICKS(finished_ns);
        FIELD(doubtful_ns);
        FIELD(context_bytes);
        FIELD(memory_epoch);
        FIELD(tenant_launches);
        FIELD(tenant_throttled_ns);
        FIELD(tenant_refusals);
        FIELD(tenant_finished_ns);
    }
    uint8_t bytes[MAX_REPORT_BYTES];
    print_bytes(bytes, report_encode(&report, bytes));
}

int main(void) {
    static struct page page = {.magic = PAGE_MAGIC, .version = PAGE_VERSION};
    while (fgets(line, sizeof line, stdin)) {
        const char *command = strtok(line, " \n");
        if (strcmp(command, "grant") == 0)
            decode_grant();
        else if (strcmp(command, "reply") == 0)
            decode_reply();
        else if (strcmp(command, "report") == 0)
            encode_report();
        else
            print_bytes(&page, offsetof(struct page, slots_used));
        putchar('\n');
        fflush(stdout);
    }
}

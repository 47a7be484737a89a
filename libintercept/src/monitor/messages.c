#include "monitor/messages.h"

#include "monitor/wire.h"

#include <string.h>

static bool within(uint64_t value, uint64_t low, uint64_t high) {
    return value >= low && value <= high;
}

static bool copy_text(const struct field *field, char *text, size_t capacity) {
    if (!field->has_bytes || (size_t)(field->bytes.end - field->bytes.next) >= capacity)
        return false;
    memcpy(text, field->bytes.next, field->bytes.end - field->bytes.next);
    text[field->bytes.end - field->bytes.next] = '\0';
    return true;
}

static bool copy_caps(struct reader packed, struct grant *grant, int *count) {
    for (uint64_t size_bytes; get_number(&packed, &size_bytes);) {
        if (*count == MAX_GPUS || !within(size_bytes, 1, MAX_MEMORY_BYTES - 1))
            return false;
        grant->memory_cap_bytes[(*count)++] = size_bytes;
    }
    return !packed.is_malformed;
}

bool grant_decode(const uint8_t *bytes, size_t size, struct grant *grant) {
    struct reader reader = {bytes, bytes + size, false};
    *grant = (struct grant){0};
    int cap_count = 0;
    bool is_valid = true;
    for (struct field field; is_valid && get_field(&reader, &field);) {
        if (field.number == 1)
            is_valid = copy_text(&field, grant->key, KEY_SIZE);
        else if (field.number == 2)
            grant->guarantee_ppm = field.value;
        else if (field.number == 3)
            is_valid = grant->gpu_count < MAX_GPUS &&
                       copy_text(&field, grant->gpu_uuids[grant->gpu_count++], UUID_SIZE);
        else if (field.number == 4)
            is_valid = field.has_bytes && copy_caps(field.bytes, grant, &cap_count);
    }
    return is_valid && !reader.is_malformed && cap_count > 0 && cap_count == grant->gpu_count &&
           within(grant->guarantee_ppm, MIN_RATE_PPM, WHOLE_PPM);
}

bool reply_decode(const uint8_t *bytes, size_t size, struct reply *reply) {
    struct reader reader = {bytes, bytes + size, false};
    *reply = (struct reply){0};
    uint64_t *const fields[] = {
        [1] = &reply->gpu,           [2] = &reply->guarantee_ppm,    [3] = &reply->share_ppm,
        [4] = &reply->refill_ppm,    [5] = &reply->fallback_ppm,     [6] = &reply->queue_ns,
        [7] = &reply->contended,     [8] = &reply->memory_cap_bytes, [9] = &reply->context_bytes,
        [10] = &reply->memory_epoch,
    };
    for (struct field field; get_field(&reader, &field);)
        if (within(field.number, 1, LENGTH(fields) - 1))
            *fields[field.number] = field.value;
    return !reader.is_malformed && reply->gpu < MAX_GPUS &&
           within(reply->guarantee_ppm, MIN_RATE_PPM, WHOLE_PPM) &&
           within(reply->share_ppm, MIN_RATE_PPM, WHOLE_PPM) &&
           within(reply->refill_ppm, MIN_RATE_PPM, MAX_RATE_PPM) &&
           within(reply->fallback_ppm, MIN_RATE_PPM, MAX_RATE_PPM) &&
           within(reply->queue_ns, MS, 60 * SECOND) &&
           within(reply->memory_cap_bytes, 1, MAX_MEMORY_BYTES - 1) &&
           reply->context_bytes < MAX_MEMORY_BYTES;
}

static void put_signed(struct writer *writer, int field, const int64_t *values, int count) {
    uint64_t encoded[MAX_TICKS];
    for (int i = 0; i < count; i++)
        encoded[i] = zigzag(values[i]);
    put_numbers(writer, field, encoded, count);
}

size_t report_encode(const struct report *report, uint8_t bytes[static MAX_REPORT_BYTES]) {
    struct writer writer = {bytes, bytes + MAX_REPORT_BYTES, false};
    put_string(&writer, 1, report->key);
    put_number(&writer, 2, report->gpu);
    put_number(&writer, 3, (uint32_t)report->slot);
    put_number(&writer, 4, report->busy);
    put_number(&writer, 5, report->hungry);
    put_numbers(&writer, 6, report->ticks.time_ns, report->tick_count);
    put_numbers(&writer, 7, report->ticks.launches, report->tick_count);
    put_numbers(&writer, 8, report->ticks.memory_bytes, report->tick_count);
    put_signed(&writer, 9, report->ticks.tokens_ns, report->tick_count);
    put_numbers(&writer, 10, report->ticks.throttled_ns, report->tick_count);
    put_signed(&writer, 11, report->ticks.finished_ns, report->tick_count);
    put_number(&writer, 12, report->doubtful_ns);
    put_number(&writer, 13, report->context_bytes);
    put_number(&writer, 14, report->memory_epoch);
    put_number(&writer, 15, report->tenant_launches);
    put_number(&writer, 16, report->tenant_throttled_ns);
    put_number(&writer, 17, report->tenant_refusals);
    put_number(&writer, 18, zigzag(report->tenant_finished_ns));
    return writer.has_overflowed ? 0 : writer.next - bytes;
}

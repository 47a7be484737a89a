/* A fuzz target for all that parses bytes. An input's first byte chooses the parser.
 *
 * ctest runs it through mutate.c. For libFuzzer, build target.c and the sources of
 * `intercept_parts` with `clang -fsanitize=fuzzer,address,undefined`, and seed it with
 * `fuzz_by_mutation FOLDER`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum parser { GRANT, REPLY, CONNECTION, PARSERS };

/* Inputs that each parser found valid; for a connection, the replies that it delivered. */
extern uint64_t accepted[PARSERS];

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* What libFuzzer calls. Each NAME.c here defines it, and becomes the program fuzz_NAME. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

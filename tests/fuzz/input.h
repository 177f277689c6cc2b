/* Reads a fuzzer's input as numbers. Past its end they are zero. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct input {
	const uint8_t *bytes;
	size_t left;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline uint64_t input_take(struct input *input, size_t width)
{
	uint64_t value = 0;

	for (; width && input->left; width--, input->left--)
		value = value << 8 | *input->bytes++;
	return value;
}

/* Sets one 32-bit word of @bytes, or moves it a little: a near miss gets past more checks. */
static inline void input_damage(struct input *input, void *bytes, size_t size)
{
	uint32_t *word = (uint32_t *)bytes + input_take(input, 2) % (size / sizeof(*word));
	uint64_t how = input_take(input, 1);

	if (how % 2)
		*word = (uint32_t)input_take(input, 4);
	else
		*word += (uint32_t)(int8_t)input_take(input, 1) << how / 2 % 16;
}

/* Messages that a receiver can check from the label at their start. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Writes @label, then under @len_max bytes that follow from @number. Returns the length. */
static inline size_t message_fill(uint8_t *message, const void *label, size_t label_len,
				  uint32_t number, uint32_t len_max)
{
	uint64_t hash = (number + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	size_t len = label_len + hash % len_max;

	memcpy(message, label, label_len);
	for (size_t i = label_len; i < len; i++)
		message[i] = (uint8_t)(hash + i + i / 251);
	return len;
}

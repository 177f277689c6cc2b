/* What the key-value server and its client say to each other. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A request's text is "KEY" to read or "KEY=VALUE" to write. A reply's is the value. Only the used
 * part of the text is sent, with no terminating zero. */
struct kv_message {
	uint32_t id; /* a reply repeats its request's */
	char text[4092];
};

enum { KV_HEADER = offsetof(struct kv_message, text) };

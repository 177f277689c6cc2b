/* The descriptor of xport_fd(): an epoll on the waiter's own, a flag and a timer. It is readable
 * when a doorbell has rung and nobody has heard it yet, when the library has fired it, and at its
 * deadline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct descriptor {
	int fd, flag, timer;
	bool armed, fired;
	uint64_t deadline_ns;
};

#define DESCRIPTOR_CLOSED ((struct descriptor){ .fd = -1, .flag = -1, .timer = -1 })

int descriptor_open(struct descriptor *descriptor, int poller);
void descriptor_close(struct descriptor *descriptor);
/* Lowers the flag and ignores descriptor_fire() until it is armed. */
void descriptor_reset(struct descriptor *descriptor);
void descriptor_arm(struct descriptor *descriptor);
/* Makes it readable, if it is armed. */
void descriptor_fire(struct descriptor *descriptor);
/* UINT64_MAX for none. */
void descriptor_set_deadline(struct descriptor *descriptor, uint64_t deadline_ns);

static inline bool descriptor_is_open(const struct descriptor *descriptor)
{
	return descriptor->fd >= 0;
}

void close_if_open(int *fd);

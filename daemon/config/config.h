/* The daemon's settings, as read from the defaults, the file and the command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct config {
	struct {
		uint64_t fbox_threshold, fbox_max, fbox_size;
		uint64_t pool_initial, pool_step, pool_max;
	} shm;
	struct {
		uint64_t memory, endpoints, flows;
	} quota;
	struct {
		uint64_t peer_timeout_ns;
	} net;
	struct {
		uint64_t spin_ns;
	} daemon;
};

/* Whether @uid may bind @port: below 1024 is root's, and control.reserved_ports gives ranges to
 * users. */
bool config_allows_port(const struct config *config, uid_t uid, uint16_t port);

/* The commands of xportctl, and the command line as they get it. */
#pragma once

#include "ctl/output/terminal.h"

#include <stdbool.h>
#include <stdint.h>

struct invocation {
	const char *operands[2]; /* NULL where left out */
	bool json, prometheus, watch, listen, quiet, oldest, follow;
	uint64_t size, log_bytes, subscribers, count; /* 0 if left out */
	int max_lag_ms;
	uint64_t interval_ns, duration_ns, timeout_ns;
};

/* Each returns an exit code, and has said why if that is not 0. */
int run_status(const struct invocation *invocation);
int run_stats(const struct invocation *invocation);
int run_send(const struct invocation *invocation);
int run_recv(const struct invocation *invocation);
int run_publish(const struct invocation *invocation);
int run_subscribe(const struct invocation *invocation);
int run_ping(const struct invocation *invocation);
int run_bench(const struct invocation *invocation);
int run_keygen(const struct invocation *invocation);

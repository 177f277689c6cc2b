/* How a daemon meets a keeper. These calls wait, each step for at most ten seconds. */
#pragma once

#include "daemon/state/fd_table.h"

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

struct keeper_address {
	struct sockaddr_un socket;
	bool is_activated; /* systemd listens there, and starts the keeper */
};

struct keeper_connection {
	int socket;
	pid_t pid; /* 0 if it is not known */
};

/* Adds all that the keeper holds to the empty @table. -ENOENT: there is no keeper. */
int keeper_join(const struct keeper_address *address, struct fd_table *table,
		struct keeper_connection *connection);
/* Starts an empty keeper, in place of any other. It keeps nothing until it gets KEEPER_KEEP. */
int keeper_start(const struct keeper_address *address, struct keeper_connection *connection);
/* Has the keeper let go of everything, and exit. */
void keeper_dismiss(const struct keeper_connection *connection);

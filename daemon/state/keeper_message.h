/* What daemon and keeper say to each other: datagrams of text and descriptors. Keepers outlive
 * upgrades, so these words never change. */
#pragma once

#include "daemon/state/store.h"

#include <sys/types.h>

/* Each is followed by a name. */
#define KEEPER_PUT "FDSTORE=1\nFDPOLL=0\nFDNAME="
#define KEEPER_DROP "FDSTOREREMOVE=1\nFDNAME="
#define KEEPER_STOPPING "STOPPING=1"
/* The keeper's timeout follows, in milliseconds. It ends the first filling, too. */
#define KEEPER_KEEP "X_KEEP_MS="
/* Only from a keeper: a hand-over is messages of names, each ended by ':', and then this. */
#define KEEPER_END "X_END=1"

/* The kernel passes no more at once. */
enum { KEEPER_FDS_MAX = 253 };

struct keeper_message {
	char text[KEEPER_FDS_MAX * STORE_NAME_MAX + 1];
	int fds[KEEPER_FDS_MAX];
	size_t fd_count;
	pid_t sender; /* 0 without SO_PASSCRED, or in another PID namespace */
};

int keeper_send(int socket, const char *text, const int *fds, size_t fd_count, int flags);
/* -EPIPE: the other side has closed, and all is read. -EMFILE: descriptors were lost. */
int keeper_receive(int socket, struct keeper_message *message);

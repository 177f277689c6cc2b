/* What is particular to systemd: how descriptors come from it, and where notes go. */
#pragma once

#include "daemon/state/shelf.h"

/* systemd hands all names back in one environment variable, and the kernel refuses to start a
 * program with one over 128 KiB. So names are shortened for it, and their room is counted. */
enum { SYSTEMD_NAMES_BYTES = 128 * 1024 - 256 };

struct systemd_name {
	char text[STORE_NAME_MAX];
};

struct systemd_name systemd_shorten(const char *name);
/* Adds the stored descriptors to @shelf. *@activated gets a socket unit's listener, or -1. */
int systemd_inherit(struct shelf *shelf, int *activated);
/* How many descriptors systemd holds. It drops any more, and does not tell. */
size_t systemd_capacity(void);
/* Returns a socket for notes. -ENOENT: this is no service with a descriptor store. */
int systemd_join(void);

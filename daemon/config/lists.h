/* The values of settings that are more than a number. */
#pragma once

#include "daemon/base/ip.h"

#include <sys/types.h>

enum { CONFIG_LIST_MAX = 64, CONFIG_NAME_MAX = 64 };

struct ip_list {
	size_t count;
	struct ip items[CONFIG_LIST_MAX];
};

/* A pattern for fnmatch() or, where the name is empty, a subnet. */
struct device_match {
	char name[CONFIG_NAME_MAX];
	struct ip subnet;
	unsigned prefix_bits; /* over all 128 bits */
};

struct device_list {
	size_t count;
	struct device_match items[CONFIG_LIST_MAX];
};

struct reservation {
	uint16_t first_port, last_port;
	uid_t uid;
	char user[CONFIG_NAME_MAX];
};

struct reservation_list {
	size_t count;
	struct reservation items[CONFIG_LIST_MAX];
};

struct socket_group {
	char name[CONFIG_NAME_MAX]; /* empty for "auto" */
	gid_t gid;		    /* -1: "auto", and there is no group xport */
};

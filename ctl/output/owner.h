/* Who holds an endpoint. The names are looked up here, so that the daemon never waits for them. */
#pragma once

#include "proto/report.pb-c.h"

enum { USER_NAME_MAX = 64 };

struct owner {
	char process[64]; /* empty if it is gone or out of sight */
	char user[USER_NAME_MAX];
};

/* The number if it has no name. The result lasts until the next call. */
const char *user_name(uint32_t uid);
struct owner owner_of(const Report__Endpoint *endpoint, const Report__Node *node);

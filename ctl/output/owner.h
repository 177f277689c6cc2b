/* Who holds an endpoint. The names are looked up here, so that the daemon never waits for them. */
#pragma once

#include "proto/report.pb-c.h"

struct owner {
	char process[64]; /* empty if it is gone or out of sight */
	char user[64];	  /* the number if it has no name */
};

struct owner owner_of(const Report__Endpoint *endpoint, const Report__Node *node);

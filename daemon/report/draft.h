/* A Report being written. Packed messages that follow each other unpack as one, so each view is
 * written out while it is valid, and nothing is kept. */
#pragma once

#include "daemon/base/ip.h"
#include "daemon/report/report.h"
#include "proto/report.pb-c.h"

#include <stdio.h>

struct draft {
	ProtobufCBuffer buffer;
	FILE *file;
	const struct report_sources *sources;
	uint64_t now_ns;
	int error;
};

void draft_add(struct draft *draft, const Report__Report *part);
/* 0 only for a @then_ns of 0, which means never. */
uint64_t draft_age_ns(const struct draft *draft, uint64_t then_ns);
/* Empty for no address. */
struct ip_text draft_ip_text(const struct ip *ip);

/* protobuf-c wants strings that are not const, though it only reads them. */
static inline char *draft_text(const char *text)
{
	return (char *)(text ?: "");
}

void draft_add_network(struct draft *draft);
/* Peers and bad sources: all of them, or those at @only. */
void draft_add_peers(struct draft *draft, const struct ip *only);
/* Returns how many endpoints there are, with those that @uid may not see. */
uint32_t draft_add_endpoints(struct draft *draft, uid_t uid);

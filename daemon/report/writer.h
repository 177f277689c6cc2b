/* A Report being written. Packed messages that follow each other unpack as one, so each view is
 * written out while it is valid, and nothing is kept. */
#pragma once

#include "daemon/base/ip.h"
#include "daemon/report/report.h"
#include "proto/report.pb-c.h"

#include <unistd.h>

struct report_writer {
	ProtobufCBuffer buffer;
	const struct report_sources *sources;
	uint64_t now_ns;
	int error;
	int fd; /* -1 between reports */
	size_t used;
	uint8_t bytes[16 << 10];
};

int report_begin(struct report_writer *out);
/* Returns the file, or the first error. */
int report_end(struct report_writer *out);
void report_add(struct report_writer *out, const Report__Report *part);
/* 0 only for a @then_ns of 0, which means never. */
uint64_t report_age_ns(const struct report_writer *out, uint64_t then_ns);
/* Empty for no address. */
struct ip_text report_ip_text(const struct ip *ip);

/* protobuf-c wants strings that are not const, though it only reads them. */
static inline char *report_text(const char *text)
{
	return (char *)(text ?: "");
}

static inline bool report_may_show(uid_t asker, uid_t owner)
{
	return asker == owner || asker == 0 || asker == geteuid();
}

void report_begin_feeds(struct report_writer *out);
/* Adds the next slice, and returns whether there is more. */
bool report_add_feeds(struct report_writer *out, uid_t asker);
void report_add_network(struct report_writer *out);
void report_add_users(struct report_writer *out, uid_t asker);

/* Feeds in reports. */
#pragma once

#include "libclient/xport.h"
#include "proto/report.pb-c.h"

struct feed_text {
	char text[XPORT_ADDR_TEXT_MAX];
};

/* Its address, such as local:7000/5. */
struct feed_text feed_text(const Report__Feed *feed);
void sort_feeds(Report__Feed **feeds, size_t count);
void print_feeds(Report__Feed *const *feeds, size_t count);

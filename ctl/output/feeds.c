#include "ctl/output/feeds.h"

#include "ctl/output/table.h"
#include "ctl/output/units.h"

#include <inttypes.h>
#include <string.h>

struct feed_text feed_text(const Report__Feed *feed)
{
	struct feed_text name;

	snprintf(name.text, sizeof(name.text), strchr(feed->node, ':') ? "[%s]:%u/%u" : "%s:%u/%u",
		 *feed->node ? feed->node : "local", feed->port, feed->topic);
	return name;
}

static int by_name(const void *a, const void *b)
{
	return strverscmp(feed_text(*(Report__Feed *const *)a).text,
			  feed_text(*(Report__Feed *const *)b).text);
}

void sort_feeds(Report__Feed **feeds, size_t count)
{
	sort_rows(feeds, count, by_name);
}

void print_feeds(Report__Feed *const *feeds, size_t count)
{
	struct table *table = table_new("FEED PUBLISHER RATE SUBSCRIBERS LAG GAPS MEMORY");

	for (size_t i = 0; i < count; i++) {
		const Report__Feed *feed = feeds[i];

		table_add_text(table, feed_text(feed).text);
		table_add_text(table, feed->has_publisher ? "present" : "none");
		table_add_text(table, format_rate((double)feed->messages_per_second, "msg").text);
		table_add(table, feed->left_behind ? "%u, %u left behind" : "%u", feed->subscribers,
			  feed->left_behind);
		table_tint(table, feed->left_behind ? TINT_WARNING : TINT_NONE);
		table_add(table, "%" PRIu64, feed->worst_lag);
		table_add(table, "%" PRIu64, feed->gaps);
		table_add_text(table, format_bytes(feed->memory_bytes).text);
	}
	table_finish(table, "\n");
}

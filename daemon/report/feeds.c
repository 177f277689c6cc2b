#include "daemon/feeds/feeds.h"
#include "daemon/report/writer.h"

static void add_feed(void *out, const struct feed_view *view)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__Feed feed = REPORT__FEED__INIT;
	struct ip_text node = report_ip_text(&view->node);

	feed.node = node.text;
	feed.port = view->port;
	feed.topic = view->topic;
	feed.has_publisher = view->has_publisher;
	feed.messages = view->messages;
	feed.messages_per_second = view->messages_per_second;
	feed.subscribers = view->subscribers;
	feed.left_behind = view->left_behind;
	feed.worst_lag = view->worst_lag;
	feed.gaps = view->gaps;
	feed.memory_bytes = view->log_bytes;
	part.n_feeds = 1;
	part.feeds = (Report__Feed *[]){ &feed };
	report_add(out, &part);
}

void report_begin_feeds(struct report_writer *out)
{
	feeds_walk_begin(out->sources->feeds);
}

bool report_add_feeds(struct report_writer *out, uid_t asker)
{
	return feeds_walk_step(out->sources->feeds, report_may_show(asker, 0) ? (uid_t)-1 : asker,
			       add_feed, out);
}

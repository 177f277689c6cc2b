/* The feeds that an endpoint publishes. Their calls try once and never wait. */
#pragma once

#include "libclient/base/addr.h"
#include "libclient/feed/slots.h"
#include "shm/log_writer.h"

struct publication {
	struct log_writer writer; /* its log is unmapped until the daemon has sent one */
	unsigned quick_sends;	  /* left before the next look at the clock */
	unsigned lent_sends;	  /* that count, while a reservation has set it to zero */
	uint32_t told;
	struct xport_addr name; /* as the last send had it */
	struct feed_member member;

	int error;
	bool has_lost_messages; /* with the daemon's state, which flushes report until a reset */
	uint64_t checked_ns, reported_at, refused_limit;
	uint64_t cleared_ns, cleared_at; /* when, and at what position, it last made room */
	uint64_t sent_before, confirmed, flush_position;

	struct feed_listing *list; /* an answer that no call has taken yet */
	uint32_t list_count;
	int list_error;
	LIST_ENTRY(publication) in_all;
};

struct publications {
	struct slot_table by_topic;
	struct feed_slots *slots;
	LIST_HEAD(, publication) all;
	struct publication *reserved;
	size_t reserved_len;
};

/* Asks the daemon for a log, and writes the feed's address. */
int publications_add(struct publications *all, uint16_t topic,
		     const struct xport_feed_options *options, struct xport_addr *feed);
/* NULL if the endpoint does not publish it. */
struct publication *publications_find(const struct publications *all,
				      const struct xport_addr *feed);
int publications_remove(struct publications *all, struct publication *publication);
void publications_close(struct publications *all);
/* The attachment is lost, or there is a new one. Each goes on with a new log. */
void publications_lose(struct publications *all);
void publications_reopen(struct publications *all);

/* Gives the publication for @to, with room for @len. */
int publications_make_room(struct publications *all, const struct xport_addr *to, size_t len,
			   struct publication **publication);
/* A send to @to has been given room. Lets the next ones take the quick path, if they come fast. */
void publication_note_send(struct publication *publication, const struct xport_addr *to,
			   uint64_t now_ns);
/* Lends the room that was just made. */
void publications_reserve(struct publications *all, struct publication *publication, size_t len);
/* @len is NULL to cancel. */
int publications_end_reservation(struct publications *all, const size_t *len);

/* In both, @to is NULL for every feed. A flush waits for what was sent before it began. */
void publications_begin_flush(struct publications *all, const struct xport_addr *to);
int publications_flushed(struct publications *all, const struct xport_addr *to);
int publications_reset(struct publications *all, const struct xport_addr *feed);

void publication_take_event(struct publication *publication);
void publication_take_log(struct publication *publication, const Control__LogOffer *offer, int fd);
void publication_take_list(struct publication *publication, const Control__SubscriberList *list,
			   int fd);
/* 0 once it has a log, or -EAGAIN, or why it failed. */
int publication_status(const struct publication *publication);
struct xport_flow_state publication_state(struct publication *publication);
/* Returns how many subscribers there are, or -EAGAIN until the daemon has answered. */
int publication_list(struct publication *publication, struct xport_subscriber *list, size_t cap);

static inline uint32_t publication_subscribers(const struct publication *publication)
{
	return load_acquire(&publication->member.slot->subscribers);
}

/* The publication, if a message of @len can go in with no more ado. */
static inline struct publication *publications_quick(const struct publications *all,
						     const struct xport_addr *to, size_t len)
{
	struct publication *publication = slot_table_get(&all->by_topic, addr_topic(to));

	if (unlikely(!publication || !publication->quick_sends ||
		     !addr_same(to, &publication->name)))
		return NULL;
	return len <= log_message_max(publication->writer.log.size) &&
			       record_size(len) <= publication->writer.room
		       ? publication
		       : NULL;
}

static inline uint8_t *publication_payload(const struct publication *publication)
{
	return log_writer_payload(&publication->writer);
}

static inline void publication_publish(struct publication *publication, size_t len)
{
	const word32 *need_wakeup = &publication->member.slot->need_wakeup;

	log_writer_publish(&publication->writer, len);
	publication->quick_sends -= publication->quick_sends > 0;
	if (unlikely(!wakeup_is_hot(need_wakeup)) && wakeup_needed(need_wakeup, &publication->told))
		feed_member_tell(&publication->member);
}

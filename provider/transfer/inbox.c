#include "provider/transfer/inbox.h"

#include "provider/transfer/failure.h"
#include "provider/transfer/outbox.h"
#include "provider/transfer/receive.h"
#include "provider/transfer/send.h"
#include "provider/transfer/target.h"

enum { RECORDS_PER_POLL = 64 };
/* Up to this length, copying a record out of xport is quicker than borrowing it. */
enum { COPIED_MAX = 512 };

/* The header is copied before it is looked at, since a local sender can still write it. */
static inline bool decode(const uint8_t *bytes, size_t len, struct record *record)
{
	struct header *header = &record->header;

	if (unlikely(len < SHORT_HEADER))
		return false;
	memcpy(header, bytes, offsetof(struct header, tag));
	memcpy(&header->tag, bytes + offsetof(struct header, tag), sizeof(header->tag));
	if (likely(header->kind == RECORD_SHORT)) {
		record->payload = bytes + SHORT_HEADER;
		record->len = header->len = len - SHORT_HEADER;
		header->data = header->short_data;
		header->flags &= RECORD_TAGGED | RECORD_HAS_DATA;
		return true;
	}
	if (len < sizeof(*header))
		return false;
	memcpy(&header->data, bytes + SHORT_HEADER, sizeof(*header) - SHORT_HEADER);
	record->payload = bytes + sizeof(*header);
	record->len = len - sizeof(*header);
	return header->kind != RECORD_MESSAGE || record->len <= header->len;
}

SLOW_PATH static int dispatch(struct transport *transport, struct peer *peer,
			      const struct record *record)
{
	switch (record->header.kind) {
	case RECORD_DATA:
		return receive_take_data(transport, peer, record);
	case RECORD_PULL:
		return send_take_pull(transport, peer, &record->header);
	case RECORD_ACK:
		return send_take_ack(transport, peer, &record->header);
	case RECORD_WRITE:
		return target_take_write(transport, peer, record);
	case RECORD_READ:
		return target_take_read(transport, peer, record);
	case RECORD_ATOMIC:
		return target_take_atomic(transport, peer, record);
	default:
		return -EPROTO;
	}
}

/* Returns whether it is better to poll no further. */
static inline bool take_record(struct transport *transport, const struct xport_addr *from,
			       const void *bytes, size_t len)
{
	struct peer *peer = peers_sender(&transport->peers, from);
	struct record record;
	int r;

	if (unlikely(!peer || peer->has_gap))
		r = peer ? 0 : -FI_ENOMEM;
	else if (unlikely(!decode(bytes, len, &record)))
		r = -EPROTO;
	else if (likely(record.header.kind == RECORD_SHORT || record.header.kind == RECORD_MESSAGE))
		r = receive_take_message(transport, peer, &record);
	else
		r = dispatch(transport, peer, &record);
	if (unlikely(r < 0))
		failure_drop_record(transport, peer, r);
	return r;
}

SLOW_PATH static void take_event(struct transport *transport)
{
	struct xport_event event;
	struct peer *peer = xport_next_event(transport->source.xport, &event)
				    ? NULL
				    : peers_find(&transport->peers, &event.addr);

	if (peer && event.type == XPORT_EVENT_GONE)
		failure_end_peer(transport, peer, event.error ?: -FI_ECONNRESET);
	else if (peer)
		outbox_break(transport, peer, event.error);
}

SLOW_PATH static bool retry_blocked(struct transport *transport)
{
	struct peer *peer, *next;
	bool is_busy = false;

	DL_FOREACH_SAFE2(transport->blocked, peer, next, next_blocked) {
		is_busy |= outbox_flush(transport, peer);
		if (peer->error) {
			failure_end_sending(transport, peer);
			is_busy = true;
		}
	}
	return is_busy;
}

FAST_PATH bool inbox_poll(struct poll_source *source)
{
	struct transport *transport = CONTAINER(source, struct transport, source);
	bool is_busy = unlikely(transport->blocked) && retry_blocked(transport);
	int timeout = progress_timeout(transport->progress);
	_Alignas(64) uint8_t copy[COPIED_MAX];

	for (int i = 0; i < RECORDS_PER_POLL; i++, is_busy = true) {
		struct xport_addr from;
		const void *bytes = copy;
		ssize_t len = xport_recv(source->xport, &from, copy, sizeof(copy), timeout);

		if (len == -EMSGSIZE)
			len = xport_view(source->xport, &from, &bytes, timeout);
		if (unlikely(len == -ENOMSG)) {
			take_event(transport);
			continue;
		}
		if (len < 0)
			return is_busy;

		bool is_enough = take_record(transport, &from, bytes, len);
		if (bytes != copy)
			xport_release(source->xport);
		if (is_enough)
			break;
	}
	return true;
}

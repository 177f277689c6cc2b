#include "libclient/refusal.h"

#include "libclient/descriptor.h"
#include "libclient/events.h"
#include "libclient/send.h"
#include "libclient/wait.h"

#include <stdlib.h>

struct refusal {
	struct xport_addr to;
	size_t len;
	unsigned reminders;
	UT_hash_handle hh;
};

static struct refusal *refusal_find(struct xport *ep, const struct xport_addr *to)
{
	struct refusal *refusal;

	HASH_FIND(hh, ep->sending.refusals, to, sizeof(*to), refusal);
	return refusal;
}

static void refusal_free(struct xport *ep, struct refusal *refusal)
{
	HASH_DEL(ep->sending.refusals, refusal);
	free(refusal);
}

void refusal_note(struct xport *ep, const struct xport_addr *to, size_t len)
{
	if (ep->descriptor.fd < 0 && !(ep->options.events & XPORT_EVENT_WRITABLE)) {
		ep->sending.has_refused = true;
		return;
	}

	struct refusal *refusal = refusal_find(ep, to);
	if (!refusal) {
		refusal = calloc(1, sizeof(*refusal));
		if (!refusal)
			return;
		refusal->to = *to;
		HASH_ADD(hh, ep->sending.refusals, to, sizeof(*to), refusal);
		if (!refusal->hh.tbl) {
			free(refusal);
			return;
		}
		/* They went to sleep without asking to hear of room. */
		if (ep->waiting.sleepers)
			waiting_stir(ep);
	}
	refusal->len = len;
	refusal->reminders = 0;
}

void refusal_forget(struct xport *ep, const struct xport_addr *to)
{
	struct refusal *refusal = refusal_find(ep, to);

	if (refusal)
		refusal_free(ep, refusal);
}

void refusals_review(struct xport *ep)
{
	struct refusal *refusal, *next;

	if (!(ep->options.events & XPORT_EVENT_WRITABLE))
		return;
	HASH_ITER(hh, ep->sending.refusals, refusal, next) {
		int r = send_prepare(ep, &refusal->to, refusal->len);
		if (r == -EAGAIN)
			continue;
		/* A send that would fail no longer waits either, and FAILED may not be wanted. */
		if (!r || !(ep->options.events & XPORT_EVENT_FAILED))
			event_post(ep, XPORT_EVENT_WRITABLE, 0, &refusal->to);
		refusal_free(ep, refusal);
	}
}

bool refusals_fire_descriptor(struct xport *ep)
{
	unsigned reminders_max = REMINDER_ROUNDS * (HASH_COUNT(ep->sending.refusals) + 1);
	struct refusal *refusal, *next;
	bool fire = false;

	if (ep->options.events & XPORT_EVENT_WRITABLE)
		return false;
	HASH_ITER(hh, ep->sending.refusals, refusal, next) {
		if (send_prepare(ep, &refusal->to, refusal->len) == -EAGAIN)
			continue;
		fire = true;
		if (++refusal->reminders >= reminders_max)
			refusal_free(ep, refusal);
	}
	return fire;
}

void refusals_clear(struct xport *ep)
{
	while (ep->sending.refusals)
		refusal_free(ep, ep->sending.refusals);
}

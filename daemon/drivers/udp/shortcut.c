#include "daemon/drivers/udp/shortcut.h"
#include "daemon/base/util.h"

enum {
	/* Opening and closing cost about as much as this many packets save. */
	LEAD_TO_OPEN = 64,
	/* Others' packets wait a little longer while it is open, so each counts for several. */
	OTHERS_WEIGHT = 8,
};

static const uint64_t silence_max_ns = MSEC(10);

static bool ends_equal(const struct ends *a, const struct ends *b)
{
	return ip_equal(&a->local, &b->local) && ip_equal(&a->remote, &b->remote);
}

void shortcut_count_arrival(struct shortcut *shortcut, const struct arrival *arrival)
{
	struct ends ends = { arrival->to, arrival->from };

	if (shortcut->state == SHORTCUT_CLOSED && !shortcut->lead)
		shortcut->ends = ends;
	if (ends_equal(&shortcut->ends, &ends))
		shortcut->lead = MIN(shortcut->lead + 1, LEAD_TO_OPEN);
	else
		shortcut->lead = MAX(shortcut->lead - OTHERS_WEIGHT, 0);
}

void shortcut_note_run(struct shortcut *shortcut)
{
	if (shortcut->state == SHORTCUT_CLOSED || shortcut->has_had_run)
		return;
	shortcut->has_had_run = true;
	udp_socket_coalesce(&shortcut->sock);
}

bool shortcut_is_earned(const struct shortcut *shortcut)
{
	return shortcut->state == SHORTCUT_CLOSED && shortcut->lead == LEAD_TO_OPEN;
}

bool shortcut_is_spent(const struct shortcut *shortcut, uint64_t now_ns)
{
	if (shortcut->state == SHORTCUT_OPENING)
		return !shortcut->lead;
	return shortcut->state == SHORTCUT_OPEN &&
	       (!shortcut->lead || now_ns - shortcut->heard_ns > silence_max_ns);
}

bool shortcut_joins(const struct shortcut *shortcut, const struct ends *ends)
{
	return shortcut->state == SHORTCUT_OPEN && ends_equal(&shortcut->ends, ends);
}

void shortcut_open(struct shortcut *shortcut, const struct udp_socket *listener, uint16_t port,
		   uint64_t now_ns)
{
	struct udp_socket *sock = &shortcut->sock;

	if (!listener || udp_socket_open_beside(sock, listener, &shortcut->ends.local, port) < 0) {
		shortcut->lead = 0;
		return;
	}
	shortcut->envelope = (struct envelope){ .fd = sock->fd, .segments = sock->segments };
	shortcut->heard_ns = now_ns;
	shortcut->state = udp_socket_connect(sock, &shortcut->ends.remote, port)
				  ? SHORTCUT_OPENING
				  : SHORTCUT_DRAINING;
}

/* Disconnected, it would catch every peer's packets. So it turns to a port that sends none. */
void shortcut_drain(struct shortcut *shortcut, uint16_t port)
{
	udp_socket_connect(&shortcut->sock, &shortcut->ends.remote, port == 1 ? 2 : 1);
	shortcut->state = SHORTCUT_DRAINING;
}

void shortcut_close(struct shortcut *shortcut)
{
	if (shortcut->state != SHORTCUT_CLOSED)
		close(shortcut->sock.fd);
	*shortcut = (struct shortcut){ 0 };
}

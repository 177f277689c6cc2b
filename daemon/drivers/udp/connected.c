#include "daemon/drivers/udp/connected.h"
#include "daemon/base/util.h"

enum {
	/* Opening and closing cost about as much as this many packets save. */
	LEAD_TO_OPEN = 64,
	/* Others' packets wait a little longer while it is open, so each counts for several. */
	OTHERS_WEIGHT = 8,
};

static const uint64_t silence_max_ns = MSEC(10);

void connected_count_arrival(struct connected *connected, const struct arrival *arrival)
{
	struct ends ends = arrival_ends(arrival);

	if (connected->state == CONNECTED_CLOSED && !connected->lead)
		*connected = (struct connected){ .ends = ends };
	if (ends_equal(&connected->ends, &ends))
		connected->lead = MIN(connected->lead + 1, LEAD_TO_OPEN);
	else
		connected->lead = MAX(connected->lead - OTHERS_WEIGHT, 0);
}

void connected_note_burst(struct connected *connected)
{
	if (connected->state == CONNECTED_CLOSED || connected->has_had_burst)
		return;
	connected->has_had_burst = true;
	udp_socket_coalesce(&connected->sock);
}

bool connected_is_earned(const struct connected *connected)
{
	return connected->state == CONNECTED_CLOSED && connected->lead == LEAD_TO_OPEN;
}

bool connected_is_spent(const struct connected *connected, uint64_t now_ns)
{
	if (connected->state == CONNECTED_OPENING)
		return !connected->lead;
	return connected->state == CONNECTED_OPEN &&
	       (!connected->lead || now_ns - connected->heard_ns > silence_max_ns);
}

bool connected_takes(struct connected *connected, const struct ends *ends, int ifindex)
{
	if (!ends_equal(&connected->ends, ends))
		return false;
	if (connected->state == CONNECTED_CLOSED)
		connected->ifindex = ifindex;
	return connected->state == CONNECTED_OPEN && connected->ifindex == ifindex;
}

static uint16_t remote_port(const struct connected *connected)
{
	return connected->ends.port ?: connected->sock.port;
}

void connected_open(struct connected *connected, const struct udp_socket *listener, uint64_t now_ns)
{
	struct udp_socket *sock = &connected->sock;

	if (!listener || udp_socket_open_beside(sock, listener, &connected->ends.local) < 0) {
		connected->lead = 0;
		return;
	}
	/* Before Linux 5.7 only root may pin a socket. This one then only receives. */
	if (!udp_socket_pin(sock, connected->ifindex))
		connected->ifindex = -1;
	connected->heard_ns = now_ns;
	connected->state = udp_socket_connect(sock, &connected->ends.remote, remote_port(connected))
				   ? CONNECTED_OPENING
				   : CONNECTED_DRAINING;
}

/* Disconnected, it would catch every peer's packets. So it turns to a port that sends none. */
void connected_drain(struct connected *connected)
{
	udp_socket_connect(&connected->sock, &connected->ends.remote,
			   remote_port(connected) == 1 ? 2 : 1);
	connected->state = CONNECTED_DRAINING;
}

void connected_close(struct connected *connected)
{
	if (connected->state != CONNECTED_CLOSED)
		close(connected->sock.fd);
	*connected = (struct connected){ 0 };
}

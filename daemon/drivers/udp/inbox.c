#include "daemon/drivers/udp/inbox.h"
#include "daemon/base/util.h"

#include <sys/syscall.h>

enum {
	/* One call brings about this much, so that it is still in the cache when it is read. */
	CALL_BYTES = 128 * 1024,
	POLL_CALLS = 4,
	/* Less may be just the probes that piled up while the daemon had no core. */
	BURST_BYTES_MIN = 4096,
};

static void reset_header(struct inbox *inbox, unsigned i)
{
	struct inbox_slot *slot = &inbox->slots[i];

	inbox->headers[i].msg_hdr = (struct msghdr){
		.msg_name = &slot->from,
		.msg_namelen = sizeof(slot->from),
		.msg_iov = &slot->room,
		.msg_iovlen = 1,
		.msg_control = slot->control,
		.msg_controllen = sizeof(slot->control),
	};
}

void inbox_init(struct inbox *inbox, struct connected *connected, struct udp_counters *counters)
{
	inbox->connected = connected;
	inbox->counters = counters;
	inbox->batch = INBOX_SLOTS;
	for (unsigned i = 0; i < INBOX_SLOTS; i++) {
		inbox->slots[i].room = (struct iovec){ inbox->bytes[i], sizeof(inbox->bytes[i]) };
		reset_header(inbox, i);
	}
}

static void read_control(const struct cmsghdr *control, struct arrival *arrival)
{
	const void *data = CMSG_DATA(control);

	if (control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
		arrival->packet_len = *(const int *)data;
	} else if (control->cmsg_level == SOL_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
		memcpy(&arrival->to, &((const struct in6_pktinfo *)data)->ipi6_addr,
		       sizeof(arrival->to));
	} else if (control->cmsg_level == SOL_IP && control->cmsg_type == IP_PKTINFO) {
		union socket_address to = {
			.v4 = { .sin_family = AF_INET,
				.sin_addr = ((const struct in_pktinfo *)data)->ipi_addr },
		};
		ip_from_sockaddr(&arrival->to, &to.any);
	}
}

static struct arrival take_arrival(struct inbox *inbox, unsigned i, const struct udp_socket *sock)
{
	struct msghdr *header = &inbox->headers[i].msg_hdr;
	size_t len = inbox->headers[i].msg_len;
	struct arrival arrival = {
		.bytes = inbox->bytes[i], .len = len, .packet_len = len, .to = sock->ip
	};

	ip_from_sockaddr(&arrival.from, &inbox->slots[i].from.any);
	/* Both families keep the port in one place. */
	uint16_t port = ntohs(inbox->slots[i].from.v4.sin_port);

	arrival.port = port == sock->port ? 0 : port;
	for (struct cmsghdr *at = CMSG_FIRSTHDR(header); at; at = CMSG_NXTHDR(header, at))
		read_control(at, &arrival);
	reset_header(inbox, i);
	return arrival;
}

static void pass_on(struct inbox *inbox, const struct arrival *arrival,
		    struct rail_receiver *receiver)
{
	struct udp_counters *counters = inbox->counters;

	counters->udp_bytes_received += arrival->len;
	counters->udp_packets_received += howmany(arrival->len, arrival->packet_len);
	counters->udp_bursts_received += arrival->len > arrival->packet_len;
	if (receiver->receive(receiver, arrival))
		connected_count_arrival(inbox->connected, arrival);
}

/* Passes on @count filled slots, and sizes the next call by them. */
static void deliver(struct inbox *inbox, unsigned count, const struct udp_socket *sock,
		    struct rail_receiver *receiver)
{
	size_t longest = CALL_BYTES / INBOX_SLOTS, bytes = 0;

	inbox->counters->udp_receive_calls++;
	for (unsigned i = 0; i < count; i++) {
		struct arrival arrival = take_arrival(inbox, i, sock);

		if (!arrival.packet_len)
			continue;
		longest = MAX(longest, arrival.len);
		bytes += arrival.len;
		pass_on(inbox, &arrival, receiver);
	}
	if (count > 1 && bytes >= BURST_BYTES_MIN)
		connected_note_burst(inbox->connected);
	inbox->batch = (unsigned)(CALL_BYTES / longest);
}

bool inbox_receive(struct inbox *inbox, const struct udp_socket *sock,
		   struct rail_receiver *receiver)
{
	for (int calls = 0; calls < POLL_CALLS; calls++) {
		unsigned batch = inbox->batch;
		int count = recvmmsg(sock->fd, inbox->headers, batch, 0, NULL);

		if (count <= 0)
			return calls > 0;
		deliver(inbox, count, sock, receiver);
		if ((unsigned)count < batch)
			break;
	}
	return true;
}

/* The kernel has no address or control message to copy out, which is a third of the call. Here and
 * below, syscall() spares the two atomic operations of libc's cancellation point. */
static bool receive_connected(struct inbox *inbox, struct rail_receiver *receiver)
{
	const struct connected *connected = inbox->connected;
	ssize_t len = syscall(SYS_recvfrom, connected->sock.fd, inbox->bytes[0],
			      sizeof(inbox->bytes[0]), 0, NULL, NULL);

	if (len <= 0)
		return !len;
	inbox->counters->udp_receive_calls++;
	pass_on(inbox,
		&(struct arrival){ inbox->bytes[0], len, len, connected->ends.remote,
				   connected->ends.local, connected->ends.port },
		receiver);
	return true;
}

bool inbox_receive_one(struct inbox *inbox, const struct udp_socket *sock,
		       struct rail_receiver *receiver)
{
	if (sock == &inbox->connected->sock && !sock->coalesces)
		return receive_connected(inbox, receiver);

	ssize_t len = syscall(SYS_recvmsg, sock->fd, &inbox->headers[0].msg_hdr, 0);

	if (len < 0)
		return false;
	inbox->headers[0].msg_len = (unsigned)len;
	deliver(inbox, 1, sock, receiver);
	return true;
}

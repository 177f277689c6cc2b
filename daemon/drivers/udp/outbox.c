#include "daemon/drivers/udp/outbox.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <sys/syscall.h>

enum { BATCH_MAX = 64 };

/* One datagram or burst, as the kernel is told of it. */
struct message {
	struct iovec bytes;
	alignas(struct cmsghdr) uint8_t
		control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(uint16_t))];
};

/* The arguments of one system call. */
struct batch {
	int fd;
	unsigned count;
	struct mmsghdr headers[BATCH_MAX];
	struct message messages[BATCH_MAX];
};

static size_t put_control(uint8_t *at, int level, int type, const void *data, size_t len)
{
	struct cmsghdr header = { .cmsg_len = CMSG_LEN(len),
				  .cmsg_level = level,
				  .cmsg_type = type };

	memset(at, 0, CMSG_SPACE(len));
	memcpy(at, &header, sizeof(header));
	memcpy(at + CMSG_LEN(0), data, len);
	return CMSG_SPACE(len);
}

static size_t put_source(uint8_t *at, const struct ends *ends, int ifindex)
{
	union socket_address source;

	if (ip_is_v4(&ends->remote)) {
		socket_address_set(&source, AF_INET, &ends->local, 0);
		struct in_pktinfo info = { ifindex, .ipi_spec_dst = source.v4.sin_addr };
		return put_control(at, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	}
	socket_address_set(&source, AF_INET6, &ends->local, 0);
	struct in6_pktinfo info = { source.v6.sin6_addr, ifindex };
	return put_control(at, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
}

void destination_init(struct destination *destination, const struct udp_socket *listener,
		      const struct ends *ends, int ifindex)
{
	*destination = (struct destination){ .listener = listener, .segments = listener->segments };
	/* A socket of both families takes either form, and IPv4's is the shorter way. */
	destination->to_len =
		socket_address_set(&destination->to, ip_is_v4(&ends->remote) ? AF_INET : AF_INET6,
				   &ends->remote, ends->port ?: listener->port);
	destination->control_len = put_source(destination->control, ends, ifindex);
}

/* How much of @burst its next message takes. */
static size_t message_len(const struct queued_burst *burst)
{
	if (burst->destination->segments && !burst->refused)
		return burst->bytes.iov_len;
	return MIN(burst->bytes.iov_len, burst->packet_len);
}

static void burst_advance(struct queued_burst *burst, size_t len)
{
	burst->bytes.iov_base = (uint8_t *)burst->bytes.iov_base + len;
	burst->bytes.iov_len -= len;
}

static void batch_add(struct batch *batch, const struct queued_burst *burst, bool addressed)
{
	struct destination *destination = burst->destination;
	struct message *message = &batch->messages[batch->count];
	size_t control_len = addressed ? destination->control_len : 0;

	message->bytes = (struct iovec){ burst->bytes.iov_base, message_len(burst) };
	memcpy(message->control, destination->control, sizeof(destination->control));
	if (message->bytes.iov_len > burst->packet_len)
		control_len +=
			put_control(message->control + control_len, SOL_UDP, UDP_SEGMENT,
				    &(uint16_t){ (uint16_t)burst->packet_len }, sizeof(uint16_t));
	batch->headers[batch->count++].msg_hdr = (struct msghdr){
		.msg_name = addressed ? &destination->to : NULL,
		.msg_namelen = addressed ? destination->to_len : 0,
		.msg_iov = &message->bytes,
		.msg_iovlen = 1,
		.msg_control = message->control,
		.msg_controllen = control_len,
	};
}

/* Takes messages from the front of @outbox, for as long as they share a socket. */
static void batch_fill(struct batch *batch, const struct outbox *outbox)
{
	batch->fd = outbox->bursts[outbox->first].fd;
	batch->count = 0;
	for (unsigned i = outbox->first; i < outbox->end; i++) {
		for (struct queued_burst rest = outbox->bursts[i]; rest.bytes.iov_len;
		     burst_advance(&rest, message_len(&rest))) {
			if (rest.fd != batch->fd || batch->count == BATCH_MAX)
				return;
			batch_add(batch, &rest, rest.fd == rest.destination->listener->fd);
		}
	}
}

/* Returns how many messages left, or the negative errno of the first. */
static int batch_send(struct batch *batch)
{
	const struct msghdr *first = &batch->headers[0].msg_hdr;
	ssize_t result;

	if (batch->count != 1) {
		int sent = sendmmsg(batch->fd, batch->headers, batch->count, 0);
		return sent < 0 ? -errno : sent;
	}
	if (first->msg_controllen)
		result = sendmsg(batch->fd, first, 0);
	else
		result = syscall(SYS_sendto, batch->fd, first->msg_iov->iov_base,
				 first->msg_iov->iov_len, 0, NULL, 0);
	return result < 0 ? -errno : 1;
}

/* Takes the first message off @outbox, and returns how many packets it held. */
static size_t pop_message(struct outbox *outbox)
{
	struct queued_burst *burst = &outbox->bursts[outbox->first];
	size_t len = message_len(burst);

	burst_advance(burst, len);
	if (!burst->bytes.iov_len)
		outbox->first++;
	return howmany(len, burst->packet_len);
}

static void note_sent(struct outbox *outbox)
{
	struct udp_counters *counters = outbox->counters;
	const struct queued_burst *burst = &outbox->bursts[outbox->first];

	/* Packets pass where their burst did not, so the fault lies with bursts. */
	if (burst->refused && burst->bytes.iov_len > burst->packet_len)
		burst->destination->segments = false;
	counters->udp_bytes_sent += message_len(burst);
	size_t packets = pop_message(outbox);
	counters->udp_packets_sent += packets;
	counters->udp_bursts_sent += packets > 1;
}

static void note_refused(struct outbox *outbox, int error)
{
	struct udp_counters *counters = outbox->counters;
	struct queued_burst *burst = &outbox->bursts[outbox->first];

	/* EIO: IPsec, or a device without checksum offload. EINVAL: that, or on older kernels the
	 * MTU. */
	if (message_len(burst) > burst->packet_len && (error == EIO || error == EINVAL)) {
		burst->refused = true;
		counters->udp_bursts_refused++;
	} else if (error == EMSGSIZE) {
		counters->udp_too_big += pop_message(outbox);
	} else {
		counters->udp_send_errors += pop_message(outbox);
	}
}

/* As batch_send(), for the first message alone. */
static int send_by_overflow(struct outbox *outbox, struct batch *batch)
{
	const struct queued_burst *burst = &outbox->bursts[outbox->first];
	bool is_v6 = burst->destination->to.any.sa_family == AF_INET6;
	int *fd = &outbox->overflow_fds[is_v6];

	outbox->counters->udp_send_stalls++;
	batch->fd = *fd;
	batch->count = 0;
	batch_add(batch, burst, true);
	int sent = *fd < 0 ? -EAGAIN : batch_send(batch);

	if (sent != -EAGAIN)
		return sent;
	/* What a socket has queued still leaves once it is closed. */
	close_if_valid(fd);
	batch->fd = *fd =
		udp_socket_open_sender(burst->destination->listener, is_v6 ? REACH_V6 : REACH_V4);
	return *fd < 0 ? -ENOBUFS : batch_send(batch);
}

void outbox_flush(struct outbox *outbox)
{
	while (outbox->first < outbox->end) {
		struct batch batch;

		batch_fill(&batch, outbox);
		int sent = batch_send(&batch);

		if (sent == -EAGAIN)
			sent = send_by_overflow(outbox, &batch);
		if (sent < 0)
			note_refused(outbox, -sent);
		else
			outbox->counters->udp_send_calls++;
		for (int i = 0; i < sent; i++)
			note_sent(outbox);
	}
	outbox->first = outbox->end = 0;
	outbox->used = 0;
}

void outbox_init(struct outbox *outbox, struct udp_counters *counters)
{
	outbox->counters = counters;
	outbox->overflow_fds[0] = outbox->overflow_fds[1] = -1;
}

void outbox_close(struct outbox *outbox)
{
	for (size_t i = 0; i < COUNT_OF(outbox->overflow_fds); i++)
		close_if_valid(&outbox->overflow_fds[i]);
}

struct burst outbox_claim(struct outbox *outbox, size_t packet_len)
{
	outbox->claimed = (struct burst){
		.base = outbox->bytes + outbox->used,
		.stride = packet_len,
		.capacity = MIN(BURST_BYTES_MAX / (unsigned)packet_len, BURST_SEGMENTS_MAX),
	};
	return outbox->claimed;
}

void outbox_send(struct outbox *outbox, struct destination *destination, int fd, unsigned count,
		 size_t last_len)
{
	const struct burst *claimed = &outbox->claimed;
	size_t len = (count - 1) * claimed->stride + last_len;

	if (!count || !len)
		return;
	outbox->bursts[outbox->end++] = (struct queued_burst){
		.destination = destination,
		.fd = fd,
		.bytes = { claimed->base, len },
		.packet_len = claimed->stride,
	};
	outbox->used += roundup(len, 64);
	if (outbox->end == OUTBOX_BURSTS || outbox->used > OUTBOX_HOLD_BYTES)
		outbox_flush(outbox);
}

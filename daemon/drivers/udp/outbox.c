#include "daemon/drivers/udp/outbox.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <netinet/udp.h>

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

static size_t put_source(uint8_t *at, const struct ip *from)
{
	union socket_address source;

	if (ip_is_v4(from)) {
		socket_address_set(&source, AF_INET, from, 0);
		struct in_pktinfo info = { .ipi_spec_dst = source.v4.sin_addr };
		return put_control(at, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	}
	socket_address_set(&source, AF_INET6, from, 0);
	struct in6_pktinfo info = { .ipi6_addr = source.v6.sin6_addr };
	return put_control(at, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
}

void envelope_init(struct envelope *envelope, const struct udp_socket *sock, const struct ip *from,
		   const struct ip *to, uint16_t port)
{
	*envelope = (struct envelope){ .fd = sock->fd, .segments = sock->segments };
	/* A socket of both families takes either form, and IPv4's is the shorter way. */
	envelope->to_len =
		socket_address_set(&envelope->to, ip_is_v4(to) ? AF_INET : AF_INET6, to, port);
	if (!ip_is_none(from))
		envelope->control_len = put_source(envelope->control, from);
}

/* How much of @run its next message takes. */
static size_t message_len(const struct run *run)
{
	if (run->envelope->segments && !run->refused)
		return run->bytes.iov_len;
	return MIN(run->bytes.iov_len, run->packet_len);
}

static void run_advance(struct run *run, size_t len)
{
	run->bytes.iov_base = (uint8_t *)run->bytes.iov_base + len;
	run->bytes.iov_len -= len;
}

static void batch_add(struct batch *batch, const struct run *run, size_t len)
{
	struct envelope *envelope = run->envelope;
	struct message *message = &batch->messages[batch->count];
	size_t control_len = envelope->control_len;

	message->bytes = (struct iovec){ run->bytes.iov_base, len };
	memcpy(message->control, envelope->control, sizeof(envelope->control));
	if (len > run->packet_len)
		control_len +=
			put_control(message->control + control_len, SOL_UDP, UDP_SEGMENT,
				    &(uint16_t){ (uint16_t)run->packet_len }, sizeof(uint16_t));
	batch->headers[batch->count++].msg_hdr = (struct msghdr){
		.msg_name = envelope->to_len ? &envelope->to : NULL,
		.msg_namelen = envelope->to_len,
		.msg_iov = &message->bytes,
		.msg_iovlen = 1,
		.msg_control = message->control,
		.msg_controllen = control_len,
	};
}

/* Takes messages from the front of @outbox, for as long as they share a socket. */
static void batch_fill(struct batch *batch, const struct outbox *outbox)
{
	batch->fd = outbox->runs[outbox->first].envelope->fd;
	batch->count = 0;
	for (unsigned i = outbox->first; i < outbox->end; i++) {
		struct run rest = outbox->runs[i];

		while (rest.bytes.iov_len) {
			if (rest.envelope->fd != batch->fd || batch->count == BATCH_MAX)
				return;
			size_t len = message_len(&rest);
			batch_add(batch, &rest, len);
			run_advance(&rest, len);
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
		result = sendto(batch->fd, first->msg_iov->iov_base, first->msg_iov->iov_len, 0,
				first->msg_name, first->msg_namelen);
	return result < 0 ? -errno : 1;
}

/* Takes the first message off @outbox, and returns how many packets it held. */
static size_t pop_message(struct outbox *outbox)
{
	struct run *run = &outbox->runs[outbox->first];
	size_t len = message_len(run);

	run_advance(run, len);
	if (!run->bytes.iov_len)
		outbox->first++;
	return howmany(len, run->packet_len);
}

static void note_sent(struct outbox *outbox)
{
	struct udp_counters *counters = outbox->counters;
	const struct run *run = &outbox->runs[outbox->first];

	/* Packets pass where their burst did not, so the fault lies with bursts. */
	if (run->refused && run->bytes.iov_len > run->packet_len)
		run->envelope->segments = false;
	counters->udp_bytes_sent += message_len(run);
	size_t packets = pop_message(outbox);
	counters->udp_packets_sent += packets;
	counters->udp_bursts_sent += packets > 1;
}

static void note_refused(struct outbox *outbox, int error)
{
	struct udp_counters *counters = outbox->counters;
	struct run *run = &outbox->runs[outbox->first];

	/* EIO: IPsec, or a device without checksum offload. EINVAL: that, or on older kernels the
	 * MTU. */
	if (message_len(run) > run->packet_len && (error == EIO || error == EINVAL)) {
		run->refused = true;
		counters->udp_bursts_refused++;
	} else if (error == EMSGSIZE) {
		counters->udp_too_big += pop_message(outbox);
	} else {
		counters->udp_send_errors += pop_message(outbox);
	}
}

void outbox_flush(struct outbox *outbox)
{
	while (outbox->first < outbox->end) {
		struct batch batch;

		batch_fill(&batch, outbox);
		int sent = batch_send(&batch);

		if (sent == -EAGAIN) {
			outbox->counters->udp_send_stalls += !outbox->stalled;
			outbox->stalled = true;
			return;
		}
		if (sent < 0)
			note_refused(outbox, -sent);
		else
			outbox->counters->udp_send_calls++;
		for (int i = 0; i < sent; i++)
			note_sent(outbox);
	}
	outbox->first = outbox->end = 0;
	outbox->used = 0;
	outbox->stalled = false;
}

bool outbox_claim(struct outbox *outbox, size_t packet_len, struct burst *burst)
{
	if (outbox->stalled)
		return false;
	*burst = outbox->claimed = (struct burst){
		.base = outbox->bytes + outbox->used,
		.stride = packet_len,
		.capacity = MIN(RUN_BYTES_MAX / (unsigned)packet_len, RUN_PACKETS_MAX),
	};
	return true;
}

void outbox_send(struct outbox *outbox, struct envelope *envelope, unsigned count, size_t last_len)
{
	const struct burst *claimed = &outbox->claimed;
	size_t len = (count - 1) * claimed->stride + last_len;

	if (!count || !len)
		return;
	outbox->runs[outbox->end++] = (struct run){
		.envelope = envelope,
		.bytes = { claimed->base, len },
		.packet_len = claimed->stride,
	};
	outbox->used += roundup(len, 64);
	if (outbox->end == OUTBOX_RUNS || outbox->used > OUTBOX_HOLD_BYTES)
		outbox_flush(outbox);
}

void outbox_release(struct outbox *outbox, const struct envelope *envelope)
{
	outbox_flush(outbox);

	unsigned kept = outbox->first;
	for (unsigned i = outbox->first; i < outbox->end; i++)
		if (outbox->runs[i].envelope != envelope)
			outbox->runs[kept++] = outbox->runs[i];
	outbox->end = kept;
}

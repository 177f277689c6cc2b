/* xport, with its default options unless the variant says otherwise. */
#include "libclient/xport.h"
#include "tests/bench/wire.h"

#include <sys/epoll.h>

enum { BATCH = 64, HEADER_LEN = 16 };

static struct xport *ep;
static struct xport_addr ranks[RANKS_MAX];
static struct xport_message batch[BATCH];
static int poller;

static void send_copy(int to, const void *buf, size_t len)
{
	MUST(!xport_send(ep, &ranks[to], buf, len, -1));
}

static size_t receive_copy(void *buf, size_t cap)
{
	return xport_recv(ep, NULL, buf, cap, -1);
}

static void send_gathered(int to, const void *buf, size_t len)
{
	const struct iovec parts[] = { { (void *)buf, HEADER_LEN },
				       { (char *)buf + HEADER_LEN, len - HEADER_LEN } };

	MUST(!xport_sendv(ep, &ranks[to], parts, COUNT_OF(parts), -1));
}

static size_t receive_scattered(void *buf, size_t cap)
{
	const struct iovec parts[] = { { buf, HEADER_LEN },
				       { (char *)buf + HEADER_LEN, cap - HEADER_LEN } };

	return xport_recvv(ep, NULL, parts, COUNT_OF(parts), -1);
}

static size_t view_in_batch(const void **buf)
{
	static int next, count;

	if (next == count) {
		count = xport_recv_batch(ep, batch, BATCH, -1);
		next = 0;
		MUST(count > 0);
	}
	*buf = batch[next].buf;
	return batch[next++].len;
}

static void await_descriptor(void)
{
	MUST(epoll_wait(poller, &(struct epoll_event){ 0 }, 1, -1) == 1 || errno == EINTR);
}

static void send_polled(int to, const void *buf, size_t len)
{
	int r;

	while ((r = xport_send(ep, &ranks[to], buf, len, 0)) == -EAGAIN)
		await_descriptor();
	MUST(!r);
}

static size_t receive_polled(void *buf, size_t cap)
{
	ssize_t len;

	while ((len = xport_recv(ep, NULL, buf, cap, 0)) == -EAGAIN)
		await_descriptor();
	return len;
}

static void *reserve(int to, size_t len)
{
	void *buf;

	MUST(!xport_reserve(ep, &ranks[to], len, &buf, -1));
	return buf;
}

static void commit(size_t len)
{
	MUST(!xport_commit(ep, len));
}

static size_t view(const void **buf)
{
	ssize_t len = xport_view(ep, NULL, buf, -1);

	MUST(len >= 0);
	return len;
}

static void release(void)
{
	MUST(!xport_release(ep));
}

static void close_endpoint(void)
{
	xport_close(ep);
}

static struct wire choose_calls(const struct party *party)
{
	struct wire wire = { send_copy, receive_copy, .close = close_endpoint };

	if (party_uses(party, "zero-copy")) {
		wire.reserve = reserve;
		wire.commit = commit;
		wire.view = view;
		wire.release = release;
	} else if (party_uses(party, "gathered")) {
		wire.send = send_gathered;
	} else if (party_uses(party, "scattered")) {
		wire.receive = receive_scattered;
	} else if (party_uses(party, "batched")) {
		for (size_t i = 0; i < BATCH; i++)
			batch[i] = (struct xport_message){ zeroed(1, party->size),
							   .cap = party->size };
		wire.view = view_in_batch;
	} else if (party_uses(party, "epoll")) {
		poller = epoll_create1(EPOLL_CLOEXEC);
		MUST(!epoll_ctl(poller, EPOLL_CTL_ADD, xport_fd(ep),
				&(struct epoll_event){ .events = EPOLLIN }));
		wire.send = send_polled;
		wire.receive = receive_polled;
	}
	return wire;
}

struct wire wire_open(const struct party *party)
{
	struct xport_options options = XPORT_OPTIONS_INIT;

	if (party_uses(party, "no-spin"))
		options.spin_us = XPORT_SPIN_NEVER;
	MUST(!xport_open(&ep, party->port + party->rank, &options));
	for (int rank = 0; rank < party->ranks; rank++) {
		char text[XPORT_ADDR_TEXT_MAX];

		snprintf(text, sizeof(text), "%s:%d", party_host(party, rank), party->port + rank);
		MUST(!xport_addr_parse(&ranks[rank], text));
	}
	return choose_calls(party);
}

/* TCP between hosts and UNIX stream sockets within one: a connection for each pair, a write for
 * each message, buffered reads and no framing. Variants: "spin" never sleeps, "epoll" waits there
 * even for one connection, and "bbr" replaces CUBIC. */
#include "tests/bench/wire.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/un.h>

enum { HELD_MAX = 64 * 1024 };

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_un un;
};

struct connection {
	int fd;
	size_t from, to;
	char held[HELD_MAX];
};

static struct connection connections[RANKS_MAX], *current;
static int receive_flags, poller = -1;

static void send_all(int to, const void *buf, size_t len)
{
	for (ssize_t sent; len; buf = (const char *)buf + sent, len -= sent) {
		sent = send(connections[to].fd, buf, len, 0);
		MUST(sent > 0);
	}
}

static size_t receive_some(void *buf, size_t cap)
{
	ssize_t len;

	do
		len = recv(current->fd, buf, cap, receive_flags);
	while (len < 0 && errno == EAGAIN);
	MUST(len > 0);
	return len;
}

static struct connection *next_readable(void)
{
	static struct epoll_event events[RANKS_MAX];
	static int next, count;

	while (next >= count) {
		count = epoll_wait(poller, events, RANKS_MAX, -1);
		next = 0;
	}
	return events[next++].data.ptr;
}

static size_t receive_all(void *buf, size_t len)
{
	if (poller >= 0 && current->from == current->to)
		current = next_readable();
	for (size_t done = 0, part; done < len; done += part) {
		if (current->from == current->to && len - done >= HELD_MAX / 2) {
			part = receive_some((char *)buf + done, len - done);
			continue;
		}
		if (current->from == current->to) {
			current->from = 0;
			current->to = receive_some(current->held, HELD_MAX);
		}
		part = MIN(current->to - current->from, len - done);
		memcpy((char *)buf + done, current->held + current->from, part);
		current->from += part;
	}
	return len;
}

static int new_socket(const struct party *party, int rank, union address *address)
{
	const char *congestion = party_uses(party, "bbr") ? "bbr" : "cubic";
	int fd = socket(party_is_local(party) ? AF_UNIX : AF_INET, SOCK_STREAM, 0), on = 1;

	MUST(fd >= 0);
	if (party_is_local(party)) {
		address->un = (struct sockaddr_un){ .sun_family = AF_UNIX };
		snprintf(address->un.sun_path, sizeof(address->un.sun_path), "rank%d", rank);
		return fd;
	}
	address->in = (struct sockaddr_in){ AF_INET, htons(party->port + rank),
					    .sin_addr = { inet_addr(party_host(party, rank)) } };
	MUST(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	MUST(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	MUST(!setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, congestion, strlen(congestion)));
	return fd;
}

static void adopt(int rank, int fd)
{
	current = &connections[rank];
	current->fd = fd;
	MUST(poller < 0 ||
	     !epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { current } }));
}

struct wire wire_open(const struct party *party)
{
	union address address;
	socklen_t len = party_is_local(party) ? sizeof(address.un) : sizeof(address.in);
	AUTO_CLOSE int listener = new_socket(party, party->rank, &address);

	receive_flags = party_uses(party, "spin") ? MSG_DONTWAIT : 0;
	if (party_uses(party, "epoll") || (party->ranks > 2 && (party->all_to_all || !party->rank)))
		poller = epoll_create1(EPOLL_CLOEXEC);
	MUST(!bind(listener, &address.any, len) && !listen(listener, RANKS_MAX));
	party_meet();
	for (int other = 0; other < party->ranks; other++) {
		int rank = other, fd;

		if (!party_knows(party, other))
			continue;
		if (other < party->rank) {
			fd = new_socket(party, other, &address);
			MUST(!connect(fd, &address.any, len));
			MUST(write(fd, &party->rank, sizeof(rank)) == sizeof(rank));
		} else {
			fd = accept(listener, NULL, NULL);
			MUST(fd >= 0 && read(fd, &rank, sizeof(rank)) == sizeof(rank));
		}
		adopt(rank, fd);
	}
	return (struct wire){ .send = send_all, .receive = receive_all };
}

/* The limit for a round trip through daemons: each datagram passes through a second process on the
 * same core, which polls a bare UDP socket. Nothing is made reliable. */
#include "tests/bench/wire.h"

#include <arpa/inet.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

static struct box {
	_Atomic size_t len;
	char bytes[2048];
} * out, *in;

static _Noreturn void relay(int fd)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		if (out->len) {
			send(fd, out->bytes, out->len, 0);
			out->len = 0;
		}

		ssize_t len = recv(fd, in->bytes, sizeof(in->bytes), MSG_DONTWAIT);
		if (len > 0)
			in->len = len;
		if (in->len)
			sched_yield();
	}
}

static void send_datagram(int to, const void *buf, size_t len)
{
	while (out->len)
		sched_yield();
	memcpy(out->bytes, buf, len);
	out->len = len;
}

static size_t receive_datagram(void *buf, size_t len)
{
	while (!in->len)
		sched_yield();
	memcpy(buf, in->bytes, len);
	in->len = 0;
	return len;
}

static struct sockaddr_in address_of(const struct party *party, int rank)
{
	return (struct sockaddr_in){ AF_INET, htons(party->port),
				     .sin_addr = { inet_addr(party_host(party, rank)) } };
}

struct wire wire_open(const struct party *party)
{
	struct sockaddr_in own = address_of(party, party->rank);
	struct sockaddr_in other = address_of(party, !party->rank);
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

	MUST(fd >= 0 && !bind(fd, (struct sockaddr *)&own, sizeof(own)));
	MUST(!connect(fd, (struct sockaddr *)&other, sizeof(other)));
	out = party_share(party->rank ? "boxes1" : "boxes0", 2 * sizeof(*out));
	in = out + 1;
	if (!fork())
		relay(fd);
	return (struct wire){ .send = send_datagram, .receive = receive_datagram };
}

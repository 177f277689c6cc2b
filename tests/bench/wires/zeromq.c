/* ZeroMQ over ipc or tcp: PAIR sockets for two ranks, PUSH and PULL for more. The variant "curve"
 * encrypts. */
#include "tests/bench/wire.h"

#include <zmq.h>

enum { KEY_TEXT_SIZE = 41 };

static void *inbox, *outboxes[RANKS_MAX];

static void send_message(int to, const void *buf, size_t len)
{
	MUST(zmq_send(outboxes[to], buf, len, 0) == (int)len);
}

static size_t receive_message(void *buf, size_t cap)
{
	return zmq_recv(inbox, buf, cap, 0);
}

static void set_number(void *socket, int option, int value)
{
	MUST(!zmq_setsockopt(socket, option, &value, sizeof(value)));
}

static void set_keys(void *socket, bool server)
{
	const char secret[KEY_TEXT_SIZE] = "0000000000111111111122222222223333333333";
	char public[KEY_TEXT_SIZE];

	MUST(!zmq_curve_public(public, secret));
	MUST(!zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, KEY_TEXT_SIZE));
	if (server) {
		set_number(socket, ZMQ_CURVE_SERVER, 1);
		return;
	}
	MUST(!zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, KEY_TEXT_SIZE));
	MUST(!zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, public, KEY_TEXT_SIZE));
}

/* Binds if @rank is our own, and connects to it otherwise. */
static void *new_socket(void *context, const struct party *party, int type, int rank)
{
	int backlog = party->size <= KIB(1) ? 20000 : party->size <= KIB(64) ? 256 : 8;
	void *socket = zmq_socket(context, type);
	char url[64];

	if (party_is_local(party))
		snprintf(url, sizeof(url), "ipc://rank%d", rank);
	else
		snprintf(url, sizeof(url), "tcp://%s:%d", party_host(party, rank),
			 party->port + rank);
	if (party->ranks == 2) {
		set_number(socket, ZMQ_SNDHWM, backlog);
		set_number(socket, ZMQ_RCVHWM, backlog);
	}
	if (party_uses(party, "curve"))
		set_keys(socket, rank == party->rank);
	MUST(!(rank == party->rank ? zmq_bind : zmq_connect)(socket, url));
	return socket;
}

struct wire wire_open(const struct party *party)
{
	void *context = zmq_ctx_new();
	bool pair = party->ranks == 2;

	if (!pair || party->rank)
		inbox = new_socket(context, party, pair ? ZMQ_PAIR : ZMQ_PULL, party->rank);
	party_meet();
	if (!inbox)
		inbox = new_socket(context, party, ZMQ_PAIR, 1);
	for (int other = 0; other < party->ranks; other++)
		if (party_knows(party, other))
			outboxes[other] =
				pair ? inbox : new_socket(context, party, ZMQ_PUSH, other);
	return (struct wire){ .send = send_message, .receive = receive_message };
}

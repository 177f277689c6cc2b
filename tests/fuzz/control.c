/* Control messages. The input is a list of datagrams, each after a byte that says which connection
 * gets it and a byte of length. The daemon reads each as a request, and a client as a notice. */
#include "proto/control.h"
#include "daemon/base/util.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/stage.h"

#include <sys/socket.h>

enum { CONNECTIONS = 2, BODY_MAX = 127, DATAGRAM_MAX = BODY_MAX + 4 };

static void take_notices(int socket)
{
	struct control_datagram datagram;
	Control__Notice *notice;

	while (!control_take_notice(socket, &datagram, &notice)) {
		control__notice__free_unpacked(notice, NULL);
		control_close_fds(&datagram);
	}
}

static void read_as_notice(const uint8_t *bytes, size_t len)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		abort();
	send(ends[0], bytes, len, 0);
	take_notices(ends[1]);
	close(ends[0]);
	close(ends[1]);
}

/* The fuzzer cannot see into protobuf-c, so unless @field is 0 it gets a valid envelope. */
static size_t compose(uint8_t *datagram, uint8_t field, struct input *input)
{
	uint8_t body_len = input_take(input, 1) & BODY_MAX;
	const uint8_t envelope[] = { 1 << 3, CONTROL_VERSION, field << 3 | 2, body_len };
	size_t len = field ? sizeof(envelope) : 0;

	memcpy(datagram, envelope, len);
	while (body_len--)
		datagram[len++] = input_take(input, 1);
	return len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	int sockets[CONNECTIONS];

	stage_open();
	for (size_t i = 0; i < CONNECTIONS; i++)
		sockets[i] = stage_connect();
	while (input.left) {
		uint64_t choice = input_take(&input, 1);
		int *socket = &sockets[choice % CONNECTIONS];
		uint8_t datagram[DATAGRAM_MAX];
		size_t len = compose(datagram, choice / CONNECTIONS % 8, &input);

		if (choice & 0x80) {
			close(*socket);
			*socket = stage_connect();
		}
		send(*socket, datagram, len, MSG_NOSIGNAL);
		read_as_notice(datagram, len);
		stage_settle();
		take_notices(*socket);
	}
	for (size_t i = 0; i < CONNECTIONS; i++)
		close(sockets[i]);
	stage_close();
	return 0;
}

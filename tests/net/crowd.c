#include "tests/net/crowd.h"

#include "shm/clock.h"
#include "tests/net/pump.h"

enum { CROWD_USER = 1002, FIRST_PORT = 8000, ECHO_PORT = 7001, MESSAGE_BYTES = 32768 };

struct job {
	struct crowd *crowd;
	unsigned flows;
	_Atomic unsigned *heard;
};

static uint8_t message[MESSAGE_BYTES];

static void send_on_all(void *argument)
{
	const struct job *job = argument;
	struct xport_addr to = node_addr(job->crowd->path.to, FIRST_PORT);
	struct xport *eps[job->flows];

	node_enter(job->crowd->path.from);
	become_user(CROWD_USER);
	for (unsigned i = 0; i < job->flows; i++)
		eps[i] = node_open(job->crowd->path.from, 0, NULL);
	for (;; sleep_ms(50)) {
		for (unsigned i = 0; i < job->flows; i++) {
			int error = xport_send(eps[i], &to, message, sizeof(message), 0);

			require(!error || error == -EAGAIN, "send: %s", xport_strerror(error));
		}
	}
}

static void receive_from_all(void *argument)
{
	const struct job *job = argument;
	struct xport *ep = node_open(job->crowd->path.to, FIRST_PORT, NULL);
	static bool heard[UINT16_MAX + 1];

	for (;;) {
		struct xport_addr from;

		expect(xport_recv(ep, &from, message, sizeof(message), -1), sizeof(message));
		job->crowd->received_bytes += sizeof(message);
		*job->heard += !heard[from.port];
		heard[from.port] = true;
	}
}

struct crowd *crowd_start(unsigned rate_mbit, unsigned flows)
{
	struct crowd *crowd = shared_memory(sizeof(*crowd));
	struct job job = { crowd, flows, shared_memory(sizeof(*job.heard)) };

	/* A queue of 20 ms. */
	crowd->path = bottleneck_new(rate_mbit, rate_mbit * 2500);
	shell("chmod a+x . && chmod a+rw %s", crowd->path.from->socket);
	echo_start(crowd->path.to, ECHO_PORT);
	child_start(receive_from_all, &job);
	child_start(send_on_all, &job);
	eventually(*job.heard == flows);
	return crowd;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

double crowd_round_trip_ms(const struct crowd *crowd, unsigned count)
{
	struct xport *ep = node_open(crowd->path.from, 0, NULL);
	struct xport_addr echo = node_addr(crowd->path.to, ECHO_PORT);
	double times_ms[count];

	for (unsigned i = 0; i < count; i++) {
		uint64_t began_ns = clock_now_ns();

		expect(xport_send(ep, &echo, message, KIB(1), PATIENCE_MS), 0);
		expect(xport_recv(ep, NULL, message, KIB(1), PATIENCE_MS), KIB(1));
		times_ms[i] = (double)(clock_now_ns() - began_ns) / 1e6;
		sleep_ms(2);
	}
	xport_close(ep);
	qsort(times_ms, count, sizeof(*times_ms), by_value);
	return times_ms[count / 2];
}

#include "tests/sim/cubic.h"

#include <math.h>

enum { FLIGHT_MAX = 1 << 14, INITIAL_WINDOW = 10 };

#define STEP_NS USEC(20)

static const double beta = 0.7, scale = 0.4;

struct cubic {
	struct port *port;
	double window, window_max, reno_window; /* packets; the last two are 0 in slow start */
	uint64_t cut_ns;
	uint64_t sent, settled, recovered; /* packet numbers */
	struct {
		uint64_t due_ns;
		bool lost;
	} flight[FLIGHT_MAX];
};

struct cubic *cubic_new(struct port *bottleneck)
{
	struct cubic *cubic = calloc(1, sizeof(*cubic));

	cubic->port = bottleneck;
	cubic->window = INITIAL_WINDOW;
	return cubic;
}

static void grow(struct cubic *cubic, uint64_t now_ns)
{
	if (!cubic->window_max) {
		cubic->window++;
		return;
	}
	double plateau_s = cbrt(cubic->window_max * (1 - beta) / scale);
	double target = cubic->window_max +
			scale * pow((double)(now_ns - cubic->cut_ns) / 1e9 - plateau_s, 3);

	cubic->reno_window += 3 * (1 - beta) / (1 + beta) / cubic->window;
	cubic->window += MAX(target - cubic->window, 0) / cubic->window;
	cubic->window = MAX(cubic->window, cubic->reno_window);
}

static void cut(struct cubic *cubic, uint64_t now_ns)
{
	cubic->window_max = cubic->window;
	cubic->window = cubic->reno_window = MAX(beta * cubic->window, 2);
	cubic->cut_ns = now_ns;
	cubic->recovered = cubic->sent;
}

/* Returns the bytes that were acknowledged. */
static uint64_t step(struct cubic *cubic, struct world *world)
{
	uint64_t bytes = 0;

	for (; cubic->settled < cubic->sent; cubic->settled++) {
		bool lost = cubic->flight[cubic->settled % FLIGHT_MAX].lost;

		if (cubic->flight[cubic->settled % FLIGHT_MAX].due_ns > world->now_ns)
			break;
		bytes += lost ? 0 : ETHERNET_PACKET;
		if (cubic->settled >= cubic->recovered)
			(lost ? cut : grow)(cubic, world->now_ns);
	}
	for (; (double)(cubic->sent - cubic->settled) < MIN(cubic->window, FLIGHT_MAX);
	     cubic->sent++) {
		bool lost = !port_pass_bottleneck(cubic->port, ETHERNET_PACKET);

		cubic->flight[cubic->sent % FLIGHT_MAX].lost = lost;
		cubic->flight[cubic->sent % FLIGHT_MAX].due_ns =
			cubic->port->busy_until_ns + 2 * cubic->port->wire.delay_ns;
	}
	return bytes;
}

uint64_t cubic_run(struct cubic *cubic, uint64_t span_ns)
{
	struct world *world = cubic->port->node->world;
	uint64_t bytes = 0;

	for (uint64_t ns = 0; ns < span_ns; ns += STEP_NS) {
		bytes += step(cubic, world);
		world_run(world, STEP_NS);
	}
	return bytes;
}

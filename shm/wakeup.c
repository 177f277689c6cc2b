#include "shm/wakeup.h"

#include "shm/clock.h"

#include <sys/socket.h>

enum { DRAIN_USUAL_NS = 1000 };

uint64_t wakeup_cool(void)
{
	fence_full();

	uint64_t start_ns = clock_now_ns();
	while (clock_now_ns() - start_ns < DRAIN_USUAL_NS)
		cpu_relax();
	return start_ns + WAKEUP_RECHECK_NS;
}

void doorbell_ring(int socket)
{
	/* A full socket has rung already, and a closed one has no sleeper. */
	send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

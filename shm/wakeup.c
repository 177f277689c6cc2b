#include "shm/wakeup.h"

#include "shm/clock.h"

#include <linux/membarrier.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t wakeup_spares_fence = WAKEUP_UNSEEN;

__attribute__((constructor)) static void barriers_register(void)
{
	if (!syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0))
		wakeup_spares_fence = WAKEUP_HOT;
}

bool barriers_work(void)
{
	return wakeup_spares_fence == WAKEUP_HOT;
}

void barrier_everywhere(void)
{
	fence_full();
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0))
		usleep(2000);
}

/* A store buffer drains in well under a microsecond as a rule, and at any interrupt. */
enum { DRAIN_USUAL_NS = 1000, DRAIN_MAX_NS = 2000000 };

uint64_t wakeup_cool(void)
{
	fence_full();

	uint64_t start_ns = clock_now_ns();
	while (clock_now_ns() - start_ns < DRAIN_USUAL_NS)
		cpu_relax();
	return start_ns + DRAIN_MAX_NS;
}

void doorbell_ring(int socket)
{
	/* A full socket has rung already, and a closed one has no sleeper. */
	send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

#include "shm/wakeup.h"

#include <linux/membarrier.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

uint32_t wakeup_spares_fence = WAKEUP_UNSEEN;
static atomic_bool barriers_usable;

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* Registering is instant while a process has one thread, and takes milliseconds afterwards. */
__attribute__((constructor)) static void barriers_register(void)
{
	if (membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) &&
	    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
		wakeup_spares_fence = WAKEUP_HOT;
		store_relaxed(&barriers_usable, true);
	}
}

bool barriers_work(void)
{
	return load_relaxed(&barriers_usable);
}

static void barrier(int command)
{
	struct timespec settle = { .tv_nsec = 2000000 };

	fence_full();
	if (membarrier(command))
		return;
	/* A seccomp filter came after we relied on the call. Outwait the other cores' store buffers
	 * this once, and rely on it no more. */
	store_relaxed(&barriers_usable, false);
	while (nanosleep(&settle, &settle))
		;
}

void barrier_everywhere(void)
{
	barrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}

void barrier_in_process(void)
{
	barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void doorbell_ring(int socket)
{
	/* A full socket has doorbells enough, and a closed one has no sleeper. */
	send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

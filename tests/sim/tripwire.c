#include "tests/sim/tripwire.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static struct wire {
	uint8_t *base;
	size_t size;
} wires[TRIPWIRES_MAX];

static sigjmp_buf *jump;
static uint64_t count, trip_at;
static bool trips_after;

void tripwire_cover(unsigned index, void *base, size_t size)
{
	wires[index] = (struct wire){ base, size };
	mprotect(base, size, PROT_READ);
}

void tripwire_arm(uint64_t nth, bool after)
{
	trip_at = nth ? count + nth : 0;
	trips_after = after;
}

uint64_t tripwire_count(void)
{
	return count;
}

#ifdef __x86_64__

enum { TRAP_FLAG = 0x100 };

/* Of the store that is being stepped, which may span two pages. */
static int wire_index;
static void *open_pages[2];
static unsigned open_count;

static void on_fault(int number, siginfo_t *info, void *context)
{
	uint8_t *address = info->si_addr;

	for (wire_index = 0; wire_index < TRIPWIRES_MAX; wire_index++)
		if ((uintptr_t)address - (uintptr_t)wires[wire_index].base < wires[wire_index].size)
			break;
	if (wire_index == TRIPWIRES_MAX) {
		signal(SIGSEGV, SIG_DFL);
		return;
	}
	if (!open_count && ++count == trip_at && !trips_after)
		siglongjmp(*jump, wire_index + 1);
	open_pages[open_count] = address - (uintptr_t)address % getpagesize();
	mprotect(open_pages[open_count++], 1, PROT_READ | PROT_WRITE);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	while (open_count)
		mprotect(open_pages[--open_count], 1, PROT_READ);
	if (count == trip_at)
		siglongjmp(*jump, wire_index + 1);
}

bool tripwire_init(sigjmp_buf *landing)
{
	jump = landing;
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO },
		  NULL);
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO },
		  NULL);
	return true;
}

#else

bool tripwire_init(sigjmp_buf *landing)
{
	jump = landing;
	return false;
}

#endif

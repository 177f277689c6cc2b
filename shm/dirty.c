#include "shm/dirty.h"

#include "shm/wait_policy.h"
#include "shm/word.h"

/* Less is no stream. More is a large message, which its reader may not have touched. */
enum { LEN_MIN = 1 << 10, LEN_MAX = 512 << 10 };

bool dirty_lines_pays(uint64_t len, uint32_t writer_cpu)
{
#ifdef __x86_64__
	return len >= LEN_MIN && len <= LEN_MAX && __builtin_cpu_is("amd") &&
	       writer_cpu != current_cpu();
#else
	return false;
#endif
}

void dirty_lines(uint8_t *bytes, size_t len)
{
	volatile uint8_t *line = bytes;

	for (size_t at = 0; at < len; at += CACHE_LINE)
		line[at] = line[at];
}

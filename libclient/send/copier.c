#include "libclient/send/copier.h"

#include "shm/clock.h"
#include "shm/copy.h"

#include <sys/param.h>

enum { MIB = 1 << 20, TRIAL_BYTES = MIB / 2 };
/* Only a trial of the cached way can be slow, so the other way is held for longer. */
enum { CACHED_HOLD_MAX = 32 * MIB, UNCACHED_HOLD = 64 * MIB };
/* At this speed memory is not tried: a trial evicts lines, and so misleads the next. */
enum { FAST_NS_PER_MIB = 100000 };

static void begin(struct copier *copier, enum copier_phase phase, bool uncached)
{
	copier->phase = phase;
	copier->uncached = uncached;
	copier->bytes = copier->ns = 0;
	/* Short at first, since new pages are in the writer's cache and mislead trials. */
	if (phase == COPIER_HOLDS)
		copier->hold =
			uncached ? UNCACHED_HOLD : MIN(copier->hold * 3 / 2 + MIB, CACHED_HOLD_MAX);
}

static void end_phase(struct copier *copier)
{
	uint64_t ns_per_mib = copier->ns * MIB / copier->bytes;

	if (copier->phase == COPIER_HOLDS) {
		begin(copier, COPIER_TIMES_CACHED, false);
	} else if (copier->phase == COPIER_TIMES_UNCACHED) {
		begin(copier, COPIER_HOLDS,
		      ns_per_mib + ns_per_mib / 4 < copier->cached_ns_per_mib);
	} else {
		bool is_slow = ns_per_mib > FAST_NS_PER_MIB;

		copier->cached_ns_per_mib = ns_per_mib;
		begin(copier, is_slow ? COPIER_TIMES_UNCACHED : COPIER_HOLDS, is_slow);
	}
}

static void copy_piece(struct copier *copier, void *to, const void *from, size_t len)
{
	bool is_timed = copier->phase != COPIER_HOLDS;
	uint64_t start_ns = is_timed ? clock_now_ns() : 0;

	if (copier->uncached)
		copy_uncached(to, from, len);
	else
		copy_long(to, from, len);
	if (is_timed)
		copier->ns += clock_now_ns() - start_ns;
	copier->bytes += len;
	if (copier->bytes >= (is_timed ? TRIAL_BYTES : copier->hold))
		end_phase(copier);
}

void copier_copy(struct copier *copier, void *to, const void *from, size_t len)
{
	/* So that a huge message is not all spent on one trial. */
	for (; len >= 2 * (size_t)TRIAL_BYTES; len -= TRIAL_BYTES) {
		copy_piece(copier, to, from, TRIAL_BYTES);
		to = (uint8_t *)to + TRIAL_BYTES;
		from = (const uint8_t *)from + TRIAL_BYTES;
	}
	copy_piece(copier, to, from, len);
}

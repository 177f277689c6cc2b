#include "daemon/clients/allotment.h"

#include "daemon/base/util.h"
#include "daemon/clients/quota.h"
#include "daemon/config/config.h"
#include "shm/wait_policy.h"

#include <fcntl.h>

#define TRIM_PIECE MIB(2)
#define TRIM_TIME_NS USEC(500)
/* Left to an idle pool, so that a message after a pause finds its page. */
#define KEEP_MIN KIB(16)

void allotment_start(struct allotment *allotment)
{
	*allotment->account += *allotment->granted;
}

void allotment_end(struct allotment *allotment)
{
	*allotment->account -= *allotment->granted;
}

static void set_granted(struct allotment *allotment, uint64_t size)
{
	*allotment->account += size - *allotment->granted;
	*allotment->granted = size;
	fence_compiler();
}

static uint64_t in_steps(uint64_t size, const struct config *config)
{
	return round_up_to(roundup(size, config->shm.pool_step), BLOCK_BYTES);
}

bool allotment_grow(struct allotment *allotment, uint64_t size, const struct config *config,
		    bool is_large)
{
	uint64_t quota = is_large ? quota_for_large(config->quota.memory) : config->quota.memory;
	uint64_t spare = (quota - MIN(quota, *allotment->account)) & ~(uint64_t)(BLOCK_BYTES - 1);
	uint64_t most = MIN(*allotment->granted + spare, allotment->whole.size);

	allotment->keep = MAX(allotment->keep, MIN(size, allotment->trim_from));
	if (size <= *allotment->granted)
		return true;
	if (size > most)
		return false;
	set_granted(allotment, MIN(in_steps(size, config), most));
	return true;
}

void allotment_plan_trim(struct allotment *allotment, uint64_t wanted, bool thorough,
			 const struct config *config)
{
	uint64_t granted = *allotment->granted;

	wanted = MIN(wanted, granted);
	if (!thorough && granted <= MAX(in_steps(wanted, config), allotment->floor))
		return;
	allotment->keep = thorough ? MAX(round_up_to(wanted, BLOCK_BYTES), KEEP_MIN)
				   : MAX(in_steps(wanted, config), allotment->floor);
	allotment->trim_from = granted;
}

void allotment_punch(const struct allotment *allotment, struct extent extent)
{
	fallocate(allotment->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  (off_t)(allotment->file_offset + extent.offset), (off_t)extent.size);
}

/* Returns false when its time is up. */
static bool trim_hole(struct allotment *allotment, struct extent hole, uint64_t deadline_ns)
{
	uint64_t base = allotment->whole.offset;
	uint64_t bottom = MAX(hole.offset - base, allotment->keep);
	uint64_t top = MIN(extent_end(hole) - base, allotment->trim_from);
	bool is_topmost = extent_end(hole) - base >= *allotment->granted;

	while (top > bottom) {
		uint64_t size = MIN(top - bottom, TRIM_PIECE);

		allotment_punch(allotment, (struct extent){ base + top - size, size });
		if (is_topmost && top >= *allotment->granted)
			set_granted(allotment, MAX(top - size, allotment->floor));
		allotment->trim_from = top -= size;
		if (clock_now_ns() > deadline_ns)
			return false;
	}
	return true;
}

void allotment_trim(struct allotment *allotment, const struct pool *live)
{
	uint64_t deadline_ns = clock_now_ns() + TRIM_TIME_NS;

	for (size_t i = live->hole_count; i > 0; i--)
		if (!trim_hole(allotment, live->holes[i - 1], deadline_ns))
			return;
	allotment->trim_from = 0;
}

static void publish(const struct lease *lease, const struct config *config)
{
	const struct allotment *allotment = &lease->allotment;
	uint64_t ceiling = MIN(allotment->whole.size, quota_for_large(config->quota.memory));

	store_relaxed(&lease->grant->ceiling, MAX(ceiling, allotment->floor));
	store_release(&lease->grant->granted, *allotment->granted);
}

void lease_start(struct lease *lease, const struct config *config)
{
	allotment_start(&lease->allotment);
	if (!lease->grant)
		return;
	lease->round = load_relaxed(&lease->grant->round);
	publish(lease, config);
	/* The last daemon may have died in the middle of a trim. */
	if (load_relaxed(&lease->grant->trimming)) {
		store_relaxed(&lease->grant->trims, load_relaxed(&lease->grant->trims) + 1);
		grant_leave(&lease->grant->trimming);
	}
}

static uint64_t wanted_this_round(const struct lease *lease)
{
	const struct grant *grant = lease->grant;

	if (!grant || load_acquire(&grant->wanted_round) != lease->round)
		return 0;
	return load_relaxed(&grant->wanted);
}

bool lease_serve(struct lease *lease, const struct config *config)
{
	struct allotment *allotment = &lease->allotment;
	uint64_t wanted = wanted_this_round(lease);

	if (!lease->grant)
		return true;

	bool is_large = wanted > *allotment->granted + config->shm.pool_step;
	bool served = allotment_grow(allotment, wanted, config, is_large);
	store_relaxed(&lease->grant->starved, !served);
	publish(lease, config);
	return served;
}

void lease_plan_trim(struct lease *lease, bool thorough, const struct config *config)
{
	uint64_t wanted = wanted_this_round(lease);

	/* One that is starved gives up what it is not using, or two such could block each other. */
	if (wanted > *lease->allotment.granted)
		wanted = 0;
	allotment_plan_trim(&lease->allotment, wanted, thorough, config);
	if (!lease->grant)
		return;
	publish(lease, config);
	store_relaxed(&lease->grant->round, ++lease->round);
}

void lease_trim(struct lease *lease)
{
	struct allotment *allotment = &lease->allotment;
	struct grant *grant = lease->grant;
	struct pool live;

	if (!allotment_is_trimming(allotment))
		return;
	/* A client that is allocating is not idle. The next round will see. */
	if (grant && !grant_enter(&grant->trimming, &grant->allocating)) {
		allotment->trim_from = 0;
		return;
	}

	uint64_t wanted = MIN(wanted_this_round(lease), allotment->trim_from);
	allotment->keep = MAX(allotment->keep, round_up_to(wanted, BLOCK_BYTES));
	if (!pool_init(&live, allotment->whole) && lease->mark_live(lease, &live))
		allotment_trim(allotment, &live);
	else
		allotment->trim_from = 0;
	pool_destroy(&live);
	if (!grant)
		return;
	store_relaxed(&grant->granted, *allotment->granted);
	store_relaxed(&grant->trims, load_relaxed(&grant->trims) + 1);
	grant_leave(&grant->trimming);
}

#include "daemon/memory/pool_grant.h"

#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "shm/clock.h"

#include <fcntl.h>

#define TRIM_PIECE MIB(2)
#define TRIM_TIME_NS USEC(500)
/* Left to an idle pool, so that a message after a pause finds its page. */
#define KEEP_MIN KIB(16)

void pool_grant_start(struct pool_grant *grant, const struct pool_place *place)
{
	*grant = (struct pool_grant){ .place = *place, .active = *place->granted };
	quota_charge(place->user, place->resource, (int64_t)pool_grant_size(grant));
}

void pool_grant_end(struct pool_grant *grant)
{
	if (grant->place.user)
		quota_charge(grant->place.user, grant->place.resource,
			     -(int64_t)pool_grant_size(grant));
	*grant = (struct pool_grant){ 0 };
}

static void set_active(struct pool_grant *grant, uint64_t active)
{
	uint64_t size = MAX(active, grant->reserve);

	quota_note_reserve(grant->place.user,
			   (int64_t)(size - active - (pool_grant_size(grant) - grant->active)));
	grant->active = active;
	quota_charge(grant->place.user, grant->place.resource,
		     (int64_t)(size - pool_grant_size(grant)));
	*grant->place.granted = size;
	fence_compiler();
}

static uint64_t in_steps(const struct pool_grant *grant, uint64_t size)
{
	const struct pool_place *place = &grant->place;
	uint64_t step = quota_is_tight(place->user, place->resource) ? POOL_TIGHT_BYTES
								     : place->config->shm.pool_step;

	return round_up_to(roundup(size, step), BLOCK_BYTES);
}

bool pool_grant_grow(struct pool_grant *grant, uint64_t size, bool is_large)
{
	const struct pool_place *place = &grant->place;

	grant->keep = MAX(grant->keep, MIN(size, grant->trim_from));
	if (size <= grant->active)
		return true;
	if (size > grant->active + place->config->shm.pool_step)
		quotas_refresh(user_quotas(place->user));

	uint64_t limit = quota_limit_now(place->user, place->resource);
	uint64_t spare = quota_spare(place->user, place->resource);
	spare -= is_large ? MIN(spare, limit - quota_for_large(limit)) : 0;

	uint64_t most = MIN(pool_grant_size(grant) + (spare & ~(uint64_t)(BLOCK_BYTES - 1)),
			    place->whole.size);
	if (size > most && size <= place->whole.size)
		quota_refuse(place->user, place->resource);
	if (size > most)
		return false;
	set_active(grant, MIN(in_steps(grant, size), most));
	return true;
}

void pool_grant_drop_floor(struct pool_grant *grant)
{
	grant->place.floor = 0;
}

void pool_grant_set_reserve(struct pool_grant *grant, uint64_t reserve)
{
	/* The client may have fragments anywhere in the old one. */
	uint64_t active = reserve < grant->reserve ? pool_grant_size(grant) : grant->active;

	grant->reserve = reserve;
	set_active(grant, active);
}

void pool_grant_plan_trim(struct pool_grant *grant, uint64_t wanted, bool thorough)
{
	wanted = MIN(wanted, grant->active);

	uint64_t ample = MAX(in_steps(grant, wanted), grant->place.floor);
	if (!thorough && grant->active <= ample)
		return;
	grant->keep = thorough ? MAX(round_up_to(wanted, BLOCK_BYTES), KEEP_MIN) : ample;
	grant->trim_from = grant->active;
}

static void punch(const struct pool_grant *grant, struct extent extent)
{
	fallocate(grant->place.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  (off_t)(grant->place.file_offset + extent.offset), (off_t)extent.size);
}

bool pool_grant_shed(const struct pool_grant *grant, uint64_t *from, uint64_t to)
{
	uint64_t deadline_ns = clock_now_ns() + TRIM_TIME_NS, base = grant->place.file_offset;

	while (*from < to && clock_now_ns() < deadline_ns) {
		off_t data = lseek(grant->place.fd, (off_t)(base + *from), SEEK_DATA);
		uint64_t end = data < 0 ? to : MIN((uint64_t)data - base + TRIM_PIECE, to);

		punch(grant, (struct extent){ *from, end - *from });
		*from = end;
	}
	return *from < to;
}

/* Returns false when its time is up. */
static bool trim_hole(struct pool_grant *grant, struct extent hole, uint64_t lowest,
		      uint64_t deadline_ns)
{
	uint64_t base = grant->place.whole.offset;
	uint64_t bottom = MAX(hole.offset - base, lowest);
	uint64_t top = MIN(extent_end(hole) - base, grant->trim_from);
	bool is_topmost = extent_end(hole) - base >= pool_grant_size(grant);

	while (top > bottom) {
		uint64_t size = MIN(top - bottom, TRIM_PIECE);

		punch(grant, (struct extent){ base + top - size, size });
		if (is_topmost && top >= grant->active)
			set_active(grant, MAX(top - size, grant->place.floor));
		grant->trim_from = top -= size;
		if (clock_now_ns() > deadline_ns)
			return false;
	}
	return true;
}

struct extent pool_grant_trim(struct pool_grant *grant, uint64_t wanted, uint64_t bottom,
			      const struct pool *live)
{
	uint64_t deadline_ns = clock_now_ns() + TRIM_TIME_NS, top = grant->trim_from;
	size_t holes = live ? live->hole_count : 0;

	grant->keep = MAX(grant->keep, round_up_to(MIN(wanted, top), BLOCK_BYTES));
	bottom = MAX(bottom, grant->keep);
	while (holes && trim_hole(grant, live->holes[holes - 1], bottom, deadline_ns))
		holes--;
	if (!holes)
		grant->trim_from = live && bottom > grant->keep ? bottom : 0;
	bottom = MIN(MAX(grant->trim_from, grant->keep), top);
	return (struct extent){ grant->place.whole.offset + bottom, top - bottom };
}

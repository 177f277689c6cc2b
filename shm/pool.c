#include "shm/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int pool_init(struct pool *pool, struct extent whole)
{
	*pool = (struct pool){ .capacity = 8, .hole_count = 1 };
	pool->holes = calloc(pool->capacity, sizeof(*pool->holes));
	if (!pool->holes)
		return -ENOMEM;
	pool->holes[0] = whole;
	return 0;
}

void pool_destroy(struct pool *pool)
{
	free(pool->holes);
	*pool = (struct pool){ 0 };
}

bool pool_find(const struct pool *pool, uint64_t from, uint64_t size, struct extent *found)
{
	for (size_t i = 0; i < pool->hole_count; i++) {
		*found = (struct extent){ MAX(pool->holes[i].offset, from), size };
		if (extent_end(*found) <= extent_end(pool->holes[i]))
			return true;
	}
	return false;
}

static size_t first_hole_after(const struct pool *pool, uint64_t offset)
{
	size_t low = 0, high = pool->hole_count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		if (pool->holes[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Puts @count holes in the place of the @old_count at @index. */
static void splice(struct pool *pool, size_t index, size_t old_count, const struct extent *holes,
		   size_t count)
{
	struct extent *at = pool->holes + index;

	memmove(at + count, at + old_count, (pool->hole_count - index - old_count) * sizeof(*at));
	memcpy(at, holes, count * sizeof(*at));
	pool->hole_count += count - old_count;
}

/* There is at most one hole more than there are extents taken, so giving never has to grow. */
static int make_room_for_hole(struct pool *pool)
{
	if (pool->taken_count + 2 <= pool->capacity)
		return 0;

	struct extent *holes = reallocarray(pool->holes, 2 * pool->capacity, sizeof(*holes));
	if (!holes)
		return -ENOMEM;
	pool->holes = holes;
	pool->capacity *= 2;
	return 0;
}

int pool_take(struct pool *pool, struct extent extent)
{
	size_t after = first_hole_after(pool, extent.offset), count = 0;
	struct extent rest[2];

	if (!after || !extent.size || extent_end(extent) > extent_end(pool->holes[after - 1]))
		return -EBUSY;
	if (make_room_for_hole(pool) < 0)
		return -ENOMEM;

	struct extent hole = pool->holes[after - 1];
	if (extent.offset > hole.offset)
		rest[count++] = (struct extent){ hole.offset, extent.offset - hole.offset };
	if (extent_end(extent) < extent_end(hole))
		rest[count++] = (struct extent){ extent_end(extent),
						 extent_end(hole) - extent_end(extent) };
	splice(pool, after - 1, 1, rest, count);
	pool->taken_count++;
	pool->taken_bytes += extent.size;
	return 0;
}

void pool_give(struct pool *pool, struct extent extent)
{
	size_t index = first_hole_after(pool, extent.offset), merged = 0;

	pool->taken_count--;
	pool->taken_bytes -= extent.size;
	if (index < pool->hole_count && pool->holes[index].offset == extent_end(extent)) {
		extent.size += pool->holes[index].size;
		merged++;
	}
	if (index && extent_end(pool->holes[index - 1]) == extent.offset) {
		index--;
		extent.offset = pool->holes[index].offset;
		extent.size += pool->holes[index].size;
		merged++;
	}
	splice(pool, index, merged, &extent, 1);
}

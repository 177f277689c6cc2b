#include "shm/pool.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

enum { BLOCKS = 256 };

static struct extent blocks(uint64_t first, uint64_t count)
{
	return (struct extent){ first * BLOCK_BYTES, count * BLOCK_BYTES };
}

static int lowest_fit(const bool *used, int from, int count)
{
	for (int at = from, run = 0; at < BLOCKS; at++) {
		run = used[at] ? 0 : run + 1;
		if (run == count)
			return at + 1 - count;
	}
	return -1;
}

START_TEST(a_pool_agrees_with_a_map_of_its_blocks)
{
	uint64_t seed = _i;
	struct extent taken[BLOCKS], found;
	size_t taken_count = 0;
	bool used[BLOCKS] = { 0 };
	struct pool pool;

	ck_assert_int_eq(pool_init(&pool, blocks(0, BLOCKS)), 0);
	for (int step = 0; step < 2000; step++) {
		int count = 1 + (int)random_below(&seed, 12);
		int from = random_below(&seed, 2) ? 0 : (int)random_below(&seed, BLOCKS);
		int expected = lowest_fit(used, from, count);
		struct extent wanted = blocks(from, count);

		require(pool_find(&pool, wanted.offset, wanted.size, &found) == (expected >= 0));
		if (expected >= 0 && random_below(&seed, 2)) {
			require(found.offset == blocks(expected, count).offset);
			require(pool_take(&pool, found) == 0);
			memset(used + expected, true, count);
			taken[taken_count++] = found;
		} else if (taken_count) {
			struct extent *given = &taken[random_below(&seed, taken_count)];

			require(pool_take(&pool, *given) == -EBUSY);
			pool_give(&pool, *given);
			memset(used + given->offset / BLOCK_BYTES, false,
			       given->size / BLOCK_BYTES);
			*given = taken[--taken_count];
		}
	}
	while (taken_count)
		pool_give(&pool, taken[--taken_count]);
	ck_assert_uint_eq(pool.hole_count, 1);
	ck_assert_uint_eq(pool.taken_bytes, 0);
	pool_destroy(&pool);
}
END_TEST

void add_pool_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_pool_agrees_with_a_map_of_its_blocks, 0, SEEDS);
}

#include "shm/news.h"
#include "shm/watch.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

enum { SLOTS = 2 * NEWS_ITEMS, CHANGES = 200000 };

START_TEST(a_full_ring_ends_with_a_look_at_everything)
{
	static struct news news = { .posted = UINT32_MAX - 7, .taken = UINT32_MAX - 7 };
	struct news_item item;

	for (uint32_t slot = 0; slot < SLOTS; slot++)
		news_post(&news, NEWS_IN_SLOT, slot);
	for (uint32_t slot = 0; slot < NEWS_ITEMS - 1; slot++)
		require(news_take(&news, &item) && item.topic == NEWS_IN_SLOT && item.slot == slot);
	ck_assert(news_take(&news, &item));
	ck_assert_int_eq(item.topic, NEWS_EVERYTHING);
	ck_assert(!news_take(&news, &item));
}
END_TEST

struct board {
	struct news news;
	word32 versions[SLOTS];
	sem_t bell;
};

static void *change_slots(void *argument)
{
	struct board *board = argument;
	uint32_t told = WATCH_UNTOLD;
	uint64_t seed = 1;

	for (int i = 0; i < CHANGES; i++) {
		uint32_t slot = (uint32_t)random_below(&seed, SLOTS);

		store_release(&board->versions[slot], load_relaxed(&board->versions[slot]) + 1);
		news_post(&board->news, NEWS_IN_SLOT, slot);
		if (watch_wants_telling(&board->news.watch, &told))
			sem_post(&board->bell);
		if (!random_below(&seed, 4096))
			sched_yield();
	}
	return NULL;
}

static uint32_t look(const struct board *board, uint32_t *seen, uint32_t slot)
{
	uint32_t before = seen[slot];

	seen[slot] = load_acquire(&board->versions[slot]);
	return seen[slot] - before;
}

/* A lost item or wake-up would leave it asleep until the test times out. */
START_TEST(a_sleeping_taker_sees_every_change)
{
	static struct board board;
	static uint32_t seen[SLOTS];
	uint32_t epoch = 0, changes = 0;
	struct news_item item;
	pthread_t poster;

	sem_init(&board.bell, 0, 0);
	ck_assert_int_eq(pthread_create(&poster, NULL, change_slots, &board), 0);
	while (changes < CHANGES) {
		if (!news_take(&board.news, &item)) {
			watch_renew(&board.news.watch, &epoch);
			fence_full();
			if (!news_waits(&board.news))
				sem_wait(&board.bell);
		} else if (item.topic == NEWS_EVERYTHING) {
			for (uint32_t slot = 0; slot < SLOTS; slot++)
				changes += look(&board, seen, slot);
		} else {
			changes += look(&board, seen, item.slot);
		}
	}
	pthread_join(poster, NULL);
	ck_assert_uint_eq(changes, CHANGES);
}
END_TEST

void add_news_tests(TCase *tests)
{
	tcase_add_test(tests, a_full_ring_ends_with_a_look_at_everything);
	tcase_add_test(tests, a_sleeping_taker_sees_every_change);
}

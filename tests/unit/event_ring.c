#include "shm/event_ring.h"
#include "shm/wakeup.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

enum { SLOTS = 2 * EVENT_RING_SIZE, CHANGES = 200000 };

START_TEST(a_full_ring_ends_with_a_look_at_everything)
{
	static struct event_ring ring = { .posted = UINT32_MAX - 7, .taken = UINT32_MAX - 7 };
	struct ring_event item;

	for (uint32_t slot = 0; slot < SLOTS; slot++)
		event_ring_post(&ring, RING_IN_SLOT, slot);
	for (uint32_t slot = 0; slot < EVENT_RING_SIZE - 1; slot++)
		require(event_ring_take(&ring, &item) && item.kind == RING_IN_SLOT &&
			item.slot == slot);
	ck_assert(event_ring_take(&ring, &item));
	ck_assert_int_eq(item.kind, RING_EVERYTHING);
	ck_assert(!event_ring_take(&ring, &item));
}
END_TEST

struct board {
	struct event_ring ring;
	word32 versions[SLOTS];
	sem_t doorbell;
};

static void *change_slots(void *argument)
{
	struct board *board = argument;
	uint32_t told = WAKEUP_UNSEEN;
	uint64_t seed = 1;

	for (int i = 0; i < CHANGES; i++) {
		uint32_t slot = (uint32_t)random_below(&seed, SLOTS);

		store_release(&board->versions[slot], load_relaxed(&board->versions[slot]) + 1);
		event_ring_post(&board->ring, RING_IN_SLOT, slot);
		if (wakeup_needed(&board->ring.need_wakeup, &told))
			sem_post(&board->doorbell);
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
	struct ring_event item;
	pthread_t poster;

	sem_init(&board.doorbell, 0, 0);
	ck_assert_int_eq(pthread_create(&poster, NULL, change_slots, &board), 0);
	while (changes < CHANGES) {
		if (!event_ring_take(&board.ring, &item)) {
			wakeup_request(&board.ring.need_wakeup, &epoch);
			fence_full();
			if (!event_ring_pending(&board.ring))
				sem_wait(&board.doorbell);
		} else if (item.kind == RING_EVERYTHING) {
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

void add_event_ring_tests(TCase *tests)
{
	tcase_add_test(tests, a_full_ring_ends_with_a_look_at_everything);
	tcase_add_test(tests, a_sleeping_taker_sees_every_change);
}

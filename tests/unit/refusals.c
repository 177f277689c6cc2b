/* The library's refused calls: a look costs nothing for those that still wait. */
#include "libclient/send/refusal.h"
#include "tests/unit/unit.h"

enum { COUNT = 2000 };

static struct obstacle obstacles[COUNT];
static size_t memory_free;
static unsigned retries;

static struct obstacle retry(struct refusals *refusals, const struct xport_addr *to, size_t len)
{
	retries++;
	if (obstacles[to->port].kind == OBSTACLE_MEMORY && len <= memory_free)
		return (struct obstacle){ OBSTACLE_NONE };
	return obstacles[to->port];
}

/* The port of one that can go on, or -1. */
static int look(struct refusals *refusals)
{
	struct xport_addr to;

	refusals_begin_look(refusals);
	return refusals_take_cleared(refusals, &to) ? to.port : -1;
}

START_TEST(only_the_flow_that_has_room_is_tried_again)
{
	struct refusals refusals = { retry };

	retries = 0;
	for (int i = 0; i < COUNT; i++) {
		obstacles[i] = (struct obstacle){ OBSTACLE_SLOT, i };
		refusals_add(&refusals, &(struct xport_addr){ .port = i }, 1);
		require(look(&refusals) == -1);
	}
	for (int i = COUNT; i--;) {
		obstacles[i].kind = OBSTACLE_NONE;
		refusals_note_slot(&refusals, i);
		require(look(&refusals) == i && look(&refusals) == -1);
	}
	ck_assert_uint_eq(retries, 2 * (size_t)COUNT);
	ck_assert(!refusals_exist(&refusals));
	refusals_clear(&refusals);
}
END_TEST

START_TEST(a_long_message_does_not_hide_that_a_short_one_fits)
{
	struct refusals refusals = { retry };

	memory_free = retries = 0;
	for (int i = 0; i < COUNT; i++) {
		int port = i * 7 % COUNT;

		obstacles[port] = (struct obstacle){ OBSTACLE_MEMORY };
		refusals_add(&refusals, &(struct xport_addr){ .port = port }, port + 1);
		require(look(&refusals) == -1);
	}
	for (int i = 0; i < COUNT; i++) {
		memory_free++;
		refusals_note_memory(&refusals);
		require(look(&refusals) == i && look(&refusals) == -1);
	}
	ck_assert_uint_le(retries, 4 * (size_t)COUNT);
	refusals_clear(&refusals);
}
END_TEST

START_TEST(a_program_that_has_given_up_is_reminded_only_a_few_times)
{
	struct refusals refusals = { retry };
	int reminders = 0;

	obstacles[1] = (struct obstacle){ OBSTACLE_NONE };
	refusals_add(&refusals, &(struct xport_addr){ .port = 1 }, 1);
	for (; refusals_remind(&refusals); refusals_begin_look(&refusals))
		require(++reminders < 20);
	ck_assert_int_gt(reminders, 1);
	refusals_clear(&refusals);
}
END_TEST

void add_refusal_tests(TCase *tests)
{
	tcase_add_test(tests, only_the_flow_that_has_room_is_tried_again);
	tcase_add_test(tests, a_long_message_does_not_hide_that_a_short_one_fits);
	tcase_add_test(tests, a_program_that_has_given_up_is_reminded_only_a_few_times);
}

#include "shm/copy.h"
#include "tests/unit/unit.h"

enum { LEN_MAX = 2400, MARGIN = 64, UNTOUCHED = 0xee };

START_TEST(a_copy_of_any_length_and_alignment_touches_only_its_bytes)
{
	_Alignas(64) uint8_t from[LEN_MAX + MARGIN], to[LEN_MAX + 3 * MARGIN], wanted[sizeof(to)];
	size_t to_offset = MARGIN + _i, from_offset = (size_t)_i * 7 % MARGIN;

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (uint8_t)(i % 233);
	for (size_t len = 0; len <= LEN_MAX; len++) {
		memset(to, UNTOUCHED, sizeof(to));
		memset(wanted, UNTOUCHED, sizeof(wanted));
		memcpy(wanted + to_offset, from + from_offset, len);
		copy_message(to + to_offset, from + from_offset, len);
		require(!memcmp(to, wanted, sizeof(to)));
		if (len <= MARGIN)
			continue;
		memset(to, UNTOUCHED, sizeof(to));
		copy_uncached(to + to_offset, from + from_offset, len);
		require(!memcmp(to, wanted, sizeof(to)));
	}
}
END_TEST

START_TEST(a_copy_is_whole_at_each_distance_within_a_page)
{
	enum { PAGE = 4096, LONG_MAX_LEN = 3 * PAGE };
	static _Alignas(PAGE) uint8_t from[LONG_MAX_LEN], to[LONG_MAX_LEN + 2 * MARGIN];

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (uint8_t)(i % 233);
	for (size_t len = PAGE / 2 - 1; len <= sizeof(from); len += len % 2 ? 1 : PAGE / 4 - 1) {
		memset(to, UNTOUCHED, sizeof(to));
		copy_message(to + _i, from, len);
		require(!memcmp(to + _i, from, len) && to[_i + len] == UNTOUCHED);
	}
}
END_TEST

void add_copy_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_copy_of_any_length_and_alignment_touches_only_its_bytes, 0,
			    MARGIN);
	tcase_add_loop_test(tests, a_copy_is_whole_at_each_distance_within_a_page, 0, MARGIN);
}

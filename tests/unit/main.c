#include "tests/unit/unit.h"

#include <stdlib.h>

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (*seed >> 24) % bound;
}

int main(void)
{
	Suite *suite = suite_create("shm");
	TCase *tests = tcase_create("shm");

	tcase_set_timeout(tests, 120);
	add_pool_tests(tests);
	add_event_ring_tests(tests);
	add_copy_tests(tests);
	add_queue_tests(tests);
	add_wait_policy_tests(tests);
	add_refusal_tests(tests);
	add_log_tests(tests);
	suite_add_tcase(suite, tests);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

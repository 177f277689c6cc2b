/* Runs Check tests that need no daemon. A seeded test gets its seed as _i. */
#pragma once

#include <check.h>
#include <stdint.h>

enum { SEEDS = 100 };

void add_pool_tests(TCase *tests);
void add_event_ring_tests(TCase *tests);
void add_copy_tests(TCase *tests);
void add_queue_tests(TCase *tests);
void add_wait_policy_tests(TCase *tests);
void add_refusal_tests(TCase *tests);
void add_log_tests(TCase *tests);

/* Below @bound. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

/* Unlike ck_assert(), this costs nothing when it holds. */
#define require(condition) ((condition) ? (void)0 : ck_abort_msg("%s", #condition))

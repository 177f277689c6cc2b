/* Runs Check tests that start real processes.
 *
 * Each test gets a scratch folder as its working directory, and the built programs first on its
 * PATH. However it ends, all that it started is killed, detached or not, and the folder removed.
 * A failure shows the end of every *.log in the folder. A sanitizer's report is a failure.
 *
 *	int main(int argc, char **argv)
 *	{
 *		harness_add(some_test);
 *		return harness_run(argc, argv);
 *	}
 */
#pragma once

#include "daemon/base/util.h"
#include "tests/e2e/harness/node.h"
#include "tests/e2e/harness/process.h"
#include "tests/e2e/harness/stream.h"

#include <check.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* The bound on any wait that should end. */
enum { PATIENCE_MS = 60000 };

void harness_add(const TTest *test);
/* Runs @test with _i from 0 to @count - 1. */
void harness_add_loop(const TTest *test, int count);
/* Runs the test that the first argument names, or all of them. */
int harness_run(int argc, char **argv);
/* For main(): these exit as skipped if what the tests need is missing. */
void harness_need(bool is_there, const char *what);
void harness_need_root(void);
/* Gives the running test @seconds from now, instead of three minutes from its start. */
void harness_allow(unsigned seconds);

/* Fails the test at once, from any of its processes or threads. */
#define fail_now(...) harness_fail(__FILE__, __LINE__, __VA_ARGS__)
/* Unlike ck_assert(), these two cost nothing when they hold. */
#define require(condition, ...) ((condition) ? (void)0 : fail_now(__VA_ARGS__))
#define expect(call, wanted) harness_expect(__FILE__, __LINE__, #call, (call), (wanted))

/* Polls @condition until it holds. */
#define eventually(condition)                                                                      \
	for (uint64_t since_ = now_ms(); !(condition); sleep_ms(2))                                \
	require(now_ms() - since_ < PATIENCE_MS, "never came true: %s", #condition)

/* For a measurement that one stall of the machine can spoil. */
#define within_three_tries(condition)                                                              \
	for (int tries_ = 1; !(condition); tries_++)                                               \
	require(tries_ < 3, "false three times: %s", #condition)

/* Unlike SIG_IGN, this handler lets a signal interrupt a call. */
static inline void ignore_signal(int signal)
{
}

uint64_t now_ms(void);
void sleep_ms(unsigned ms);
/* Formats into memory that lasts as long as the process. */
char *text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* The number in an environment variable, or @fallback. */
uint64_t number_from_env(const char *name, uint64_t fallback);

_Noreturn void harness_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void harness_expect(const char *file, int line, const char *call, int64_t got, int64_t wanted);

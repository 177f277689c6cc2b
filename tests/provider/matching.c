/* The matching queues against the rule that they stand for: the oldest that fits. */
#include "provider/match/posted.h"
#include "provider/match/unexpected.h"
#include "tests/e2e/harness/harness.h"

enum { STEPS = 4000, SEEDS = 10, SOURCES = 3 };

static const char sources[SOURCES];

static struct pattern any_message(uint64_t *seed)
{
	return (struct pattern){ seeded_below(seed, 64), 0, &sources[seeded_below(seed, SOURCES)] };
}

/* Most ignore nothing, so that the queues grow long. There are more masks than get an index. */
static struct pattern any_receive(uint64_t *seed)
{
	struct pattern pattern = any_message(seed);

	if (!seeded_below(seed, 4))
		pattern.ignore = seeded_below(seed, 8);
	if (!seeded_below(seed, 4))
		pattern.source = NULL;
	return pattern;
}

static bool fits(const struct pattern *receive, const struct pattern *message)
{
	return (receive->tag | receive->ignore) == (message->tag | receive->ignore) &&
	       (!receive->source || receive->source == message->source);
}

/* The queue fills and drains in waves. */
static bool adds(uint64_t *seed, size_t step)
{
	return seeded_below(seed, 10) < (step / 500 % 2 ? 1 : 7);
}

START_TEST(a_message_takes_the_oldest_receive_that_fits)
{
	static struct posted receives[STEPS];
	static bool is_queued[STEPS];
	struct posted_queue queue = { 0 };
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1) + _i;

	for (size_t step = 0; step < STEPS; step++) {
		struct pattern message = any_message(&seed);
		void *context = seeded_below(&seed, 8) ? NULL : &receives[seeded_below(&seed, 50)];
		size_t oldest = 0;

		if (adds(&seed, step)) {
			receives[step].pattern = any_receive(&seed);
			receives[step].context = &receives[seeded_below(&seed, 50)];
			posted_add(&queue, &receives[step]);
			is_queued[step] = true;
			continue;
		}
		while (oldest < step && !(is_queued[oldest] &&
					  (context ? receives[oldest].context == context
						   : fits(&receives[oldest].pattern, &message))))
			oldest++;

		struct posted *found = context ? posted_with_context(&queue, context)
					       : posted_find(&queue, &message);
		expect(found ? found - receives : (int64_t)step, oldest);
		if (found)
			posted_remove(&queue, found);
		is_queued[oldest] = false;
	}
	for (size_t i = 0; i < STEPS; i++)
		if (is_queued[i])
			posted_remove(&queue, &receives[i]);
	require(!queue.count && !queue.masks && !queue.by_pattern.buckets, "not empty");
}
END_TEST

START_TEST(a_receive_takes_the_oldest_message_that_fits)
{
	static struct unexpected messages[STEPS];
	static bool is_queued[STEPS];
	struct unexpected_queue queue = { 0 };
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1) + _i;

	for (size_t step = 0; step < STEPS; step++) {
		struct pattern receive = any_receive(&seed);
		size_t oldest = 0;

		if (adds(&seed, step)) {
			messages[step].pattern = any_message(&seed);
			unexpected_add(&queue, &messages[step]);
			is_queued[step] = true;
			continue;
		}
		while (oldest < step &&
		       !(is_queued[oldest] && fits(&receive, &messages[oldest].pattern)))
			oldest++;

		struct unexpected *found = unexpected_find(&queue, &receive);
		expect(found ? found - messages : (int64_t)step, oldest);
		if (found)
			unexpected_remove(&queue, found);
		is_queued[oldest] = false;
	}
	while (queue.messages)
		unexpected_remove(&queue, queue.messages);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_message_takes_the_oldest_receive_that_fits, SEEDS);
	harness_add_loop(a_receive_takes_the_oldest_message_that_fits, SEEDS);
	return harness_run(argc, argv);
}

/* There may be far more feeds and subscribers than one turn could visit. */
#include "daemon/feeds/inspect.h"
#include "tests/e2e/harness/harness.h"

#include <sys/mman.h>

static void ignore(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
		   const char *help, uint64_t value)
{
}

START_TEST(the_gauges_are_read_without_visiting_a_feed)
{
	struct feed_table table = { .by_name = mmap(NULL, sizeof(struct feed), PROT_NONE,
						    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };

	feed_table_visit_counters(&table, &(struct counter_visitor){ ignore });
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(the_gauges_are_read_without_visiting_a_feed);
	return harness_run(argc, argv);
}

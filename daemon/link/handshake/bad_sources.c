#include "daemon/link/handshake/bad_sources.h"

#include "daemon/base/util.h"

#define HALF_LIFE_NS SEC(10)

static uint64_t weight(const struct bad_source_view *entry, uint64_t now_ns)
{
	return entry->packets >> MIN((now_ns - entry->last_ns) / HALF_LIFE_NS, 63);
}

static struct bad_source_view *entry_for(struct bad_sources *table, const struct ip *ip,
					 uint64_t now_ns)
{
	struct bad_source_view *lightest = table->entries;

	for (size_t i = 0; i < table->count; i++) {
		struct bad_source_view *entry = &table->entries[i];

		if (ip_equal(&entry->ip, ip))
			return entry;
		if (weight(entry, now_ns) < weight(lightest, now_ns) ||
		    (weight(entry, now_ns) == weight(lightest, now_ns) &&
		     entry->last_ns < lightest->last_ns))
			lightest = entry;
	}
	if (table->count < BAD_SOURCES_MAX)
		lightest = &table->entries[table->count++];
	*lightest = (struct bad_source_view){ .ip = *ip };
	return lightest;
}

uint64_t bad_sources_note(struct bad_sources *table, const struct ip *ip, const char *cause,
			  uint64_t now_ns)
{
	struct bad_source_view *entry = entry_for(table, ip, now_ns);

	entry->cause = cause;
	entry->last_ns = now_ns;
	return ++entry->packets;
}

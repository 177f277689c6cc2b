#include "daemon/link/handshake/bad_sources.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"

#define HALF_LIFE_NS SEC(10)
#define LOG_PAUSE_NS SEC(10)

enum { SUSPECT_WEIGHT = 64 };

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

void bad_sources_note(struct bad_sources *table, const struct ip *ip, const char *cause,
		      uint64_t now_ns)
{
	if (ip_is_none(ip))
		return;
	struct bad_source_view *entry = entry_for(table, ip, now_ns);

	entry->cause = cause;
	entry->last_ns = now_ns;
	if (entry->packets++ || (table->logged_ns && now_ns < table->logged_ns + LOG_PAUSE_NS))
		return;
	log_warning("refusing packets from %s: %s", ip_format(ip).text, cause);
	table->logged_ns = now_ns;
}

bool bad_sources_suspect(const struct bad_sources *table, const struct ip *ip, uint64_t now_ns)
{
	for (size_t i = 0; i < table->count; i++)
		if (ip_equal(&table->entries[i].ip, ip))
			return weight(&table->entries[i], now_ns) >= SUSPECT_WEIGHT;
	return false;
}

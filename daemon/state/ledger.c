#include "daemon/state/ledger.h"

#include "daemon/base/random.h"
#include "daemon/base/util.h"
#include "daemon/state/feed_records.h"
#include "proto/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum { TABLE_RECORDS = 1 << 20 };

struct ledger_head {
	uint64_t layout;
	uint64_t node_id, last_id;
	uint32_t counts[TABLE_COUNT];
};

struct ledger {
	struct store *store;
	struct mapping mapping;
	struct ledger_head *head;
	int fd;
	struct table {
		uint8_t *records;
		uint32_t *spare;
		uint32_t spare_count, spare_capacity;
	} tables[TABLE_COUNT];
};

static const size_t record_sizes[TABLE_COUNT] = {
	[TABLE_ENDPOINTS] = sizeof(struct endpoint_record),
	[TABLE_OUTBOUNDS] = sizeof(struct outbound_record),
	[TABLE_INBOUNDS] = sizeof(struct inbound_record),
	[TABLE_BOXES] = sizeof(struct box_record),
	[TABLE_LOGS] = sizeof(struct log_record),
	[TABLE_SUBSCRIBERS] = sizeof(struct subscriber_record),
	[TABLE_REMOTES] = sizeof(struct remote_record),
	[TABLE_REPLICAS] = sizeof(struct replica_record),
	[TABLE_WATCHERS] = sizeof(struct watcher_record),
};

static const uint64_t layout =
	(uint64_t)LEDGER_VERSION << 48 | (uint64_t)CONTROL_VERSION << 32 | sizeof(struct segment);

static uint64_t table_offset(enum ledger_table table)
{
	uint64_t offset = PAGE_BYTES_MAX;

	for (enum ledger_table before = 0; before < table; before++)
		offset += record_sizes[before] * TABLE_RECORDS;
	return offset;
}

static word32 *record_at(const struct ledger *ledger, enum ledger_table table, uint32_t index)
{
	return (word32 *)(ledger->tables[table].records + index * record_sizes[table]);
}

static enum ledger_table table_of(const struct ledger *ledger, const void *record)
{
	enum ledger_table table = TABLE_COUNT - 1;

	while (table && (const uint8_t *)record < ledger->tables[table].records)
		table--;
	return table;
}

/* Keeps room for every index, so that removing a record cannot fail. */
static bool make_room_for_spares(struct table *table, uint32_t count)
{
	if (count <= table->spare_capacity)
		return true;

	uint32_t *spare = reallocarray(table->spare, count, 2 * sizeof(*spare));
	if (!spare)
		return false;
	table->spare = spare;
	table->spare_capacity = 2 * count;
	return true;
}

static int find_tables(struct ledger *ledger)
{
	for (enum ledger_table table = 0; table < TABLE_COUNT; table++) {
		struct table *found = &ledger->tables[table];
		uint32_t count = ledger_count(ledger, table);

		found->records = (uint8_t *)ledger->head + table_offset(table);
		if (!make_room_for_spares(found, count))
			return -ENOMEM;
		while (count--)
			if (!ledger_get(ledger, table, count))
				found->spare[found->spare_count++] = count;
	}
	return 0;
}

static int ledger_map(struct ledger *ledger, bool is_new)
{
	uint64_t size = table_offset(TABLE_COUNT);
	struct stat status;

	if (fstat(ledger->fd, &status) || (uint64_t)status.st_size != size)
		return -EPROTO;
	if (mapping_open(&ledger->mapping, ledger->fd, size, size) < 0)
		return -ENOMEM;
	ledger->head = ledger->mapping.base;
	if (is_new)
		*ledger->head = (struct ledger_head){ .layout = layout, .node_id = random_id() };
	return ledger->head->layout == layout ? find_tables(ledger) : -EPROTO;
}

int ledger_open(struct ledger **opened, struct store *store, int fd)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger) {
		close_if_valid(&fd);
		return -ENOMEM;
	}
	ledger->store = store;
	ledger->fd = fd >= 0 ? fd : shared_file_create("xport-ledger", table_offset(TABLE_COUNT));

	int r = ledger->fd < 0 ? ledger->fd : ledger_map(ledger, fd < 0);
	if (!r && fd < 0)
		r = store_put(store, LEDGER_NAME, ledger->fd);
	if (r < 0)
		ledger_close(ledger);
	else
		*opened = ledger;
	return r;
}

void ledger_close(struct ledger *ledger)
{
	if (!ledger)
		return;
	for (enum ledger_table table = 0; table < TABLE_COUNT; table++)
		free(ledger->tables[table].spare);
	mapping_close(&ledger->mapping);
	close_if_valid(&ledger->fd);
	free(ledger);
}

uint64_t ledger_node_id(const struct ledger *ledger)
{
	return ledger->head->node_id;
}

uint64_t ledger_next_id(struct ledger *ledger)
{
	uint64_t id = ++ledger->head->last_id;

	fence_compiler();
	return id;
}

static bool grow(struct ledger *ledger, enum ledger_table table)
{
	uint32_t count = ledger_count(ledger, table);
	size_t size = record_sizes[table];

	if (count == TABLE_RECORDS || !make_room_for_spares(&ledger->tables[table], count + 1) ||
	    fallocate(ledger->fd, 0, (off_t)(table_offset(table) + count * size), (off_t)size))
		return false;
	ledger->head->counts[table]++;
	ledger_remove(ledger, record_at(ledger, table, count));
	return true;
}

void *ledger_add(struct ledger *ledger, enum ledger_table table)
{
	if (!ledger->tables[table].spare_count && !grow(ledger, table))
		return NULL;

	uint32_t index = ledger->tables[table].spare[--ledger->tables[table].spare_count];
	return memset(record_at(ledger, table, index), 0, record_sizes[table]);
}

void ledger_remove(struct ledger *ledger, void *record)
{
	struct table *table = &ledger->tables[table_of(ledger, record)];

	store_release((word32 *)record, RECORD_FREE);
	fence_compiler();
	table->spare[table->spare_count++] = ledger_index(ledger, record);
}

uint32_t ledger_index(const struct ledger *ledger, const void *record)
{
	enum ledger_table table = table_of(ledger, record);

	return (uint32_t)(((const uint8_t *)record - ledger->tables[table].records) /
			  record_sizes[table]);
}

uint32_t ledger_count(const struct ledger *ledger, enum ledger_table table)
{
	return ledger->head->counts[table];
}

void *ledger_get(const struct ledger *ledger, enum ledger_table table, uint32_t index)
{
	word32 *state =
		index < ledger_count(ledger, table) ? record_at(ledger, table, index) : NULL;

	return state && load_relaxed(state) != RECORD_FREE ? state : NULL;
}

struct stored_name ledger_fd_name(const struct ledger *ledger, const void *record,
				  const char *prefix)
{
	struct stored_name name;

	snprintf(name.text, sizeof(name.text), "%s%u", prefix, ledger_index(ledger, record));
	return name;
}

int ledger_put_fd(struct ledger *ledger, const void *record, const char *prefix, int fd)
{
	return store_put(ledger->store, ledger_fd_name(ledger, record, prefix).text, fd);
}

void ledger_drop_fd(struct ledger *ledger, const void *record, const char *prefix)
{
	store_drop(ledger->store, ledger_fd_name(ledger, record, prefix).text);
}

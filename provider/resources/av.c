#include "provider/resources/av.h"

#include "provider/base/name.h"
#include "provider/base/unsupported.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

struct av_entry {
	struct xport_addr addr;
	struct identity identity;
	fi_addr_t index;
	UT_hash_handle hh;
};

const struct xport_addr *av_get(const struct av *av, fi_addr_t index)
{
	return index < av->count && av->entries[index] ? &av->entries[index]->addr : NULL;
}

fi_addr_t av_find(const struct av *av, struct xport *xport, const struct xport_addr *from)
{
	struct identity identity = identity_of(from);
	struct av_entry *entry = NULL;

	if (from->incarnation)
		HASH_FIND_BYHASHVALUE(hh, av->by_identity, &identity, sizeof(identity),
				      identity_hash(identity), entry);
	if (entry)
		return entry->index;
	for (size_t i = 0; av->plain_count && i < av->count; i++)
		if (av->entries[i] && xport_addr_match(xport, &av->entries[i]->addr, from) > 0)
			return i;
	return FI_ADDR_NOTAVAIL;
}

static int find_free_index(struct av *av)
{
	while (av->first_free < av->count && av->entries[av->first_free])
		av->first_free++;
	if (av->first_free < av->capacity)
		return 0;

	size_t capacity = 2 * av->capacity + 16;
	struct av_entry **entries = reallocarray(av->entries, capacity, sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	av->entries = entries;
	av->capacity = capacity;
	return 0;
}

static int add(struct av *av, const uint8_t *name, fi_addr_t *index)
{
	struct xport_addr addr;

	if (xport_addr_unpack(&addr, name) < 0)
		return -FI_EINVAL;

	struct av_entry *entry = find_free_index(av) < 0 ? NULL : malloc(sizeof(*entry));
	if (!entry)
		return -FI_ENOMEM;
	*entry = (struct av_entry){ addr, identity_of(&addr), av->first_free };
	HASH_ADD_BYHASHVALUE(hh, av->by_identity, identity, sizeof(entry->identity),
			     identity_hash(entry->identity), entry);
	if (!entry->hh.tbl) {
		free(entry);
		return -FI_ENOMEM;
	}
	av->entries[entry->index] = entry;
	av->count = MAX(av->count, entry->index + 1);
	av->plain_count += !addr.incarnation;
	av->changes++;
	*index = entry->index;
	return 0;
}

static void drop(struct av *av, struct av_entry *entry)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds the entry. */
	HASH_DEL(av->by_identity, entry);
	av->entries[entry->index] = NULL;
	av->first_free = MIN(av->first_free, entry->index);
	av->plain_count -= !entry->addr.incarnation;
	av->changes++;
	av->removals++;
	free(entry);
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *indexes,
		     uint64_t flags, void *context)
{
	struct av *av = CONTAINER(fid, struct av, fid);
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if ((count && !names) || ((flags & FI_SYNC_ERR) && !context))
		return -FI_EINVAL;
	progress_lock(av->progress);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		int r = add(av, (const uint8_t *)names + i * XPORT_ADDR_BYTES, &index);

		inserted += !r;
		if (indexes)
			indexes[i] = index;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = -r;
	}
	progress_unlock(av->progress);
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	uint8_t name[XPORT_ADDR_BYTES];
	int r = name_resolve(node, service, name);

	return r < 0 ? r : av_insert(fid, name, 1, index, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indexes, size_t count, uint64_t flags)
{
	struct av *av = CONTAINER(fid, struct av, fid);
	int r = 0;

	if (flags)
		return -FI_EBADFLAGS;
	progress_lock(av->progress);
	for (size_t i = 0; i < count; i++) {
		if (av_get(av, indexes[i]))
			drop(av, av->entries[indexes[i]]);
		else
			r = -FI_EINVAL;
	}
	progress_unlock(av->progress);
	return r;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *out, size_t *len)
{
	struct av *av = CONTAINER(fid, struct av, fid);
	uint8_t name[XPORT_ADDR_BYTES];

	progress_lock(av->progress);
	const struct xport_addr *addr = av_get(av, index);
	if (addr)
		xport_addr_pack(addr, name);
	progress_unlock(av->progress);
	if (!addr)
		return -FI_EINVAL;
	if (*len)
		memcpy(out, name, MIN(*len, sizeof(name)));
	*len = sizeof(name);
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *name, char *out, size_t *len)
{
	char text[XPORT_ADDR_TEXT_MAX] = "?";
	struct xport_addr addr;

	if (!xport_addr_unpack(&addr, name))
		xport_addr_format(&addr, text, sizeof(text));
	*len = (size_t)snprintf(out, *len, "xport://%s", text) + 1;
	return out;
}

static int av_close(struct fid *fid)
{
	struct av *av = CONTAINER(fid, struct av, fid.fid);

	if (av->bindings)
		return -FI_EBUSY;
	HASH_CLEAR(hh, av->by_identity);
	for (size_t i = 0; i < av->count; i++)
		free(av->entries[i]);
	progress_count_user(av->progress, -1);
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), av_close, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED };

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = UNSUPPORTED,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
};

int av_open(struct progress *progress, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || (attr->flags & ~FI_SYMMETRIC))
		return -FI_ENOSYS;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;

	struct av *av = malloc(sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	*av = (struct av){ { { FI_CLASS_AV, context, &fid_ops }, &av_ops }, progress };
	progress_count_user(progress, 1);
	*fid = &av->fid;
	return 0;
}

#include "provider/match/index.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

struct key {
	uint64_t words[3];
};

struct bucket {
	struct key key;
	struct index_link *links;
	UT_hash_handle hh;
};

static struct key key_of(struct pattern pattern)
{
	return (struct key){ { pattern.tag, pattern.ignore, (uintptr_t)pattern.source } };
}

static struct bucket *find(const struct index *index, struct key key)
{
	struct bucket *bucket;

	HASH_FIND(hh, index->buckets, &key, sizeof(key), bucket);
	return bucket;
}

bool index_add(struct index *index, struct pattern key, struct index_link *link)
{
	struct bucket *bucket = find(index, key_of(key));

	if (!bucket) {
		bucket = malloc(sizeof(*bucket));
		if (!bucket)
			return false;
		*bucket = (struct bucket){ key_of(key) };
		HASH_ADD(hh, index->buckets, key, sizeof(bucket->key), bucket);
		if (!bucket->hh.tbl) {
			free(bucket);
			return false;
		}
	}
	DL_APPEND(bucket->links, link);
	link->bucket = bucket;
	return true;
}

void index_remove(struct index *index, struct index_link *link)
{
	struct bucket *bucket = link->bucket;

	if (!bucket)
		return;
	DL_DELETE(bucket->links, link);
	link->bucket = NULL;
	if (!bucket->links) {
		HASH_DEL(index->buckets, bucket);
		free(bucket);
	}
}

struct index_link *index_first(const struct index *index, struct pattern key)
{
	const struct bucket *bucket = find(index, key_of(key));

	return bucket ? bucket->links : NULL;
}

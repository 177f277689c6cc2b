#include "daemon/link/handshake/handshaker.h"

#include <errno.h>

/* Never changes, so that nodes of any two versions can tell each other so. */
static const char prologue[] = "xport";

static void free_keys(struct handshake_key *keys, size_t count)
{
	if (keys)
		explicit_bzero(keys, count * sizeof(*keys));
	free(keys);
}

static bool has_keys(const struct handshaker *handshaker, const struct cluster_key *keys,
		     size_t count)
{
	for (size_t i = 0; i < count && count == handshaker->key_count; i++)
		if (strcmp(keys[i].fingerprint, handshaker->keys[i].key.fingerprint) != 0)
			return false;
	return count == handshaker->key_count;
}

int handshaker_set_keys(struct handshaker *handshaker, const struct cluster_key *keys, size_t count)
{
	if (!handshaker->encrypt || has_keys(handshaker, keys, count))
		return 0;

	struct handshake_key *copies = calloc(count + 1, sizeof(*copies));
	int error = copies ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !error; i++) {
		copies[i].key = keys[i];
		error = noise_start(&copies[i].start, &keys[i].secret,
				    (struct slice){ prologue, sizeof(prologue) - 1 });
	}
	if (error) {
		free_keys(copies, count);
		return error;
	}
	free_keys(handshaker->keys, handshaker->key_count);
	handshaker->keys = copies;
	handshaker->key_count = count;
	return 1;
}

void handshaker_free(struct handshaker *handshaker)
{
	free_keys(handshaker->keys, handshaker->key_count);
}

int handshaker_key_index(const struct handshaker *handshaker, const struct session *session)
{
	for (size_t i = 0; i < handshaker->key_count; i++)
		if (!strcmp(handshaker->keys[i].key.fingerprint, session->fingerprint))
			return (int)i;
	return -1;
}

void handshaker_refuse(struct handshaker *handshaker, const struct ip *from, uint64_t *counter,
		       const char *cause, uint64_t now_ns)
{
	++*counter;
	bad_sources_note(&handshaker->bad_sources, from, cause, now_ns);
}

#include "daemon/link/handshake/session.h"

#include <stdio.h>

struct session *session_new(struct sessions *sessions, uint32_t id, const char *fingerprint)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	while (session_find(sessions, id))
		id++;
	session->id = id;
	snprintf(session->fingerprint, sizeof(session->fingerprint), "%s", fingerprint);
	LIST_INSERT_HEAD(&sessions->buckets[id % SESSION_BUCKETS], session, entry);
	return session;
}

bool session_start(struct session *session, uint32_t peer_id, const struct noise_keys *keys)
{
	session->peer_id = peer_id;
	if (!keys)
		return true;
	session->seal = aead_new(&keys->send);
	session->open = aead_new(&keys->receive);
	return session->seal && session->open;
}

void session_free(struct session *session)
{
	if (!session)
		return;
	LIST_REMOVE(session, entry);
	aead_free(session->seal);
	aead_free(session->open);
	free(session);
}

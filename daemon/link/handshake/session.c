#include "daemon/link/handshake/session.h"

struct session *session_new(struct mesh *mesh)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	session->id = (uint32_t)mesh_draw(mesh, sizeof(uint64_t));
	while (session_find(mesh, session->id))
		session->id++;
	LIST_INSERT_HEAD(&mesh->sessions[session->id % BUCKETS], session, entry);
	return session;
}

bool session_set_keys(struct session *session, const struct noise_keys *keys)
{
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

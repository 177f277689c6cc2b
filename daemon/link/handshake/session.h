/* The keys that one handshake gave, and the ids that packets under them carry.
 *
 * A packet's nonce is its lane and the low half of its number. A session is replaced long before
 * any lane could have sent 2^31 packets under it, so no nonce repeats. */
#pragma once

#include "daemon/link/state.h"
#include "proto/packet.h"

struct session {
	LIST_ENTRY(session) entry;
	uint32_t id, peer_id;
	struct aead *seal, *open; /* NULL in clear text */
	/* It has one of these three owners. */
	struct link *caller;   /* whose hello waits for a welcome; there are no keys yet */
	struct answer *answer; /* until a packet has come under it */
	struct link *link;
	uint64_t born_ns;
	uint64_t wear; /* bytes sent, counting each packet as at least WEAR_MIN */
	char fingerprint[KEY_FINGERPRINT_LEN + 1];
};

enum { WEAR_MIN = 512 };

/* A session is replaced at a quarter of this, and ends here if that fails. TLS 1.3 allows AES-GCM
 * 2^38.5 bytes. */
#define WEAR_MAX GIB(128)

/* Has an id that no other has, and no keys yet. NULL: no memory. */
struct session *session_new(struct mesh *mesh);
/* False: no memory. */
bool session_set_keys(struct session *session, const struct noise_keys *keys);
/* Takes NULL. */
void session_free(struct session *session);

static inline struct session *session_find(const struct mesh *mesh, uint32_t id)
{
	struct session *session;

	LIST_FOREACH(session, &mesh->sessions[id % BUCKETS], entry)
		if (session->id == id)
			break;
	return session;
}

/* @key is NULL in clear text. */
static inline void session_name_key(struct session *session, const struct mesh_key *key)
{
	if (key)
		memcpy(session->fingerprint, key->key.fingerprint, sizeof(session->fingerprint));
}

static inline size_t session_tag_len(const struct session *session)
{
	return session->seal ? AEAD_TAG_LEN : 0;
}

static inline uint64_t nonce_of(const struct header *header)
{
	return (uint64_t)header->lane << 32 | header->number;
}

/* Writes a whole packet and returns its length. @body is apart from it, or already in place. */
static inline size_t session_seal(struct session *session, const struct header *header,
				  struct slice body, uint8_t *packet)
{
	size_t header_len = header_write(packet, header);
	struct slice clear = { packet, header_len };
	uint8_t *out = packet + header_len;

	session->wear += MAX(body.len, WEAR_MIN);
	if (session->seal)
		aead_seal(session->seal, nonce_of(header), clear, body, out);
	else if (out != body.bytes)
		memcpy(out, body.bytes, body.len);
	return header_len + body.len + session_tag_len(session);
}

/* Decrypts @body in place, and takes the tag off it. False: it is damaged or forged. */
static inline bool session_open(struct session *session, const struct header *header,
				const uint8_t *packet, struct cursor *body)
{
	struct slice clear = { packet, body->at - packet },
		     sealed = { body->at, cursor_left(body) };

	if (sealed.len < session_tag_len(session))
		return false;
	body->end -= session_tag_len(session);
	return !session->open ||
	       aead_open(session->open, nonce_of(header), clear, sealed, body->at);
}

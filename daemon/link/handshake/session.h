/* The keys that one handshake gave, and the ids that packets under them carry.
 *
 * A packet's nonce is its lane and the low half of its number. A session is replaced long before
 * any lane could have sent 2^31 packets under it, so no nonce repeats. */
#pragma once

#include "daemon/base/util.h"
#include "daemon/crypto/key.h"
#include "daemon/crypto/noise.h"
#include "proto/packet.h"

#include <sys/queue.h>

enum session_state {
	SESSION_CALLING,   /* its hello waits for a welcome, so there are no keys yet */
	SESSION_HALF_OPEN, /* no packet has come under it yet */
	SESSION_ESTABLISHED,
};

struct session {
	LIST_ENTRY(session) entry;
	uint32_t id, peer_id;
	struct aead *seal, *open; /* NULL in clear text */
	enum session_state state;
	void *owner; /* whoever takes the packets that name it */
	uint64_t born_ns;
	uint64_t wear; /* bytes sent, counting each packet as at least WEAR_MIN */
	char fingerprint[KEY_FINGERPRINT_LEN + 1];
};

enum { WEAR_MIN = 512, SESSION_BUCKETS = 1024 };

/* All sessions, by id. All zero is an empty table. */
struct sessions {
	LIST_HEAD(, session) buckets[SESSION_BUCKETS];
};

/* A session is replaced at a quarter of this, and ends here if that fails. TLS 1.3 allows AES-GCM
 * 2^38.5 bytes. */
#define WEAR_MAX GIB(128)

/* Takes the first free id from @id on, and has no keys yet. NULL: no memory. */
struct session *session_new(struct sessions *sessions, uint32_t id, const char *fingerprint);
/* @keys is NULL in clear text. False: no memory. */
bool session_start(struct session *session, uint32_t peer_id, const struct noise_keys *keys);
/* Takes NULL. */
void session_free(struct session *session);

static inline struct session *session_find(const struct sessions *sessions, uint32_t id)
{
	struct session *session;

	LIST_FOREACH(session, &sessions->buckets[id % SESSION_BUCKETS], entry)
		if (session->id == id)
			break;
	return session;
}

static inline void session_set_owner(struct session *session, enum session_state state, void *owner)
{
	session->state = state;
	session->owner = owner;
}

static inline void session_establish(struct session *session, void *owner, uint64_t now_ns)
{
	session_set_owner(session, SESSION_ESTABLISHED, owner);
	session->born_ns = now_ns;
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

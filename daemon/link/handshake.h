/* Hellos and welcomes.
 *
 * A hello can be replayed, so answering one changes no link: it only leaves an *answer*, in a
 * bounded table, which takes effect when a packet arrives under its keys. */
#pragma once

#include "daemon/link/link.h"

/* Keeps trying until it is answered or cancelled. */
void handshake_start(struct link *link);
void handshake_cancel(struct link *link);
/* The peer is known to be up, so the next try need not wait. */
void handshake_hurry(struct link *link);
void handshake_run_timer(struct link *link);

void handshake_on_packet(struct mesh *mesh, const struct arrival *arrival,
			 const struct header *header, struct slice body);
/* An authentic packet came under @session, which belongs to an answer. Returns false if the answer
 * is out of date, and then frees the session. */
bool handshake_confirm(struct mesh *mesh, struct session *session);

/* Frees answers that were made before @before_ns. */
void handshake_drop_answers(struct mesh *mesh, uint64_t before_ns);
void handshake_expire_answers(struct mesh *mesh);
uint64_t handshake_answers_deadline(const struct mesh *mesh);

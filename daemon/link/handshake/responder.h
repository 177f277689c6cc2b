/* The responder's half of a handshake.
 *
 * A hello can be replayed, so answering one changes no link: it only leaves an *answer*, in a
 * bounded table, which takes effect when a packet arrives under its keys. */
#pragma once

#include "daemon/link/handshake/session.h"

void answers_on_hello(struct mesh *mesh, const struct arrival *arrival, struct slice body);
/* An authentic packet came under @session, which belongs to an answer. Returns false if the answer
 * is out of date, and then frees the session. */
bool answers_confirm(struct mesh *mesh, struct session *session);

/* Frees answers that were made before @before_ns. */
void answers_drop(struct mesh *mesh, uint64_t before_ns);
void answers_expire(struct mesh *mesh);
uint64_t answers_deadline(const struct mesh *mesh);

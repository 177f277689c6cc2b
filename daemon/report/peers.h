/* Writes peers and bad sources, a slice at a time. */
#pragma once

#include "daemon/link/inspect.h"
#include "daemon/report/writer.h"

struct peer_writer {
	struct mesh_visitor visitor;
	struct report_writer *out;
	struct ip only; /* none for all */
};

void peer_writer_begin(struct peer_writer *writer, struct report_writer *out, struct ip only);
/* Returns whether there is more. */
bool peer_writer_step(struct peer_writer *writer);

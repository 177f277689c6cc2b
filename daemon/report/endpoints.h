/* Writes the endpoints and flows that one user may see, a slice at a time. */
#pragma once

#include "daemon/flows/inspect.h"
#include "daemon/report/writer.h"

struct endpoint_writer {
	struct flow_walk walk;
	struct report_writer *out;
	uid_t asker;
	uint32_t count; /* with those that the asker may not see */
};

void endpoint_writer_begin(struct endpoint_writer *writer, struct report_writer *out, uid_t asker);
/* Returns whether there is more. */
bool endpoint_writer_step(struct endpoint_writer *writer);

#include "ctl/output/capacities.h"

#include "ctl/output/units.h"

#include <inttypes.h>
#include <stdio.h>

struct capacity capacity_of(const Report__Node *node, size_t index)
{
	const struct capacity capacities[CAPACITY_COUNT] = {
		{ "memory for sending", "node_send_bytes", "node_send_limit_bytes", true,
		  node->send_bytes },
		{ "memory for receiving", "node_receive_bytes", "node_receive_limit_bytes", true,
		  node->receive_bytes },
		{ "state of endpoints", "node_state_bytes", "node_state_limit_bytes", true,
		  node->state_bytes },
		{ "state of incoming flows", "node_in_state_bytes", "node_in_state_limit_bytes",
		  true, node->in_state_bytes },
		{ "descriptors", "node_descriptors", "node_descriptors_limit", false,
		  node->descriptors },
		{ "memory mappings", "node_mappings", "node_mappings_limit", false,
		  node->mappings },
	};

	return capacities[index];
}

struct usage_text format_usage(const Report__Usage *usage, bool is_bytes)
{
	struct usage_text out = { "" };

	if (usage && is_bytes)
		snprintf(out.text, sizeof(out.text), "%s of %s", format_bytes(usage->used).text,
			 format_bytes(usage->limit).text);
	else if (usage)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 " of %" PRIu64, usage->used,
			 usage->limit);
	return out;
}

#include "ctl/output/endpoints.h"

#include "ctl/output/capacities.h"
#include "ctl/output/owner.h"
#include "ctl/output/table.h"
#include "ctl/output/units.h"

#include <stdlib.h>

static void add_usage(struct table *table, const Report__Usage *usage, bool is_bytes)
{
	table_add_text(table, format_usage(usage, is_bytes).text);
	if (usage && usage->used >= usage->limit - usage->limit / 4)
		table_tint(table, TINT_WARNING);
}

void print_users(const Report__Report *report)
{
	struct table *table =
		table_new("USER ENDPOINTS FLOWS-OUT FLOWS-IN SEND-MEMORY RECEIVE-MEMORY");

	for (size_t i = 0; i < report->n_users; i++) {
		const Report__User *user = report->users[i];

		table_add_text(table, user_name(user->uid));
		add_usage(table, user->endpoints, false);
		add_usage(table, user->out_flows, false);
		add_usage(table, user->in_flows, false);
		add_usage(table, user->send_bytes, true);
		add_usage(table, user->receive_bytes, true);
	}
	table_finish(table, "\n");
}

/* Names each user once, with its number of flows if that is more than one. Moves *@next past the
 * senders to @port. */
static void add_senders(struct table *table, const Report__Report *report, uint32_t port,
			size_t *next)
{
	Report__Sender *const *senders = report->senders;
	const char *separator = "";
	char *text = NULL;
	size_t len;
	FILE *stream = allocated(open_memstream(&text, &len));

	while (*next < report->n_senders && senders[*next]->port <= port) {
		const Report__Sender *first = senders[*next];
		size_t count = 0;

		for (; *next < report->n_senders && senders[*next]->port == first->port &&
		       senders[*next]->uid == first->uid;
		     ++*next)
			count++;
		if (first->port < port)
			continue;
		fprintf(stream, "%s%s", separator, user_name(first->uid));
		if (count > 1)
			fprintf(stream, " (%zu)", count);
		separator = ", ";
	}
	fclose(stream);
	table_add_text(table, allocated(text));
	free(text);
}

void print_endpoints(const Report__Report *report)
{
	struct table *table =
		table_new("PORT PROCESS PID USER FLOWS BOXES UNSENT UNREAD MEMORY SENDERS");
	size_t next_sender = 0;

	for (size_t i = 0; i < report->n_endpoints; i++) {
		const Report__Endpoint *endpoint = report->endpoints[i];
		struct owner owner = owner_of(endpoint, report->node);

		table_add(table, "%u", endpoint->port);
		table_add_text(table, endpoint->exited ? "(closed)" : owner.process);
		table_add(table, endpoint->pid ? "%u" : "-", endpoint->pid);
		table_add_text(table, owner.user);
		table_add(table, "%u out, %u in", endpoint->out_flows, endpoint->in_flows);
		table_add(table, "%u out, %u in", endpoint->out_boxes, endpoint->in_boxes);
		table_add_text(table, format_bytes(endpoint->out_backlog_bytes).text);
		table_add_text(table, format_bytes(endpoint->in_backlog_bytes).text);
		table_add_text(table, format_bytes(endpoint->memory_bytes).text);
		if (endpoint->in_flows)
			add_senders(table, report, endpoint->port, &next_sender);
		else
			table_add_text(table, "");
	}
	table_finish(table, "\n");
}

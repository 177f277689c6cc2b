#include "daemon/flows/loss.h"

#include "daemon/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { LINES_PER_PERIOD = 10 };
#define PERIOD_NS SEC(5)

static void end_period(evutil_socket_t unused, short what, void *argument)
{
	struct loss_log *log = argument;

	if (log->unlogged_flows)
		log_warning("lost %" PRIu64 " bytes of %" PRIu64 " more flows", log->unlogged_bytes,
			    log->unlogged_flows);
	log->unlogged_flows = log->unlogged_bytes = log->lines = 0;
}

void loss_log_init(struct loss_log *log, struct event_base *events, struct flow_counters *counters)
{
	*log = (struct loss_log){ .counters = counters };
	evtimer_assign(&log->period, events, end_period, log);
}

void loss_log_destroy(struct loss_log *log)
{
	evtimer_del(&log->period);
	end_period(-1, 0, log);
}

static const char *cause_of(int error)
{
	switch (error) {
	case 0:
	case ECONNRESET:
		return "the receiver left without reading them";
	case ECONNREFUSED:
		return "nobody bound the port within the connect timeout";
	case EHOSTUNREACH:
		return "the node did not answer";
	case EMSGSIZE:
		return "a message was too large for the receiver";
	default:
		return strerror(error);
	}
}

void loss_log_add(struct loss_log *log, const struct loss *loss)
{
	if (!loss->bytes)
		return;
	log->counters->flows_lost++;
	log->counters->flow_lost_bytes += loss->bytes;
	if (log->lines == LINES_PER_PERIOD) {
		log->unlogged_flows++;
		log->unlogged_bytes += loss->bytes;
		return;
	}
	if (!log->lines++)
		timer_start(&log->period, PERIOD_NS);
	log_warning("lost %" PRIu64 " bytes that user %u sent from %s port %u to %s port %u: %s",
		    loss->bytes, loss->from_uid, ip_format_node(&loss->from).text, loss->from_port,
		    ip_format_node(&loss->to).text, loss->to_port, cause_of(loss->error));
}

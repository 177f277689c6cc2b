/* Works out when something next needs a turn. Each of its timers is one alarm_due() in every turn,
 * so no timer is ever set or cancelled. */
#pragma once

#include "daemon/base/util.h"

#include <stdbool.h>

struct alarm {
	uint64_t now_ns;
	uint64_t wake_ns; /* starts as NEVER */
	bool rang;	  /* another turn is needed at once */
};

/* If @due_ns has come, the caller must act so that it does not come again. */
static inline bool alarm_due(struct alarm *alarm, uint64_t due_ns)
{
	if (due_ns <= alarm->now_ns)
		return alarm->rang = true;
	alarm->wake_ns = MIN(alarm->wake_ns, due_ns);
	return false;
}

/* Brings @due_ns forward by less than @slack_ns, so that one wake-up serves many timers. */
static inline uint64_t alarm_align(uint64_t due_ns, uint64_t slack_ns)
{
	return due_ns - due_ns % (slack_ns + 1);
}

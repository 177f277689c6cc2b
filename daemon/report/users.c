#include "daemon/base/util.h"
#include "daemon/memory/quota.h"
#include "daemon/report/writer.h"

static Report__Usage *usage_of(Report__Usage *all, const struct user *user, enum resource resource)
{
	Report__Usage *usage = &all[resource];

	report__usage__init(usage);
	usage->used = quota_used(user, resource);
	usage->limit = quota_limit_now(user, resource);
	return usage;
}

static void add_user(struct report_writer *out, const struct user *user)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__User entry = REPORT__USER__INIT;
	Report__Usage usages[RESOURCE_COUNT];

	entry.uid = user_uid(user);
	entry.endpoints = usage_of(usages, user, RESOURCE_ENDPOINTS);
	entry.out_flows = usage_of(usages, user, RESOURCE_OUT_FLOWS);
	entry.in_flows = usage_of(usages, user, RESOURCE_IN_FLOWS);
	entry.send_bytes = usage_of(usages, user, RESOURCE_SEND_BYTES);
	entry.receive_bytes = usage_of(usages, user, RESOURCE_RECEIVE_BYTES);
	part.n_users = 1;
	part.users = (Report__User *[]){ &entry };
	/* One that holds only connections may be just the asker. */
	if (entry.endpoints->used || entry.send_bytes->used)
		report_add(out, &part);
}

void report_add_users(struct report_writer *out, uid_t asker)
{
	for (const struct user *user = NULL; (user = quotas_next_user(out->sources->quotas, user));)
		if (report_may_show(asker, user_uid(user)))
			add_user(out, user);
}

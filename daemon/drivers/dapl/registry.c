/* The module's entry: makes a rail of each adapter in the DAT registry that may be used. */
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/config/device_list.h"
#include "daemon/drivers/dapl/adapter.h"
#include "daemon/drivers/dapl/status.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <syslog.h>

struct entry {
	DAT_PROVIDER_INFO info;
	struct ip used_ip; /* none unless it became a rail */
};

struct survey {
	struct driver_host *host;
	const struct dapl_config *config;
	struct entry *entries;
	size_t count, used, absent;
};

static int list_entries(struct survey *survey)
{
	DAT_COUNT count = 0;

	/* Asked for none, it fails and says how many there are. */
	dat_registry_list_providers(0, &count, NULL);
	if (count <= 0)
		return 0;
	AUTO_FREE DAT_PROVIDER_INFO **pointers = calloc(count, sizeof(*pointers));
	survey->entries = calloc(count, sizeof(*survey->entries));
	if (!pointers || !survey->entries)
		return -ENOMEM;
	for (DAT_COUNT i = 0; i < count; i++)
		pointers[i] = &survey->entries[i].info;
	if (!dat_registry_list_providers(count, &count, pointers))
		survey->count = count;
	return 0;
}

static void warn_of_unknown_names(const struct survey *survey, const struct device_list *list,
				  const char *setting)
{
	for (const struct device_match *match = list->items; match < list->items + list->count;
	     match++) {
		bool known = !match->name[0];

		for (size_t i = 0; !known && i < survey->count; i++)
			known = device_matches(match, survey->entries[i].info.ia_name, NULL, NULL);
		if (!known)
			survey->host->log(LOG_WARNING, "%s: the DAT registry has no adapter %s",
					  setting, match->name);
	}
}

static bool has_subnet(const struct device_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (!list->items[i].name[0])
			return true;
	return false;
}

/* @ip is NULL until the adapter has been opened. */
static const char *filter(const struct dapl_config *config, const char *name, const struct ip *ip)
{
	const struct device_list *include = &config->if_include;

	if (device_is_listed(&config->if_exclude, name, NULL, ip))
		return "it is in dapl.if_exclude";
	if (include->count && !device_is_listed(include, name, NULL, ip) &&
	    (ip || !has_subnet(include)))
		return "it is not in dapl.if_include";
	return NULL;
}

static bool is_named(const struct survey *survey, const char *name)
{
	return device_is_listed(&survey->config->if_include, name, NULL, NULL);
}

static bool is_taken(const struct survey *survey, const struct ip *ip)
{
	for (size_t i = 0; i < survey->count; i++)
		if (ip_equal(&survey->entries[i].used_ip, ip))
			return true;
	return false;
}

/* Why an adapter that could be opened is not wanted, or NULL. */
static const char *why_unused(const struct survey *survey, const char *name, struct rail_info *info)
{
	struct driver_host *host = survey->host;

	if (ip_is_none(&info->ip))
		return "it has no IPv4 address; use an entry of the cma or scm provider";
	const char *why = filter(survey->config, name, &info->ip);
	if (!why)
		why = host->forbids(host, name, host->describe(host, info), &info->ip);
	if (why)
		return why;
	/* A registry lists one port under each provider. */
	if (is_taken(survey, &info->ip) && !is_named(survey, name))
		return "an earlier adapter has the same address";
	if (survey->used == survey->config->max_modules)
		return "dapl.max_modules adapters are in use";
	return NULL;
}

/* Distributions list every device that there might be, so most entries lead nowhere. Those are
 * reported together, unless the operator asked for them. */
static void report_absent(struct survey *survey, const char *name, DAT_RETURN status)
{
	char reason[160];

	if (!is_named(survey, name)) {
		survey->absent++;
		return;
	}
	snprintf(reason, sizeof(reason), "it cannot be opened: %s", status_text(status));
	survey->host->skip_device(survey->host, name, reason);
}

static void try_entry(struct survey *survey, struct entry *entry)
{
	struct driver_host *host = survey->host;
	const char *name = entry->info.ia_name;
	struct adapter *adapter;

	/* What is ruled out by name is never opened, and if_include leaves out too many to list. */
	const char *why = filter(survey->config, name, NULL);
	if (why) {
		if (survey->config->if_exclude.count)
			host->skip_device(host, name, why);
		return;
	}
	DAT_RETURN status = adapter_open(&adapter, host, name);
	if (status) {
		report_absent(survey, name, status);
		return;
	}
	why = why_unused(survey, name, &adapter->rail.info);
	if (!why)
		why = adapter_start(adapter);
	if (why) {
		host->skip_device(host, name, why);
		adapter_close(adapter);
		return;
	}
	entry->used_ip = adapter->rail.info.ip;
	survey->used++;
	host->add_rail(host, &adapter->rail);
}

static void report_leftovers(const struct survey *survey)
{
	char reason[160];

	if (survey->used || (survey->count && !survey->absent))
		return;
	snprintf(
		reason, sizeof(reason),
		"%zu of the %zu entries of the DAT registry (dat.conf) name no device of this host",
		survey->absent, survey->count);
	survey->host->skip_device(survey->host, "",
				  survey->count ? reason : "the DAT registry (dat.conf) is empty");
}

static void prepare_library(void)
{
	/* It would print each entry that fails, and each lost peer, on standard output. */
	setenv("DAPL_DBG_TYPE", "0", 0);
	/* Providers call the registry without linking to it, and this module is private. */
	dlopen("libdat2.so.2", RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
	/* A provider is unloaded with its last adapter. If this went with it, each entry that leads
	 * nowhere would leak the open devices. */
	dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NODELETE);
}

static int open_adapters(struct driver_host *host)
{
	struct survey survey = { .host = host, .config = &host->config->dapl };

	prepare_library();
	if (list_entries(&survey)) {
		free(survey.entries);
		host->log(LOG_ERR, "cannot read the DAT registry: out of memory");
		return -ENOMEM;
	}
	warn_of_unknown_names(&survey, &survey.config->if_include, "dapl.if_include");
	warn_of_unknown_names(&survey, &survey.config->if_exclude, "dapl.if_exclude");
	if (survey.config->buffer_alignment % DAT_OPTIMAL_ALIGNMENT)
		host->log(LOG_WARNING, "dapl.buffer_alignment: DAT advises a multiple of %d",
			  DAT_OPTIMAL_ALIGNMENT);
	for (size_t i = 0; i < survey.count; i++)
		try_entry(&survey, &survey.entries[i]);
	report_leftovers(&survey);
	free(survey.entries);
	return 0;
}

const struct driver xport_driver = { XPORT_VERSION, open_adapters };

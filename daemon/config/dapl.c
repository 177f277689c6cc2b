/* The [dapl] rows of the settings table. */
#include "daemon/config/setting.h"

static const struct setting rows[] = {
	{ "dapl.if_include", &type_devices, FIELD(dapl.if_include), .fallback = "" },
	{ "dapl.if_exclude", &type_devices, FIELD(dapl.if_exclude), .fallback = "" },
};

static struct conflict check(const struct config *config)
{
	if (config->dapl.if_include.count && config->dapl.if_exclude.count)
		return (struct conflict){ "dapl.if_include", "dapl.if_exclude", "cannot go with" };
	return (struct conflict){ 0 };
}

const struct setting_table dapl_settings = { rows, COUNT_OF(rows), check };

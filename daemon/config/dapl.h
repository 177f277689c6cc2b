/* The [dapl] section. */
#pragma once

#include "daemon/config/lists.h"

struct dapl_config {
	struct device_list if_include, if_exclude;
};

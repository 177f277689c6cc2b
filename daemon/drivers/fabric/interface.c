#include "daemon/drivers/fabric/interface.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES "/sys/class/infiniband"

/* Each RoCE address belongs to one interface, which may be a VLAN or a bond. */
static bool interface_of_gid(char interface[IF_NAMESIZE], const char *device)
{
	const char *index = getenv("FI_VERBS_GID_IDX");
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICES "/%s/ports/1/gid_attrs/ndevs/%s", device,
		 index ? index : "0");

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool found = fscanf(file, "%15s", interface) == 1;
	fclose(file);
	return found;
}

static bool interface_of_card(char interface[IF_NAMESIZE], const char *device)
{
	char pattern[PATH_MAX];
	glob_t matches;

	snprintf(pattern, sizeof(pattern), DEVICES "/%s/device/net/*", device);

	bool found = !glob(pattern, 0, NULL, &matches);
	if (found)
		snprintf(interface, IF_NAMESIZE, "%s", basename(matches.gl_pathv[0]));
	globfree(&matches);
	return found;
}

bool interface_of_device(char interface[IF_NAMESIZE], const char *device)
{
	return interface_of_gid(interface, device) || interface_of_card(interface, device);
}

uint32_t interface_port_speed_mbps(const char *device)
{
	char path[PATH_MAX], rate[64];

	snprintf(path, sizeof(path), DEVICES "/%s/ports/1/rate", device);

	FILE *file = fopen(path, "re");
	if (!file)
		return 0;

	/* Such as "2.5 Gb/sec (1X SDR)". */
	double gbps = fgets(rate, sizeof(rate), file) ? strtod(rate, NULL) : 0;
	fclose(file);
	return gbps > 0 && gbps < UINT32_MAX / 1000 ? (uint32_t)(gbps * 1000) : 0;
}

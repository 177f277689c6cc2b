#include "daemon/service/boost.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

/* The weight of nice 0, and the kernel's ratio between two nice levels. */
#define USUAL_WEIGHT 100.0
#define WEIGHT_PER_LEVEL 1.25

/* The kernel takes one unprivileged change in 100 ms, and instances may start together. */
enum { AUTOGROUP_TRIES = 10, AUTOGROUP_PAUSE_US = 100000 };

void boost_autogroup(const struct config *config)
{
	if (getsid(0) != getpid())
		return;

	AUTO_CLOSE int group = open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
	int r = -1;

	for (int i = 0; group >= 0 && i < AUTOGROUP_TRIES; i++, usleep(AUTOGROUP_PAUSE_US))
		if ((r = dprintf(group, "%d", -(int)config->daemon.boost)) >= 0 || errno != EAGAIN)
			break;
	if (r < 0)
		log_debug("daemon.boost: cannot set the autogroup's nice value: %m");
}

/* With cgroup v1 a weight would switch the controller on for every other service too, and those
 * would lose the right to real-time scheduling. */
static bool v1_controller_is_off(void)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];
	bool is_off = false;

	while (groups && fgets(line, sizeof(line), groups))
		is_off |= strstr(line, ":cpu:/\n") || strstr(line, ":cpu,cpuacct:/\n") ||
			  strstr(line, ":cpuacct,cpu:/\n");
	if (groups)
		fclose(groups);
	return is_off && access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0;
}

void boost_unit(const char *unit, const struct config *config)
{
	double weight = USUAL_WEIGHT;
	char property[32];
	const char *argv[] = { "systemctl", "set-property", "--runtime", unit, property, NULL };
	pid_t child;
	int status;

	if (v1_controller_is_off())
		return;
	for (uint64_t level = 0; level < config->daemon.boost; level++)
		weight *= WEIGHT_PER_LEVEL;
	snprintf(property, sizeof(property), "CPUWeight=%.0f", weight);
	if (posix_spawnp(&child, argv[0], NULL, NULL, (char **)argv, environ) ||
	    waitpid(child, &status, 0) < 0 || status)
		log_warning("daemon.boost: cannot set %s for %s", property, unit);
}

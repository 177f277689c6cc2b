#include "daemon/memory/limits.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>

static uint64_t read_limit(int inotify, const char *mount, const char *group, const char *name)
{
	char path[PATH_MAX], text[32], *end;

	if (snprintf(path, sizeof(path), "%s%s/%s", mount, group, name) >= (int)sizeof(path))
		return UINT64_MAX;
	inotify_add_watch(inotify, path, IN_MODIFY);

	FILE *file = fopen(path, "re");
	if (!file)
		return errno == EMFILE || errno == ENFILE ? 0 : UINT64_MAX;

	bool has_text = fgets(text, sizeof(text), file);
	fclose(file);

	uint64_t limit = has_text ? strtoull(text, &end, 10) : 0;
	return has_text && end != text ? limit : UINT64_MAX; /* "max" */
}

/* In a container the upper part of @group may be missing, and its own group is the mount. */
static uint64_t lowest_limit(int inotify, const char *mount, const char *group, const char *name)
{
	uint64_t limit = UINT64_MAX;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", group);
	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = '\0';

		uint64_t own = read_limit(inotify, mount, path, name);
		limit = MIN(limit, own);
	}
	return limit;
}

/* For a line of /proc/self/cgroup, which is ID:CONTROLLERS:GROUP. */
static uint64_t limit_in_hierarchy(int inotify, char *line)
{
	strsep(&line, ":");

	const char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n");
	if (group && !strcmp(controllers, "memory"))
		return lowest_limit(inotify, "/sys/fs/cgroup/memory", group,
				    "memory.limit_in_bytes");
	if (!group || *controllers)
		return UINT64_MAX;

	/* Above memory.high the kernel would put the loop to sleep. */
	uint64_t high = lowest_limit(inotify, "/sys/fs/cgroup", group, "memory.high");
	uint64_t max = lowest_limit(inotify, "/sys/fs/cgroup", group, "memory.max");
	return MIN(high, max);
}

uint64_t limit_of_control_group(int inotify)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	uint64_t limit = UINT64_MAX;
	char line[PATH_MAX];

	if (!groups)
		return errno == EMFILE || errno == ENFILE ? 0 : limit;
	while (fgets(line, sizeof(line), groups)) {
		uint64_t own = limit_in_hierarchy(inotify, line);

		limit = MIN(limit, own);
	}
	fclose(groups);
	return limit;
}

uint64_t limit_of_node_memory(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

uint64_t limit_of_mappings(void)
{
	return read_limit(-1, "/proc/sys", "/vm", "max_map_count");
}

uint64_t limit_of_descriptors(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

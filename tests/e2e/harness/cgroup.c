#include "tests/e2e/harness/cgroup.h"

#include "tests/e2e/harness/harness.h"

#include <inttypes.h>
#include <sys/stat.h>

static bool is_first_version(void)
{
	return !access("/sys/fs/cgroup/memory/memory.limit_in_bytes", F_OK);
}

static const char *own_group(void)
{
	return shell(
		"sed -n 's,^%s,/sys/fs/cgroup%s,p' /proc/self/cgroup | tr -d '\\n'",
		is_first_version() ? "[0-9]*:memory:" : "0::", is_first_version() ? "/memory" : "");
}

bool cgroup_can_limit_memory(void)
{
	const char *group = own_group();

	return !access(group, W_OK) &&
	       (is_first_version() ||
		!shell_status("grep -qsw memory '%s/cgroup.subtree_control'", group));
}

void node_change_memory_limit(const struct node *node, uint64_t bytes)
{
	shell("echo %" PRIu64 " >%s.cgroup/memory.%s", bytes, node->name,
	      is_first_version() ? "limit_in_bytes" : "max");
}

/* The harness removes the group that a *.cgroup link names. */
void node_limit_memory(struct node *node, uint64_t bytes)
{
	const char *group = text("%s/xport-test-%d-%s", own_group(), getpid(), node->name);

	expect(symlink(group, text("%s.cgroup", node->name)), 0);
	expect(mkdir(group, 0755), 0);
	node_change_memory_limit(node, bytes);
	/* Meson has malloc() fill every block, which gives untouched buffers pages. */
	node->wrapper =
		text("env -u MALLOC_PERTURB_ sh -c 'echo $$ >%s/cgroup.procs && exec \"$@\"' sh %s",
		     group, node->wrapper ?: "");
}

uint64_t cgroup_oom_kills(const struct node *node)
{
	return strtoull(shell("sed -n 's/^oom_kill //p' %s.cgroup/memory.%s", node->name,
			      is_first_version() ? "oom_control" : "events"),
			NULL, 10);
}

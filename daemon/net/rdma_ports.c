#include "daemon/net/rdma_ports.h"
#include "daemon/base/util.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#define DEVICES "/sys/class/infiniband/"

static bool is_active(const char *state_file)
{
	AUTO_CLOSE int fd = open(state_file, O_RDONLY | O_CLOEXEC);
	char state[32] = "";

	return fd >= 0 && read(fd, state, sizeof(state) - 1) > 0 && strstr(state, "ACTIVE");
}

void rdma_ports_load(struct rdma_ports *ports)
{
	glob_t found = { 0 };

	ports->inactive_count = ports->active_count = 0;
	glob(DEVICES "*/ports/*/state", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && ports->active_count < RDMA_PORTS_MAX; i++) {
		if (is_active(found.gl_pathv[i]))
			snprintf(ports->active[ports->active_count++], RDMA_PORT_NAME_MAX, "%s",
				 found.gl_pathv[i] + strlen(DEVICES));
		else
			ports->inactive_count++;
	}
	globfree(&found);
}

bool rdma_ports_gained(const struct rdma_ports *now, const struct rdma_ports *before)
{
	size_t kept = 0;

	for (size_t i = 0; i < now->active_count; i++)
		for (size_t j = 0; j < before->active_count; j++)
			kept += !strcmp(now->active[i], before->active[j]);
	return kept < now->active_count;
}

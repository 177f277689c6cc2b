/* What the system allows this process. */
#pragma once

#include <stdint.h>

/* The lowest memory limit of its control group and those above it; UINT64_MAX if there is none, and
 * 0 if there is no descriptor to look with. It may block. @inotify is set to hear of changes. */
uint64_t limit_of_control_group(int inotify);
uint64_t limit_of_node_memory(void);
uint64_t limit_of_descriptors(void);
/* vm.max_map_count; as for the control group where it cannot be read. */
uint64_t limit_of_mappings(void);

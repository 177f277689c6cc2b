/* Memory limits on daemons, in control groups beneath the test's own. They need root. */
#pragma once

#include "tests/e2e/harness/node.h"

/* False where the memory controller is not available beneath this process's group. */
bool cgroup_can_limit_memory(void);
/* The node's daemons and keeper start in a group with this limit from now on. */
void node_limit_memory(struct node *node, uint64_t bytes);
/* Changes the limit at once. */
void node_change_memory_limit(const struct node *node, uint64_t bytes);
uint64_t cgroup_oom_kills(const struct node *node);

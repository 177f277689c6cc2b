/* What links say of themselves to operators. */
#pragma once

#include "daemon/link/inspect.h"
#include "daemon/link/link.h"

void link_table_visit(const struct link_table *table, struct mesh_visitor *visitor);

/* What links say of themselves to operators. */
#pragma once

#include "daemon/link/inspect.h"
#include "daemon/link/link.h"

/* Visits the next slice. Returns whether there is more. */
bool link_table_visit(const struct link_table *table, struct mesh_visitor *visitor);

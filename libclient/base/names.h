/* Users, groups and ports, as programs write them: by number, or by a name in the system's
 * databases. Looking one up may wait for a directory service. */
#pragma once

#include "proto/credentials.h"

#include <stddef.h>

enum name_kind { NAME_USER, NAME_GROUP, NAME_PORT };

/* Reads the @len bytes at @text. -EINVAL: neither a number in range nor a name. -ESRCH: unknown. */
int name_resolve(enum name_kind kind, const char *text, size_t len, uint32_t *number);
/* Reads a list such as "alice, 1234, @traders". -E2BIG: it is too long. */
int access_list_parse(struct access_list *list, const char *text);

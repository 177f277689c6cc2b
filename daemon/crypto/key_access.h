/* Who can get at a key file. Root, the file's owner, this process's user and the service's user
 * "xport" may; the mode, the group and the ACL must keep everyone else out. */
#pragma once

#include <stdbool.h>

struct key_exposure {
	char who[96]; /* such as "any user" or "the group staff" */
};

/* Whether anyone else can read or change the open file @fd. If so, fills @exposure. */
bool key_file_is_exposed(int fd, struct key_exposure *exposure);

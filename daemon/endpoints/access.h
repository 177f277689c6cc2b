/* Who an endpoint is, and who may send to it. */
#pragma once

#include "daemon/state/records.h"
#include "proto/control.h"
#include "proto/credentials.h"

#include <sys/socket.h>

/* Those of the process that connected @socket, whose @peer is known. */
int credentials_read(struct credentials *credentials, int socket, const struct ucred *peer);
/* -EINVAL: the request lists too many. */
int access_list_read(struct access_list *list, const Control__Attach *request);
/* Whether @holder lets @sender in, and is of the user that the sender named, if @to_user is set. */
bool access_admits(const struct endpoint_record *holder, const struct credentials *sender,
		   uint32_t to_user);

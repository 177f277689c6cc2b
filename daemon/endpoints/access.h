/* Who an endpoint is, and who may send to it. */
#pragma once

#include "proto/control.h"
#include "proto/credentials.h"

#include <sys/socket.h>

/* Those of the process that connected @socket, whose @peer is known. */
int credentials_read(struct credentials *credentials, int socket, const struct ucred *peer);
/* -EINVAL: the request lists too many. */
int access_list_read(struct access_list *list, const Control__Attach *request);
bool access_list_admits(const struct access_list *list, const struct credentials *sender);

/* UNIX sockets with a name in the file system. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

/* Fills @address with @path and @suffix, or gives -ENAMETOOLONG. */
int unix_address(struct sockaddr_un *address, const char *path, const char *suffix);
/* Each returns a SOCK_SEQPACKET socket. unix_listen() replaces any file, with one of @mode. */
int unix_connect(const struct sockaddr_un *address, int flags);
int unix_listen(const struct sockaddr_un *address, int flags, unsigned mode);
/* The user at the other end, or -1. */
uid_t unix_peer_uid(int socket);

/* The control socket's file: who may serve it, and who may use it. Each call logs the cause of
 * any failure. */
#pragma once

struct config;

/* Returns a descriptor that makes this the only daemon of @path, while it stays open. It waits a
 * moment for a daemon that is dying, and then gives -EADDRINUSE. */
int socket_file_lock(const char *path);
/* Returns a listening socket, in place of a stale one. -EADDRINUSE: someone listens there. */
int socket_file_bind(const char *path, const struct config *config);
/* Applies control.group and control.mode. It needs no right where they hold already. */
int socket_file_permit(const char *path, const struct config *config);

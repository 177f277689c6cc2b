/* The daemon's end of a client's connection. A client may pass descriptors over it, and dropping
 * the last reference to one can wait without end. So the loop neither takes them nor closes the
 * socket that holds them. */
#pragma once

#include "daemon/base/jobs.h"
#include "proto/control.h"

/* As control_receive(). -EPROTO: the datagram carries descriptors, and stays unread. */
int client_socket_receive(int socket, struct control_datagram *datagram);
/* Sends a refusal, with the negative errno @error. */
void client_socket_refuse(int socket, int error);
/* The client sees the end at once, whoever else has a copy of @socket. */
void client_socket_end(int socket, struct job_queue *closer);

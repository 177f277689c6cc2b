/* What flows use of the mesh: the stream contract, and the two calls that need a link. */
#pragma once

#include "daemon/link/streams/contract.h"

struct mesh;

/* Makes the link if need be, and keeps trying. The host times out a flow that was never accepted;
 * the mesh times out the others. NULL: no memory. */
struct out_stream *out_stream_open(struct mesh *mesh, const struct stream_offer *offer, void *flow);
/* Shakes hands with @ip, so that a node whose flows we held before a restart offers them again. */
void mesh_dial(struct mesh *mesh, const struct ip *ip);

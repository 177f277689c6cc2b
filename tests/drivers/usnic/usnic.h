/* A libfabric provider named usnic, for machines with no such card. It carries frames over kernel
 * UDP and keeps the real provider's rules for datagram endpoints in prefix mode. Where the real
 * one would refuse a call, corrupt memory or stall, this one says why and aborts. Calls that xport
 * has no use for are absent, and crash. */
#pragma once

#include "daemon/base/util.h"
#include "tests/drivers/usnic/card.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/queue.h>

enum {
	PREFIX_LEN = 64,
	HEADERS_LEN = 42, /* Ethernet, IP and UDP: the end of the prefix */
	IP_UDP_HEADERS_LEN = 28,
	DESCRIPTORS_MAX = 4095,
	COMPLETIONS_MAX = 65535,
};

#define USNIC_CAPS (FI_MSG | FI_SEND | FI_RECV | FI_SOURCE)
#define USNIC_MR_MODE (FI_MR_LOCAL | FI_MR_ALLOCATED)

extern struct card *card;

_Noreturn void punish(const char *misuse);
#define demand(condition, misuse) ((condition) ? (void)0 : punish(misuse))
/* Zeroed, and never NULL. */
void *allocate(size_t size);

struct fabric {
	struct fid_fabric api;
	unsigned device;
	unsigned users;
};

struct region {
	struct fid_mr api;
	LIST_ENTRY(region) entry;
	struct domain *domain;
	const uint8_t *start;
	size_t len;
	unsigned posted;
};

struct domain {
	struct fid_domain api;
	struct fabric *fabric;
	LIST_HEAD(, region) regions;
	unsigned users;
};

struct vector;

struct completion {
	struct endpoint *endpoint;
	void *context;
	uint64_t flags;
	size_t len;
	int error;
};

struct queue {
	struct fid_cq api;
	struct domain *domain;
	enum fi_cq_format format;
	struct completion *entries;
	size_t size, head, tail;
	int wait_fd;
	struct endpoint *receiver;
	unsigned users;
};

/* info.c */
int usnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **list);
/* The first device that a fabric or a domain of that name means. */
unsigned device_named(const char *name);

/* domain.c */
int usnic_fabric(struct fi_fabric_attr *attr, struct fid_fabric **api, void *context);
/* Aborts unless one region holds all those bytes. */
struct region *region_around(struct domain *domain, const void *start, size_t len);

/* vector.c */
int vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **api,
		void *context);
int events_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **api,
		void *context);
struct vector *vector_attach(struct fid *fid);
void vector_detach(struct vector *vector);
/* Aborts unless @address is in the vector. */
struct sockaddr_in vector_lookup(struct vector *vector, fi_addr_t address);

/* queue.c */
int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **api,
	       void *context);
int queue_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
void queue_push(struct queue *queue, struct completion completion);

/* endpoint.c */
int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **api,
		  void *context);
/* Moves frames that have arrived into receive buffers. */
void endpoint_progress(struct endpoint *endpoint);
/* Lets the next frame raise @endpoint's interrupt. */
void endpoint_arm(struct endpoint *endpoint);
/* Gives back the descriptor of a completion that has been read. */
void endpoint_retire(const struct completion *completion);

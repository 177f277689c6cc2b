/* Completion queues. */
#include "tests/drivers/usnic/usnic.h"

#include <errno.h>
#include <sys/epoll.h>

void queue_push(struct queue *queue, struct completion completion)
{
	demand(queue->tail - queue->head < queue->size, "completion queue overrun");
	queue->entries[queue->tail++ % queue->size] = completion;
}

static const struct completion *queue_peek(const struct queue *queue)
{
	const struct completion *first = &queue->entries[queue->head % queue->size];

	if (queue->head == queue->tail || (first->flags & FI_SEND && card->sends_stuck))
		return NULL;
	return first;
}

static void queue_pop(struct queue *queue)
{
	endpoint_retire(&queue->entries[queue->head++ % queue->size]);
}

static ssize_t queue_read(struct fid_cq *api, void *entries, size_t cap)
{
	struct queue *queue = CONTAINER_OF(api, struct queue, api);
	const struct completion *first;
	size_t count = 0;

	demand(queue->users, "completion queue read before it is bound");
	if (card->failed)
		return -FI_EIO;
	if (queue->receiver)
		endpoint_progress(queue->receiver);
	for (; count < cap && (first = queue_peek(queue)); count++, queue_pop(queue)) {
		if (first->error)
			return count ? (ssize_t)count : -FI_EAVAIL;
		if (queue->format == FI_CQ_FORMAT_MSG)
			((struct fi_cq_msg_entry *)entries)[count] =
				(struct fi_cq_msg_entry){ first->context, first->flags,
							  first->len };
		else
			((struct fi_cq_entry *)entries)[count].op_context = first->context;
	}
	return count ? (ssize_t)count : -FI_EAGAIN;
}

/* An error has no length and no flags, so it does not even tell a send from a receive. */
static ssize_t queue_read_error(struct fid_cq *api, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct queue *queue = CONTAINER_OF(api, struct queue, api);
	const struct completion *first = queue_peek(queue);

	if (!first || !first->error)
		return -FI_EAGAIN;
	entry->op_context = first->context;
	entry->flags = 0;
	entry->err = entry->prov_errno = first->error;
	queue_pop(queue);
	return 1;
}

int queue_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	for (int i = 0; i < count; i++) {
		struct queue *queue = CONTAINER_OF(fids[i], struct queue, api.fid);

		demand(fids[i]->fclass == FI_CLASS_CQ && queue->wait_fd >= 0,
		       "fi_trywait on a queue with no descriptor");
		if (queue->receiver) {
			endpoint_progress(queue->receiver);
			endpoint_arm(queue->receiver);
		}
		if (queue_peek(queue))
			return -FI_EAGAIN;
	}
	return 0;
}

static int queue_control(struct fid *fid, int command, void *wait_fd)
{
	struct queue *queue = CONTAINER_OF(fid, struct queue, api.fid);

	if (command != FI_GETWAIT || queue->wait_fd < 0)
		return -FI_EINVAL;
	demand(queue->users, "a queue has no descriptor before it is bound");
	*(int *)wait_fd = queue->wait_fd;
	return 0;
}

static int queue_close(struct fid *fid)
{
	struct queue *queue = CONTAINER_OF(fid, struct queue, api.fid);

	demand(!queue->users, "completion queue closed while in use");
	queue->domain->users--;
	close_if_valid(&queue->wait_fd);
	free(queue->entries);
	free(queue);
	return 0;
}

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **api,
	       void *context)
{
	static struct fi_ops base = { sizeof(base), .close = queue_close,
				      .control = queue_control };
	static struct fi_ops_cq ops = { sizeof(ops), .read = queue_read,
					.readerr = queue_read_error };

	demand(attr->format <= FI_CQ_FORMAT_MSG, "completion format refused or not modelled");
	demand(attr->size <= COMPLETIONS_MAX, "completion queue too long");
	/* No misuse: asking is the only way to find out. */
	if (attr->wait_obj == FI_WAIT_FD && !card->interrupts)
		return -FI_EINVAL;

	struct queue *queue = allocate(sizeof(*queue));
	queue->api = (struct fid_cq){ { FI_CLASS_CQ, context, &base }, &ops };
	queue->domain = CONTAINER_OF(domain, struct domain, api);
	queue->domain->users++;
	queue->format = attr->format;
	queue->size = attr->size ? attr->size : COMPLETIONS_MAX;
	queue->entries = allocate(queue->size * sizeof(*queue->entries));
	queue->wait_fd = attr->wait_obj == FI_WAIT_FD ? epoll_create1(EPOLL_CLOEXEC) : -1;
	*api = &queue->api;
	return 0;
}

#include "daemon/drivers/dapl/worker.h"

#include "daemon/drivers/dapl/status.h"

/* Returns NULL when it is time to stop. */
static struct job *await_job(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	while (STAILQ_EMPTY(&worker->waiting) && !worker->stopping)
		pthread_cond_wait(&worker->changed, &worker->lock);
	struct job *job = STAILQ_FIRST(&worker->waiting);
	if (job)
		STAILQ_REMOVE_HEAD(&worker->waiting, entry);
	pthread_mutex_unlock(&worker->lock);
	return job;
}

static void *work(void *context)
{
	struct worker *worker = context;

	for (struct job *job; (job = await_job(worker));) {
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		STAILQ_INSERT_TAIL(&worker->done, job, entry);
		pthread_mutex_unlock(&worker->lock);
		doorbell_ring(worker->doorbell);
	}
	return NULL;
}

DAT_RETURN worker_start(struct worker *worker, struct doorbell *doorbell)
{
	*worker = (struct worker){ .doorbell = doorbell,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	STAILQ_INIT(&worker->waiting);
	STAILQ_INIT(&worker->done);
	if (pthread_create(&worker->thread, NULL, work, worker)) {
		worker->doorbell = NULL;
		return STATUS_NO_MEMORY;
	}
	return DAT_SUCCESS;
}

void worker_submit(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->waiting, job, entry);
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->changed);
}

struct job *worker_collect(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	struct job *job = STAILQ_FIRST(&worker->done);
	if (job)
		STAILQ_REMOVE_HEAD(&worker->done, entry);
	pthread_mutex_unlock(&worker->lock);
	return job;
}

void worker_stop(struct worker *worker)
{
	if (!worker->doorbell)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->changed);
	pthread_join(worker->thread, NULL);
	worker->doorbell = NULL;
}

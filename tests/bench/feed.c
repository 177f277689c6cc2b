/* One publisher sends $MESSAGES of $SIZE bytes to $SUBSCRIBERS, who check that they get every one.
 * With $PROCESSES this is that many of the subscribers, and otherwise the publisher. With
 * $INTERVAL_NS the messages are paced and timed. The publisher prints the results. */
#include "tests/bench/feed_wire.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* A longer pause is slept, and a shorter one spent yielding. */
#define SLEEP_MIN_NS MSEC(1)

struct message {
	uint64_t number, sent_ns; /* number 0 only shows that the feed has begun */
};

/* In a file that all hosts see. */
static struct party {
	atomic_uint joined, done;
	uint32_t delays_ns[];
} * party;

static uint64_t subscribers, messages, size, interval_ns;
static struct message *message;

static void subscribe(void)
{
	feed_open(false);
	feed_receive(message, size);

	uint32_t *delays_ns = party->delays_ns + party->joined++ * messages;
	for (uint64_t number = 1; number <= messages; number++) {
		do
			feed_receive(message, size);
		while (!message->number);
		MUST(message->number == number);
		if (interval_ns)
			delays_ns[number - 1] = (uint32_t)MIN(now_ns() - message->sent_ns, SEC(4));
	}
	party->done++;
	/* An exit would take the cores from those that are still reading. */
	while (party->done <= subscribers)
		usleep(100000);
}

static void run_subscribers(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		if (!fork()) {
			subscribe();
			_exit(0);
		}
	}
	for (int status; count--;)
		MUST(wait(&status) > 0 && !status);
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void print_percentiles(const char *name, uint32_t *values_ns, size_t count)
{
	size_t p50 = count / 2, p99 = count * 99 / 100;

	qsort(values_ns, count, sizeof(*values_ns), by_value);
	printf("%s_p50_us %.3f %s_p99_us %.3f ", name, values_ns[p50] / 1e3, name,
	       values_ns[p99] / 1e3);
}

static uint32_t send_paced(uint64_t due_ns)
{
	if (interval_ns >= SLEEP_MIN_NS)
		usleep(interval_ns / 1000);
	while (now_ns() < due_ns)
		sched_yield();
	message->sent_ns = now_ns();
	feed_send(message, size);
	return (uint32_t)(now_ns() - message->sent_ns);
}

static void publish(void)
{
	uint32_t *sends_ns = zeroed(interval_ns ? messages : 1, sizeof(*sends_ns));

	feed_open(true);
	for (; party->joined < subscribers; usleep(20000))
		feed_send(message, size);

	uint64_t start_ns = now_ns();
	while (message->number++ < messages) {
		if (interval_ns)
			sends_ns[message->number - 1] =
				send_paced(start_ns + message->number * interval_ns);
		else
			feed_send(message, size);
	}
	while (party->done < subscribers)
		usleep(200);
	printf("mmsg_s %.4f ",
	       1e3 * (double)(messages * subscribers) / (double)(now_ns() - start_ns));
	party->done++;
	if (interval_ns) {
		print_percentiles("delay", party->delays_ns, messages * subscribers);
		print_percentiles("send", sends_ns, messages);
	}
	free(sends_ns);
}

int main(void)
{
	subscribers = setting_number("SUBSCRIBERS");
	messages = setting_number("MESSAGES");
	size = MAX(setting_number("SIZE"), sizeof(*message));
	interval_ns = setting_number("INTERVAL_NS");
	message = zeroed(1, size);

	size_t bytes =
		sizeof(*party) + (interval_ns ? messages * subscribers : 0) * sizeof(uint32_t);
	int fd = open("feed-party", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	MUST(fd >= 0 && !ftruncate(fd, (off_t)bytes));
	party = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	MUST(party != MAP_FAILED);
	if (setting_number("PROCESSES"))
		run_subscribers(setting_number("PROCESSES"));
	else
		publish();
	return 0;
}

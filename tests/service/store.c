/* The descriptor store with a real keeper. This program plays the daemon, and is its keeper too. */
#include "daemon/config/config.h"
#include "daemon/state/keeper.h"
#include "daemon/state/keeper_client.h"
#include "daemon/state/keeper_message.h"
#include "daemon/state/unix_socket.h"
#include "proto/control.h"
#include "tests/e2e/harness/harness.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SOCKET "run/xportd.sock"

enum { NOBODY = 65534 };

static struct config config;
static struct event_base *events;
static struct store *store;
static struct store_contents contents;

static int try_open(const char *override)
{
	const char *overrides[] = { "daemon.keeper_timeout=1h", override };

	ck_assert(
		config_load(&config, &(struct config_sources){ .overrides = overrides,
							       .override_count = 1 + !!override }));
	if (!events)
		events = event_base_new();
	free(contents.fds);
	contents.fds = NULL;
	return store_open(&store, &(struct store_paths){ SOCKET }, &config, events, &contents);
}

/* The only orphan is the keeper. */
static pid_t keeper(void)
{
	pid_t children[4];

	for (size_t count = process_children(getppid(), children, COUNT_OF(children)); count--;)
		if (children[count] != getpid())
			return children[count];
	return 0;
}

static void kill_keeper(void)
{
	pid_t pid = keeper();

	require(pid, "there is no keeper");
	kill(pid, SIGKILL);
	eventually(kill(pid, 0) < 0);
}

/* As the daemon's loop would. */
static void put(const char *name, int fd)
{
	int r;

	while ((r = store_put(store, name, fd)) == -EAGAIN)
		expect(event_base_loop(events, EVLOOP_ONCE), 0);
	expect(r, 0);
}

static bool is_caught_up(void)
{
	bool passed = !store_put(store, "probe", STDIN_FILENO);

	store_drop(store, "probe");
	return passed;
}

/* An eventfd that holds its own number, plus one. */
static int put_numbered(unsigned number)
{
	int fd = eventfd(number + 1, EFD_CLOEXEC);

	put(text("box-%u", number), fd);
	return fd;
}

static unsigned number_of(const struct stored_fd *stored)
{
	eventfd_t value;

	expect(eventfd_read(stored->fd, &value), 0);
	expect(eventfd_write(stored->fd, value), 0);
	require(!strcmp(stored->name, text("box-%u", (unsigned)value - 1)), "%s is mixed up",
		stored->name);
	return (unsigned)value - 1;
}

/* Stores one end of a connection, and returns the client's. */
static int attach_client(void)
{
	int ends[2];

	expect(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	put("client-1", ends[0]);
	close(ends[0]);
	return ends[1];
}

static bool has_hung_up(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, timeout_ms) > 0;
}

START_TEST(many_descriptors_come_back_by_name)
{
	enum { COUNT = 3 * KEEPER_FDS_MAX };

	expect(try_open(NULL), 0);
	expect(contents.count, 0);
	for (unsigned i = 0; i <= COUNT; i++)
		close(put_numbered(i));
	store_drop(store, text("box-%u", COUNT));
	attach_client();
	store_close(store);
	expect(try_open(NULL), 0);
	expect(contents.count, COUNT + 1);
	for (unsigned i = 0; i < COUNT; i++)
		expect(number_of(&contents.fds[i]), i);
}
END_TEST

/* What has certainly been put and dropped. One more of either may have been. */
struct progress {
	atomic_uint put, dropped;
};

static void churn(void *argument)
{
	struct progress *progress = argument;

	events = NULL;
	expect(try_open(NULL), 0);
	for (;;) {
		close(put_numbered(progress->put));
		progress->put++;
		while (progress->put - progress->dropped > 300) {
			store_drop(store, text("box-%u", progress->dropped));
			store_flush(store);
			progress->dropped++;
		}
	}
}

START_TEST(a_kill_at_any_moment_loses_nothing)
{
	struct progress *progress = shared_memory(sizeof(*progress));
	uint64_t seed = 1;

	expect(try_open(NULL), 0);
	attach_client();
	for (int round = 0; round < 100; round++) {
		store_close(store);

		pid_t daemon = child_start(churn, progress);
		if (round % 2)
			for (unsigned before = progress->put; progress->put == before;)
				sleep_ms(1);
		usleep((unsigned)seeded_below(&seed, 3000));
		child_kill(daemon);
		expect(try_open(NULL), 0);

		size_t boxes = contents.count - 1;
		unsigned first = boxes ? number_of(&contents.fds[1]) : 0;
		require(first - progress->dropped <= 1 && first + boxes - progress->put <= 1,
			"%zu from %u, for %u to %u", boxes, first, progress->dropped,
			progress->put);
		for (size_t i = 0; i < boxes; i++)
			expect(number_of(&contents.fds[1 + i]), first + i);
		for (size_t i = 0; i < contents.count; i++)
			close(contents.fds[i].fd);
		progress->dropped = first;
		progress->put = first + (unsigned)boxes;
	}
}
END_TEST

/* The daemon learns of it from its event loop, from a put, from a drop, or as it exits. */
START_TEST(a_dead_keeper_is_replaced_and_filled)
{
	expect(try_open(NULL), 0);
	put_numbered(0);
	expect(store_put(store, "segment-1", eventfd(0, EFD_CLOEXEC)), 0);
	kill_keeper();
	if (_i == 1)
		put_numbered(1);
	if (_i == 2)
		store_drop(store, "box-0");
	if (_i == 0 || _i == 2)
		do
			expect(event_base_loop(events, EVLOOP_ONCE), 0);
		while (!is_caught_up());
	if (_i == 3)
		store_flush(store);
	store_close(store);
	expect(try_open(NULL), 0);
	expect(contents.count, ((size_t[]){ 2, 3, 1, 2 })[_i]);
}
END_TEST

/* Returns how many went in before its socket was full. */
static unsigned stop_keeper_and_fill(void)
{
	int fd = eventfd(0, EFD_CLOEXEC), r;
	unsigned count = 0;
	pid_t pid = keeper();

	kill(pid, SIGSTOP);
	eventually(process_is_stopped(pid));
	while (!(r = store_put(store, text("segment-%u", count), fd)))
		count++;
	expect(r, -EAGAIN);
	return count;
}

/* It goes on by itself, or is replaced. Either way it gets the drops that came meanwhile. */
START_TEST(a_stopped_keeper_refuses_puts_and_loses_no_drop)
{
	expect(try_open(NULL), 0);

	pid_t stopped = keeper();
	unsigned count = stop_keeper_and_fill();
	for (unsigned i = 1; i < count; i++)
		store_drop(store, text("segment-%u", i));
	if (_i)
		kill(stopped, SIGCONT);
	put_numbered(7);
	eventually((kill(stopped, 0) == 0) == _i);
	store_close(store);
	expect(try_open(NULL), 0);
	expect(contents.count, 2);
	ck_assert_str_eq(contents.fds[0].name, "segment-0");
	expect(number_of(&contents.fds[1]), 7);
}
END_TEST

/* Seeded drops fall before, at and after the place that the filling has reached. */
START_TEST(drops_during_a_filling_are_kept)
{
	enum { COUNT = 600 };
	uint64_t seed = (uint64_t)_i;
	size_t left = COUNT, kept = 0;
	int fds[COUNT];

	expect(try_open(NULL), 0);
	for (unsigned i = 0; i < COUNT; i++)
		fds[i] = put_numbered(i);
	put("segment-1", eventfd(0, EFD_CLOEXEC));
	kill_keeper();
	do {
		expect(event_base_loop(events, EVLOOP_ONCE), 0);
		for (unsigned i = 0; i < COUNT; i++) {
			if (fds[i] < 0 || seeded_below(&seed, 16))
				continue;
			store_drop(store, text("box-%u", i));
			close(take_fd(&fds[i]));
			left--;
		}
	} while (!is_caught_up());
	store_flush(store);
	store_close(store);
	expect(try_open(NULL), 0);
	expect(contents.count, left + 1);
	for (unsigned i = 0; i < COUNT; i++)
		if (fds[i] >= 0)
			expect(number_of(&contents.fds[kept++]), i);
}
END_TEST

START_TEST(a_keeper_that_was_never_filled_keeps_nothing)
{
	const struct keeper_address address = { { AF_UNIX, "keeper" } };
	struct keeper_connection connection;
	int ends[2];

	expect(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	expect(keeper_start(&address, &connection), 0);
	expect(connection.pid, keeper());
	expect(keeper_send(connection.socket, KEEPER_PUT "client-1", &ends[0], 1, 0), 0);
	close(connection.socket);
	expect(keeper_join(&address, &(struct fd_table){ 0 }, &connection), -ENOENT);
}
END_TEST

START_TEST(the_keeper_inherits_no_descriptor)
{
	int ends[2];

	expect(pipe(ends), 0);
	expect(dup2(ends[1], STDOUT_FILENO), STDOUT_FILENO);
	expect(try_open(NULL), 0);
	close(STDOUT_FILENO);
	close(ends[1]);
	ck_assert(has_hung_up(ends[0], PATIENCE_MS));
	ck_assert_int_ne(keeper(), 0);
	ck_assert_int_ne(getsid(keeper()), getsid(0));
}
END_TEST

START_TEST(a_connection_waits_through_an_outage)
{
	expect(try_open(NULL), 0);
	attach_client();
	store_close(store);
	ck_assert_int_ge(control_connect(SOCKET), 0);
	expect(try_open(NULL), 0);
	ck_assert_int_ge(accept(contents.listener, NULL, NULL), 0);
}
END_TEST

START_TEST(the_keeper_stays_only_for_a_live_client)
{
	expect(try_open(NULL), 0);

	int client = attach_client();
	store_close(store);
	ck_assert(!has_hung_up(client, 1500));
	close(client);
	eventually(!keeper());
	expect(control_connect(SOCKET), -ENOENT);
}
END_TEST

START_TEST(the_keeper_stays_for_the_segment_of_a_client_that_exited)
{
	expect(try_open(NULL), 0);
	expect(store_put(store, "segment-1", eventfd(0, EFD_CLOEXEC)), 0);
	close(attach_client());
	store_close(store);
	sleep_ms(1500);
	expect(try_open(NULL), 0);
	expect(contents.count, 2);
}
END_TEST

START_TEST(clients_see_the_end_when_no_daemon_will_come)
{
	expect(try_open(_i ? NULL : "daemon.keeper_timeout=100ms"), 0);

	int client = attach_client();
	(_i ? store_abandon : store_close)(store);
	ck_assert(has_hung_up(client, PATIENCE_MS));
	eventually(!keeper());
}
END_TEST

static void open_second(void *unused)
{
	events = NULL;
	expect(try_open(NULL), -EADDRINUSE);
}

START_TEST(a_second_daemon_is_refused_but_a_stale_socket_is_replaced)
{
	expect(try_open(NULL), 0);
	child_wait(child_start(open_second, NULL));
	kill_keeper();
	store_close(store);
	expect(access(SOCKET, F_OK), 0);
	expect(try_open(NULL), 0);
	ck_assert_int_ge(control_connect(SOCKET), 0);
}
END_TEST

START_TEST(a_file_or_socket_of_someone_else_is_left_alone)
{
	struct sockaddr_un address;

	shell("mkdir run && echo precious >" SOCKET);
	expect(try_open(NULL), -ENOTSOCK);
	ck_assert_str_eq(shell("cat " SOCKET), "precious\n");
	expect(unix_address(&address, SOCKET, ""), 0);
	ck_assert_int_ge(unix_listen(&address, 0, 0600), 0);
	expect(try_open(NULL), -EADDRINUSE);
}
END_TEST

START_TEST(a_removed_socket_file_is_made_again)
{
	expect(try_open("control.mode=0606"), 0);
	attach_client();
	store_close(store);
	expect(unlink(SOCKET), 0);
	expect(try_open("control.mode=0606"), 0);
	expect(contents.count, 1);
	ck_assert_str_eq(shell("stat -c %%a " SOCKET " " SOCKET KEEPER_SUFFIX), "606\n600\n");
	ck_assert_int_ge(control_connect(SOCKET), 0);
}
END_TEST

static void knock_as_another_user(void *unused)
{
	const struct keeper_address address = { { AF_UNIX, SOCKET KEEPER_SUFFIX } };
	struct keeper_connection connection;

	become_user(NOBODY);
	expect(keeper_receive(unix_connect(&address.socket, 0), &(struct keeper_message){ 0 }),
	       -EPIPE);
	expect(keeper_join(&address, &(struct fd_table){ 0 }, &connection), -EPERM);
}

START_TEST(the_keeper_hands_over_only_to_its_own_user)
{
	expect(try_open("control.group=65534"), 0);
	ck_assert_str_eq(shell("stat -c %%g " SOCKET), "65534\n");
	attach_client();
	store_close(store);
	expect(chmod(SOCKET KEEPER_SUFFIX, 0666), 0);
	child_wait(child_start(knock_as_another_user, NULL));
	expect(try_open(NULL), 0);
	expect(contents.count, 1);
}
END_TEST

int main(int argc, char **argv)
{
	if (!strcmp(argv[0], KEEPER_NAME))
		return keeper_run_detached();
	if (argc > 1 && !strcmp(argv[1], "--root")) {
		harness_need_root();
		harness_add(the_keeper_hands_over_only_to_its_own_user);
		return harness_run(1, argv);
	}
	harness_add(many_descriptors_come_back_by_name);
	harness_add(a_kill_at_any_moment_loses_nothing);
	harness_add_loop(a_dead_keeper_is_replaced_and_filled, 4);
	harness_add_loop(a_stopped_keeper_refuses_puts_and_loses_no_drop, 2);
	harness_add_loop(drops_during_a_filling_are_kept, 8);
	harness_add(a_keeper_that_was_never_filled_keeps_nothing);
	harness_add(the_keeper_inherits_no_descriptor);
	harness_add(a_connection_waits_through_an_outage);
	harness_add(the_keeper_stays_only_for_a_live_client);
	harness_add(the_keeper_stays_for_the_segment_of_a_client_that_exited);
	harness_add_loop(clients_see_the_end_when_no_daemon_will_come, 2);
	harness_add(a_second_daemon_is_refused_but_a_stale_socket_is_replaced);
	harness_add(a_file_or_socket_of_someone_else_is_left_alone);
	harness_add(a_removed_socket_file_is_made_again);
	return harness_run(argc, argv);
}

#include "daemon/state/store.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/state/keeper.h"
#include "daemon/state/note.h"
#include "daemon/state/socket_file.h"
#include "daemon/state/systemd.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <inttypes.h>
#include <sys/socket.h>

enum { NOTE_LINE_MAX = 128 };

struct store {
	struct sockaddr_un address, door; /* of the control socket and of the keeper */
	int lock, listener;
	int notes; /* -1 between one keeper and the next */
	bool in_systemd;
	struct shelf shelf; /* what the store holds, by the daemon's own descriptors */
	size_t systemd_name_bytes;
	bool said_full;
	uint64_t keeper_timeout_ns;
	struct event_base *events;
	struct event keeper_watch; /* for its death or, while there is none, the next try */
};

static int tell(const struct store *store, const char *verb, const char *name, int fd)
{
	char line[NOTE_LINE_MAX];

	snprintf(line, sizeof(line), "%s%s", verb,
		 store->in_systemd ? systemd_shorten(name).text : name);
	return note_send(store->notes, line, &fd, fd >= 0);
}

static int tell_timeout(const struct store *store)
{
	char ms[STORE_NAME_MAX];

	snprintf(ms, sizeof(ms), "%" PRIu64, store->keeper_timeout_ns / MSEC(1));
	return tell(store, NOTE_KEEP, ms, -1);
}

static void on_keeper_event(int fd, short what, void *store);

/* Makes @notes the way to the keeper. Without one, the next try comes after @retry_s. */
static void watch_keeper(struct store *store, int notes, time_t retry_s)
{
	if (event_initialized(&store->keeper_watch))
		event_del(&store->keeper_watch);
	close_if_valid(&store->notes);
	store->notes = MAX(notes, -1);
	event_assign(&store->keeper_watch, store->events, store->notes, notes < 0 ? 0 : EV_READ,
		     on_keeper_event, store);
	event_add(&store->keeper_watch, notes < 0 ? &(struct timeval){ .tv_sec = retry_s } : NULL);
}

static int start_keeper(struct store *store)
{
	watch_keeper(store, -1, 1);

	int r = keeper_start(&store->door);
	if (r >= 0)
		watch_keeper(store, r, 0);
	SHELF_FOREACH(item, &store->shelf)
		if (r >= 0)
			r = tell(store, NOTE_PUT, item->stored.name, item->stored.fd);
	if (r >= 0)
		r = tell_timeout(store);
	if (r < 0) {
		log_error("cannot start a keeper on %s: %s", store->door.sun_path, strerror(-r));
		watch_keeper(store, -1, 1);
	}
	return r;
}

static int replace_keeper(struct store *store)
{
	log_warning("the keeper has gone or does not answer; starting another");
	return start_keeper(store);
}

static void on_keeper_event(int fd, short what, void *store)
{
	replace_keeper(store);
}

static size_t systemd_cost(const char *name)
{
	return strlen(systemd_shorten(name).text) + strlen(":");
}

static void forget(struct store *store, const char *name)
{
	shelf_remove(&store->shelf, name);
	store->systemd_name_bytes -= systemd_cost(name);
}

/* A refused client hears only that the daemon has no descriptor left, so the log says why. */
static bool systemd_is_full(struct store *store, const char *name)
{
	size_t count = shelf_count(&store->shelf);

	if (count < systemd_capacity() &&
	    store->systemd_name_bytes + systemd_cost(name) <= SYSTEMD_NAMES_BYTES)
		return false;
	if (!store->said_full)
		log_warning("systemd's store is full at %zu descriptors, so further endpoints and "
			    "fast boxes are refused; see RESTARTS in xportd(8)",
			    count);
	store->said_full = true;
	return true;
}

int store_put(struct store *store, const char *name, int fd)
{
	store_drop(store, name);
	if (store->in_systemd && systemd_is_full(store, name))
		return -ENOSPC;

	int r = shelf_add(&store->shelf, name, fd);
	if (r < 0)
		return r;
	store->systemd_name_bytes += systemd_cost(name);
	r = tell(store, NOTE_PUT, name, fd);
	if (!store->in_systemd && (r == -EPIPE || r == -ECONNRESET || r == -EAGAIN))
		r = replace_keeper(store);
	else if (store->notes < 0)
		r = start_keeper(store);
	if (r < 0)
		forget(store, name);
	return r;
}

void store_drop(struct store *store, const char *name)
{
	if (shelf_find(&store->shelf, name) < 0)
		return;
	forget(store, name);
	/* No filling just now: the caller may have closed more that it is about to drop. */
	if (tell(store, NOTE_DROP, name, -1) < 0 && !store->in_systemd && store->notes >= 0)
		watch_keeper(store, -1, 0);
}

int store_configure(struct store *store, const struct config *config)
{
	store->keeper_timeout_ns = config->daemon.keeper_timeout_ns;
	if (!store->in_systemd && store->notes >= 0 && tell_timeout(store) < 0)
		watch_keeper(store, -1, 0);
	return socket_file_permit(store->address.sun_path, config);
}

static int place_door(struct store *store, const char *path, const char *suffix)
{
	int r = unix_address(&store->door, path, suffix);

	if (r < 0)
		log_error("%s: the path is too long for a socket (at most %zu bytes)", path,
			  sizeof(store->door.sun_path) - 1 - strlen(suffix));
	return r;
}

/* The unit says where the socket is, and systemd starts one daemon for it, so no lock is needed.
 * The socket's folder may be root's. */
static int adopt_socket_unit(struct store *store)
{
	const char *own_folder = getenv("RUNTIME_DIRECTORY");
	socklen_t len = sizeof(store->address) - 1;

	if (getsockname(store->listener, (struct sockaddr *)&store->address, &len) < 0 ||
	    evutil_make_socket_nonblocking(store->listener) < 0) {
		log_error("cannot use the socket from systemd: %m");
		return -ENOTSOCK;
	}
	return own_folder ? place_door(store, own_folder, "/" KEEPER_NAME)
			  : place_door(store, store->address.sun_path, KEEPER_SUFFIX);
}

static int claim_socket(struct store *store, const char *path)
{
	int r = systemd_inherit(&store->shelf, &store->listener);

	if (r < 0) {
		log_error("cannot take the descriptors from systemd: %s", strerror(-r));
		return r;
	}
	if (store->listener >= 0)
		return adopt_socket_unit(store);
	r = place_door(store, path, KEEPER_SUFFIX);
	if (r < 0)
		return r;
	unix_address(&store->address, path, "");
	store->lock = socket_file_lock(path);
	return MIN(store->lock, 0);
}

/* Leaves no way for notes if there is neither systemd nor a keeper. */
static int join(struct store *store)
{
	int r = systemd_join();

	store->in_systemd = r != -ENOENT;
	if (store->in_systemd)
		store->notes = r;
	else if ((r = keeper_join(&store->door, &store->shelf)) >= 0)
		watch_keeper(store, r, 0);
	SHELF_FOREACH(item, &store->shelf)
		store->systemd_name_bytes += systemd_cost(item->stored.name);
	if (r >= 0 || r == -ENOENT)
		return 0;
	log_error("cannot take over from %s: %s",
		  store->in_systemd ? "systemd" : store->door.sun_path,
		  r == -EPERM || r == -EACCES ? "it is another user's keeper" : strerror(-r));
	return r;
}

static int find_listener(struct store *store, const struct config *config)
{
	const char *path = store->address.sun_path;
	AUTO_CLOSE int stored = shelf_find(&store->shelf, LISTENER_NAME);

	if (store->listener < 0 && stored >= 0 && !access(path, F_OK)) {
		store->listener = take_fd(&stored);
		return 0;
	}
	store_drop(store, LISTENER_NAME);
	if (store->listener >= 0)
		return 0;
	store->listener = socket_file_bind(path, config);
	if (store->listener < 0)
		return store->listener;

	int r = store_put(store, LISTENER_NAME, store->listener);
	if (r < 0)
		log_error("cannot store the listening socket: %s", strerror(-r));
	return r;
}

static int list_contents(const struct store *store, struct store_contents *contents)
{
	*contents = (struct store_contents){
		.fds = calloc(shelf_count(&store->shelf) + 1, sizeof(*contents->fds)),
		.listener = store->listener,
	};
	if (!contents->fds) {
		log_error("out of memory");
		return -ENOMEM;
	}
	SHELF_FOREACH(item, &store->shelf)
		if (item->stored.fd != store->listener)
			contents->fds[contents->count++] = item->stored;
	return 0;
}

int store_open(struct store **out, const char *socket_path, const struct config *config,
	       struct event_base *events, struct store_contents *contents)
{
	struct store *store = malloc(sizeof(*store));

	if (!store) {
		log_error("out of memory");
		return -ENOMEM;
	}
	*store = (struct store){ .lock = -1,
				 .listener = -1,
				 .notes = -1,
				 .keeper_timeout_ns = config->daemon.keeper_timeout_ns,
				 .events = events };

	int r = claim_socket(store, socket_path);
	if (!r)
		r = join(store);
	if (!r)
		r = find_listener(store, config);
	if (!r)
		r = store_configure(store, config);
	if (!r)
		r = list_contents(store, contents);
	if (r < 0)
		store_close(store);
	else
		*out = store;
	return r;
}

void store_close(struct store *store)
{
	if (event_initialized(&store->keeper_watch))
		event_del(&store->keeper_watch);
	close_if_valid(&store->listener);
	close_if_valid(&store->notes);
	close_if_valid(&store->lock);
	shelf_clear(&store->shelf);
	free(store);
}

void store_abandon(struct store *store)
{
	/* The read ends when the keeper has let go. */
	if (!tell(store, NOTE_STOPPING, "", -1) && !store->in_systemd)
		note_receive(store->notes, &(struct note){ 0 });
	store_close(store);
}

#include "daemon/state/store.h"

#include "daemon/base/descriptors.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/state/keeper.h"
#include "daemon/state/keeper_sync.h"
#include "daemon/state/socket_file.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <event2/util.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#define LISTENER_NAME "listener"

struct store {
	struct sockaddr_un address; /* of the control socket */
	int lock, listener;
	struct keeper_sync *sync;
};

int store_put(struct store *store, const char *name, int fd)
{
	return keeper_sync_put(store->sync, name, fd);
}

void store_drop(struct store *store, const char *name)
{
	keeper_sync_drop(store->sync, name);
}

const int *store_keeper_error(const struct store *store)
{
	return keeper_sync_error(store->sync);
}

void store_flush(struct store *store)
{
	keeper_sync_flush(store->sync);
}

int store_configure(struct store *store, const struct config *config)
{
	keeper_sync_set_timeout(store->sync, config->daemon.keeper_timeout_ns);
	return socket_file_permit(store->address.sun_path, config);
}

/* The unit says where the socket is, and systemd starts one daemon for it, so no lock is needed. */
static int adopt_socket_unit(struct store *store, int fd_count)
{
	socklen_t len = sizeof(store->address) - 1;

	/* Any others are from systemd's own store. Their clients must see the end. */
	for (int fd = SD_LISTEN_FDS_START + 1; fd < SD_LISTEN_FDS_START + fd_count; fd++) {
		shutdown(fd, SHUT_RDWR);
		close(fd);
	}
	store->listener = SD_LISTEN_FDS_START;
	if (sd_is_socket(store->listener, AF_UNIX, SOCK_SEQPACKET, true) > 0 &&
	    !getsockname(store->listener, (struct sockaddr *)&store->address, &len) &&
	    !evutil_make_socket_nonblocking(store->listener))
		return 0;
	log_error("systemd passed no UNIX socket of the kind ListenSequentialPacket");
	return -ENOTSOCK;
}

static int make_address(struct sockaddr_un *address, const char *path, const char *suffix)
{
	int r = unix_address(address, path, suffix);

	if (r < 0)
		log_error("%s: the path is too long for a socket (at most %zu bytes)", path,
			  sizeof(address->sun_path) - 1 - strlen(suffix));
	return r;
}

static int find_keeper(const struct store *store, const struct store_paths *paths,
		       struct keeper_address *keeper)
{
	const char *own_folder = getenv("RUNTIME_DIRECTORY");

	keeper->is_activated = paths->keeper_socket;
	if (keeper->is_activated)
		return make_address(&keeper->socket, paths->keeper_socket, "");
	if (store->listener < 0)
		return make_address(&keeper->socket, paths->control_socket, KEEPER_SUFFIX);
	/* The folder of a socket unit's socket may be root's. */
	return own_folder ? make_address(&keeper->socket, own_folder, "/" KEEPER_NAME)
			  : make_address(&keeper->socket, store->address.sun_path, KEEPER_SUFFIX);
}

static int claim_socket(struct store *store, const char *path)
{
	int r = make_address(&store->address, path, "");

	if (r < 0)
		return r;
	store->lock = socket_file_lock(path);
	return MIN(store->lock, 0);
}

static int find_listener(struct store *store, const struct config *config)
{
	const char *path = store->address.sun_path;
	AUTO_CLOSE int stored = fd_table_find(keeper_sync_table(store->sync), LISTENER_NAME);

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
	const struct fd_table *table = keeper_sync_table(store->sync);

	*contents = (struct store_contents){
		.fds = calloc(fd_table_count(table) + 1, sizeof(*contents->fds)),
		.listener = store->listener,
	};
	if (!contents->fds) {
		log_error("out of memory");
		return -ENOMEM;
	}
	FD_TABLE_FOREACH(entry, table)
		if (entry->stored.fd != store->listener)
			contents->fds[contents->count++] = entry->stored;
	return 0;
}

int store_open(struct store **opened, const struct store_paths *paths, const struct config *config,
	       struct event_base *events, struct store_contents *contents)
{
	struct store *store = malloc(sizeof(*store));
	int passed = sd_listen_fds(true);
	struct keeper_address keeper;

	if (!store) {
		log_error("out of memory");
		return -ENOMEM;
	}
	*store = (struct store){ .lock = -1, .listener = -1 };

	int r = passed > 0 ? adopt_socket_unit(store, passed) : 0;
	if (!r)
		r = find_keeper(store, paths, &keeper);
	if (!r && store->listener < 0)
		r = claim_socket(store, paths->control_socket);
	if (!r)
		r = keeper_sync_open(&store->sync, &keeper, events);
	if (!r)
		r = find_listener(store, config);
	if (!r)
		r = store_configure(store, config);
	if (!r)
		r = list_contents(store, contents);
	if (r < 0)
		store_close(store);
	else
		*opened = store;
	return r;
}

static void store_free(struct store *store, bool dismiss_keeper)
{
	keeper_sync_close(store->sync, dismiss_keeper);
	close_promptly(store->listener);
	close_if_valid(&store->lock);
	free(store);
}

void store_close(struct store *store)
{
	store_free(store, false);
}

void store_abandon(struct store *store)
{
	store_free(store, true);
}

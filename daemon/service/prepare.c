#include "daemon/service/prepare.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/crypto/key.h"
#include "daemon/crypto/key_access.h"
#include "daemon/service/boost.h"
#include "daemon/state/socket_file.h"
#include "proto/control.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* The copy of a key that is open to others is marked by its mode, so that the daemon refuses it. */
static mode_t mode_of_copy(int original, const struct stat *file)
{
	struct key_exposure exposure;

	if (!key_file_is_exposed(original, &exposure))
		return S_IRUSR | S_IWUSR;
	if (!(file->st_mode & S_IROTH))
		log_error("the key file is open to %s", exposure.who);
	return (file->st_mode & DEFFILEMODE) | S_IRUSR | S_IROTH;
}

/* The folder is the daemon's, so nothing in it is trusted: the copy is a new file, then renamed. */
static int copy_into(int folder, const char *name, int original)
{
	static const char temporary[] = ".draft";
	struct stat owner, file;

	unlinkat(folder, temporary, 0);

	AUTO_CLOSE int copy =
		openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (copy < 0 || fstat(folder, &owner) < 0 || fstat(original, &file) < 0)
		return -errno;
	if (owner.st_mode & (S_IRWXG | S_IRWXO))
		return -EPERM;
	if (sendfile(copy, original, NULL, (size_t)file.st_size) < 0 ||
	    fchown(copy, owner.st_uid, owner.st_gid) < 0 ||
	    fchmod(copy, mode_of_copy(original, &file)) < 0 ||
	    renameat(folder, temporary, folder, name) < 0)
		return -errno;
	return 0;
}

static int copy_key(const char *from, const char *to)
{
	AUTO_FREE char *parent = strdup(to), *name = strdup(to);

	if (!parent || !name)
		return -ENOMEM;

	AUTO_CLOSE int folder = open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return -errno;

	AUTO_CLOSE int original = open(from, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (original < 0 && errno != ENOENT)
		return -errno;
	if (original >= 0 && !key_file_is_null(from))
		return copy_into(folder, basename(name), original);
	unlinkat(folder, basename(name), 0);
	return 0;
}

int prepare(const struct options *options)
{
	static struct config config;

	log_set_level(LOG_CRIT);
	if (!config_load(&config, &options->sources))
		return EXIT_SUCCESS;
	log_set_level(LOG_INFO);
	if (options->unit)
		boost_unit(options->unit, &config);

	int r = copy_key(config.net.key_file, options->key_copy);
	if (r < 0)
		log_error("cannot copy %s to %s, whose folder must be private: %s",
			  config.net.key_file, options->key_copy, strerror(-r));
	else if (!access(control_socket_path(), F_OK))
		r = socket_file_permit(control_socket_path(), &config);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

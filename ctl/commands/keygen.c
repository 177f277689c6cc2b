#include "ctl/commands/command.h"
#include "ctl/output/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <resolv.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_BYTES = 32 };

/* Returns 0 or an errno. */
static int write_key(int fd)
{
	uint8_t key[KEY_BYTES];
	char text[2 * KEY_BYTES];

	if (getentropy(key, sizeof(key)) < 0)
		return errno;
	b64_ntop(key, sizeof(key), text, sizeof(text));

	int error = dprintf(fd, "%s\n", text) < 0 ? errno : 0;
	explicit_bzero(key, sizeof(key));
	explicit_bzero(text, sizeof(text));
	return error;
}

static int fail_to_create(const char *path, int error)
{
	if (error == EEXIST) {
		fail(0, "%s exists, and a key is never overwritten", path);
		advise("To add a key to it, append the output of `xportctl keygen -`.");
		return EXIT_FAILED;
	}
	fail(0, "%s: %s", path, strerror(error));
	if (error == EACCES)
		advise("Run it with sudo, or name a file of your own.");
	return EXIT_FAILED;
}

int run_keygen(const struct invocation *invocation)
{
	const char *path = invocation->operands[0];

	if (!strcmp(path, "-")) {
		int error = write_key(STDOUT_FILENO);

		return error ? fail(EXIT_FAILED, "standard output: %s", strerror(error)) : EXIT_OK;
	}

	umask(S_IRWXG | S_IRWXO);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return fail_to_create(path, errno);

	int error = write_key(fd);
	if (!error && fsync(fd) < 0)
		error = errno;
	close(fd);
	if (!error)
		return EXIT_OK;
	unlink(path);
	return fail_to_create(path, error);
}

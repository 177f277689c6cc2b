#include "ctl/output/owner.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void read_process_name(char *name, size_t cap, uint32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;

	ssize_t len = read(fd, name, cap);
	if (len > 0)
		name[len - 1] = '\0';
	close(fd);
}

/* Remembers its answers, since a directory service can be slow and most uids repeat. */
const char *user_name(uint32_t uid)
{
	static struct {
		uint32_t uid;
		char name[USER_NAME_MAX];
	} cache[256], *entry;

	entry = &cache[uid % (sizeof(cache) / sizeof(*cache))];
	if (*entry->name && entry->uid == uid)
		return entry->name;

	const struct passwd *user = getpwuid(uid);
	if (user)
		snprintf(entry->name, sizeof(entry->name), "%s", user->pw_name);
	else
		snprintf(entry->name, sizeof(entry->name), "%u", uid);
	entry->uid = uid;
	return entry->name;
}

struct owner owner_of(const Report__Endpoint *endpoint, const Report__Node *node)
{
	struct owner owner = { 0 };
	struct stat namespace;

	/* In another PID namespace the same number is some other process. */
	if (!endpoint->exited && !stat("/proc/self/ns/pid", &namespace) &&
	    namespace.st_ino == node->pid_namespace)
		read_process_name(owner.process, sizeof(owner.process), endpoint->pid);
	snprintf(owner.user, sizeof(owner.user), "%s", user_name(endpoint->uid));
	return owner;
}

#include "daemon/drivers/loader.h"
#include "daemon/base/util.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>

/* A daemon that runs from its build tree takes the module that was built with it. */
static void find_module(char path[PATH_MAX], const char *name)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	if (program) {
		snprintf(path, PATH_MAX, "%s/drivers/%s/%s.so", dirname(program), name, name);
		if (!access(path, F_OK))
			return;
	}
	snprintf(path, PATH_MAX, "%s/%s.so", DRIVER_DIR, name);
}

const struct driver *driver_load(const char *name, const char **why)
{
	char path[PATH_MAX];

	/* Or libraries that libfabric links take over SIGTERM and SIGSEGV as they load. */
	setenv("IPATH_NO_BACKTRACE", "1", 0);
	setenv("HFI_NO_BACKTRACE", "1", 0);
	find_module(path, name);

	void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct driver *driver = module ? dlsym(module, "xport_driver") : NULL;
	if (!driver) {
		*why = dlerror();
		return NULL;
	}
	if (strcmp(driver->version, XPORT_VERSION) != 0) {
		*why = "its module is from another version of xport";
		return NULL;
	}
	return driver;
}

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

void driver_prepare_environment(void)
{
	/* Or libraries that libfabric links take over SIGTERM and SIGSEGV as they load. */
	setenv("IPATH_NO_BACKTRACE", "1", 0);
	setenv("HFI_NO_BACKTRACE", "1", 0);
	/* Or our own provider would keep driver_unload() from unloading libfabric. */
	setenv("XPORT_IN_DAEMON", "1", 1);
	/* The drivers set these too. With the names there, that does not move the environment. */
	setenv("FI_VERBS_DGRAM_USE_NAME_SERVER", "0", 0);
	setenv("DAPL_DBG_TYPE", "0", 0);
}

void driver_unload(void **handle)
{
	if (*handle)
		dlclose(*handle);
	*handle = NULL;
}

const struct driver *driver_load(const char *name, void **handle, const char **why)
{
	char path[PATH_MAX];

	find_module(path, name);
	if (!*handle)
		*handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	const struct driver *driver = *handle ? dlsym(*handle, "xport_driver") : NULL;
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

#include "endpoint.h"

#include "address.h"
#include "arguments.h"
#include "values.h"

#include <string.h>

enum { NAMES_MAX = 65536, METHODS_MAX = 64 };

struct endpoint {
	PyObject ob_base;
	struct handle handle;
	PyObject *names;       /* a dict from text to Address */
	PyObject *last_sender; /* an Address, to use again while one sender streams; or NULL */
};

struct handle *endpoint_handle(PyObject *self)
{
	return &((struct endpoint *)self)->handle;
}

static PyObject *look_up(struct endpoint *endpoint, PyObject *text)
{
	PyObject *address = PyUnicode_Check(text) ? PyDict_GetItem(endpoint->names, text) : NULL;

	if (address)
		return Py_NewRef(address);
	address = address_parse(text);
	if (PyDict_Size(endpoint->names) >= NAMES_MAX)
		PyDict_Clear(endpoint->names);
	if (address && PyDict_SetItem(endpoint->names, text, address) < 0)
		Py_CLEAR(address);
	return address;
}

static PyObject *resolve(PyObject *self, PyObject *address)
{
	return address_value(address) ? Py_NewRef(address)
				      : look_up((struct endpoint *)self, address);
}

bool endpoint_resolve(PyObject *self, PyObject *address, struct xport_addr *addr)
{
	PyObject *resolved = resolve(self, address);

	if (!resolved)
		return false;
	*addr = *address_value(resolved);
	Py_DECREF(resolved);
	return true;
}

struct xport *endpoint_get(PyObject *self, PyObject *address, struct xport_addr *addr)
{
	return endpoint_resolve(self, address, addr) ? handle_get(endpoint_handle(self)) : NULL;
}

PyObject *endpoint_apply(PyObject *self, int (*call)(struct xport *, const struct xport_addr *),
			 PyObject *address)
{
	struct xport_addr addr;
	struct xport *ep = endpoint_get(self, address, &addr);

	return ep ? none_or_error(call(ep, &addr), &addr) : NULL;
}

static PyObject *needs_lookup(PyObject *self, PyObject *address)
{
	return PyBool_FromLong(PyUnicode_Check(address) &&
			       !PyDict_GetItem(((struct endpoint *)self)->names, address));
}

bool endpoint_forget_name(PyObject *self, PyObject *address)
{
	PyObject *names = ((struct endpoint *)self)->names;

	return !PyDict_GetItem(names, address) || !PyDict_DelItem(names, address);
}

PyObject *endpoint_pair_with_sender(PyObject *self, PyObject *first,
				    const struct xport_addr *sender)
{
	struct endpoint *endpoint = (struct endpoint *)self;
	PyObject *last = endpoint->last_sender;

	if (!first)
		return NULL;
	if (!last || memcmp(address_value(last), sender, sizeof(*sender)) != 0) {
		endpoint->last_sender = address_new(sender);
		Py_XDECREF(last);
	}

	/* Making the tuple may run the collector, and so another thread's receive. */
	PyObject *address = Py_XNewRef(endpoint->last_sender);
	PyObject *pair = address ? PyTuple_Pack(2, first, address) : NULL;
	Py_XDECREF(address);
	Py_DECREF(first);
	return pair;
}

/* For an option whose 0 asks for the default, and that has no value for "for ever". */
static int nonzero_int(int64_t value)
{
	return value < 0 || value > INT_MAX ? INT_MAX : (int)Py_MAX(value, 1);
}

static bool take_times(PyObject *connect_timeout, PyObject *spin, struct xport_options *options)
{
	int64_t connect_ms = 0, spin_us = 0;

	if (!argument_to_time(connect_timeout, "connect_timeout", 1e3, &connect_ms) ||
	    !argument_to_time(spin, "spin", 1e6, &spin_us))
		return false;
	if (connect_timeout)
		options->connect_timeout_ms = nonzero_int(connect_ms);
	if (spin && spin_us <= 0)
		options->spin_us = spin_us ? XPORT_SPIN_FOREVER : XPORT_SPIN_NEVER;
	else if (spin)
		options->spin_us = nonzero_int(spin_us);
	return true;
}

/* *@path keeps options->socket_path alive. The caller releases it, whatever the result. */
static bool take_options(PyObject *args, PyObject *kwargs, size_t *port,
			 struct xport_options *options, PyObject **path)
{
	static const char *names[] = { "port",	 "socket_path", "connect_timeout",
				       "spin",	 "flow_bytes",	"message_max",
				       "events", "allow",	NULL };
	PyObject *number = NULL, *socket_path = NULL, *connect_timeout = NULL, *spin = NULL,
		 *flow_bytes = NULL, *message_max = NULL, *events = NULL;
	size_t event_bits = 0;

	if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O$OOOOOOz:Endpoint", (char **)names,
					 &number, &socket_path, &connect_timeout, &spin,
					 &flow_bytes, &message_max, &events, &options->allow) ||
	    !argument_to_count(number, "port", 0, UINT16_MAX, port) ||
	    !take_times(argument_or_null(connect_timeout), argument_or_null(spin), options) ||
	    !argument_to_count(argument_or_null(flow_bytes), "flow_bytes", 1, PY_SSIZE_T_MAX,
			       &options->flow_bytes) ||
	    !argument_to_count(argument_or_null(message_max), "message_max", 1, XPORT_MESSAGE_MAX,
			       &options->message_max) ||
	    !argument_to_count(events, "events", 0, UINT32_MAX, &event_bits) ||
	    (argument_or_null(socket_path) && !PyUnicode_FSConverter(socket_path, path)))
		return false;
	options->events = event_bits;
	options->socket_path = *path ? PyBytes_AsString(*path) : NULL;
	return true;
}

static bool open_handle(struct handle *handle, PyObject *args, PyObject *kwargs)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport *ep = NULL;
	PyObject *path = NULL;
	size_t port = 0;

	if (take_options(args, kwargs, &port, &options, &path)) {
		PyThreadState *thread = PyEval_SaveThread();
		int r = xport_open(&ep, (uint16_t)port, &options);

		PyEval_RestoreThread(thread);
		if (r < 0)
			raise_error(r, NULL);
		else
			handle_init(handle, ep);
	}
	Py_XDECREF(path);
	return ep;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	PyObject *self = PyType_GenericAlloc(type, 0);
	struct endpoint *endpoint = (struct endpoint *)self;

	if (!self)
		return NULL;
	endpoint->names = PyDict_New();
	if (!endpoint->names || !open_handle(&endpoint->handle, args, kwargs))
		Py_CLEAR(self);
	return self;
}

static void destroy(PyObject *self)
{
	struct endpoint *endpoint = (struct endpoint *)self;
	PyTypeObject *type = Py_TYPE(self);

	handle_close(&endpoint->handle);
	Py_XDECREF(endpoint->names);
	Py_XDECREF(endpoint->last_sender);
	PyObject_Free(self);
	Py_DECREF(type);
}

static PyObject *close_endpoint(PyObject *self, PyObject *unused)
{
	handle_close(endpoint_handle(self));
	Py_RETURN_NONE;
}

static PyObject *enter(PyObject *self, PyObject *unused)
{
	return handle_get(endpoint_handle(self)) ? Py_NewRef(self) : NULL;
}

static PyObject *interrupt(PyObject *self, PyObject *unused)
{
	handle_interrupt(endpoint_handle(self));
	Py_RETURN_NONE;
}

static PyObject *get_fileno(PyObject *self, PyObject *unused)
{
	struct xport *ep = handle_get(endpoint_handle(self));
	int fd = ep ? xport_fd(ep) : -EBADF;

	return fd < 0 ? raise_error(fd, NULL) : PyLong_FromLong(fd);
}

static PyObject *get_address(PyObject *self, void *unused)
{
	struct xport *ep = handle_get(endpoint_handle(self));
	struct xport_addr addr;
	int r = ep ? xport_addr_self(ep, &addr) : -EBADF;

	return r < 0 ? raise_error(r, NULL) : address_new(&addr);
}

static PyObject *get_closed(PyObject *self, void *unused)
{
	return PyBool_FromLong(handle_is_closed(endpoint_handle(self)));
}

static const PyMethodDef own_methods[] = {
	{ "close", close_endpoint, METH_NOARGS,
	  "close($self)\n--\n\n"
	  "Release the port. What was sent is still delivered; flush() first to hear of a "
	  "failure.\n\n"
	  "Other threads' waits end with EBADF. A view or reservation that is outstanding stays\n"
	  "valid, and keeps the port until it is released." },
	{ "interrupt", interrupt, METH_NOARGS,
	  "interrupt($self)\n--\n\n"
	  "End every wait in progress with InterruptedError, or if there is none, the next." },
	{ "fileno", get_fileno, METH_NOARGS,
	  "fileno($self)\n--\n\n"
	  "A descriptor to poll for reading. When it fires, make calls with timeout=0 until a\n"
	  "receive raises TimeoutError, which arms it again." },
	{ "resolve", resolve, METH_O,
	  "resolve($self, address, /)\n--\n\n"
	  "The Address that this endpoint takes a text for. It asks DNS once, until reset()." },
	{ "_needs_lookup", needs_lookup, METH_O, NULL },
	{ "__enter__", enter, METH_NOARGS, NULL },
	{ "__exit__", close_endpoint, METH_VARARGS, NULL },
	{ 0 },
};

static PyGetSetDef properties[] = {
	{ "address", get_address, NULL, "This very endpoint, as seen from its own node." },
	{ "closed", get_closed, NULL, "Whether close() has been called." },
	{ 0 },
};

static const char doc[] =
	"Endpoint(port=0, *, socket_path=None, connect_timeout=None, spin=None, flow_bytes=None, "
	"message_max=None, events=0, allow=None)\n--\n\n"
	"One bound port, or any free one for 0, that sends and receives messages.\n\n"
	"The options are those of xport_open(3), with times in seconds; None gives the default.\n"
	"A timeout of None waits for ever and 0 never waits; running out raises TimeoutError.\n"
	"Any thread may call any method. Iterating receives until the endpoint is closed.";

static PyMethodDef *append_methods(PyMethodDef *to, const PyMethodDef *table)
{
	for (; table->ml_name; table++)
		*to++ = *table;
	return to;
}

int endpoint_add_type(PyObject *module, const PyMethodDef *const *tables, iternextfunc next)
{
	static PyMethodDef methods[METHODS_MAX];
	PyType_Slot slots[] = {
		{ Py_tp_doc, (void *)doc },   { Py_tp_new, construct },
		{ Py_tp_dealloc, destroy },   { Py_tp_iter, PyObject_SelfIter },
		{ Py_tp_iternext, next },     { Py_tp_methods, methods },
		{ Py_tp_getset, properties }, { 0 },
	};
	PyType_Spec spec = { "xport.Endpoint", sizeof(struct endpoint), 0,
			     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots };

	for (PyMethodDef *end = append_methods(methods, own_methods); *tables; tables++)
		end = append_methods(end, *tables);

	PyObject *type = PyType_FromSpec(&spec);
	int r = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
	Py_XDECREF(type);
	return r;
}

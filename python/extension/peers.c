/* Endpoint's methods about other endpoints: who they are, whom to hear, and what became of them. */
#include "address.h"
#include "arguments.h"
#include "endpoint.h"
#include "methods.h"
#include "values.h"

static PyObject *matches(METHOD_PARAMETERS)
{
	struct xport_addr named, sender;
	PyObject *values[2];

	if (!BIND(values, 2, "named", "sender") || !endpoint_resolve(self, values[0], &named))
		return NULL;

	struct xport *ep = endpoint_get(self, values[1], &sender);
	int r = ep ? xport_addr_match(ep, &named, &sender) : -EBADF;
	return r < 0 ? raise_error(r, NULL) : PyBool_FromLong(r);
}

static PyObject *export(PyObject *self, PyObject *address)
{
	struct xport_addr addr;
	struct xport *ep = endpoint_get(self, address, &addr);
	int r = ep ? xport_addr_export(ep, &addr) : -EBADF;

	return r < 0 ? raise_error(r, NULL) : address_new(&addr);
}

static PyObject *watch(PyObject *self, PyObject *peer)
{
	return endpoint_apply(self, xport_watch, peer);
}

static PyObject *unwatch(PyObject *self, PyObject *peer)
{
	return endpoint_apply(self, xport_unwatch, peer);
}

static PyObject *pause_sender(PyObject *self, PyObject *sender)
{
	return endpoint_apply(self, xport_pause, sender);
}

static PyObject *resume_sender(PyObject *self, PyObject *sender)
{
	return endpoint_apply(self, xport_resume, sender);
}

static PyObject *next_event(PyObject *self, PyObject *unused)
{
	struct xport *ep = handle_get(endpoint_handle(self));
	struct xport_event event;
	int r = ep ? xport_next_event(ep, &event) : -EBADF;

	if (r == -EAGAIN)
		Py_RETURN_NONE;
	if (r < 0)
		return raise_error(r, NULL);
	return value_new("Event", "NNN", value_new("EventType", "(i)", (int)event.type),
			 address_new(&event.addr), error_new(event.error, &event.addr));
}

const PyMethodDef peer_methods[] = {
	METHOD_ROW("matches", matches,
		   "matches($self, named, sender)\n--\n\n"
		   "Whether a sender is the endpoint that an address such as 'node2:7000' names."),
	{ "export", export, METH_O,
	  "export($self, address, /)\n--\n\n"
	  "The same address in a form that other nodes can use, with this node for 'local'." },
	{ "watch", watch, METH_O,
	  "watch($self, peer, /)\n--\n\nAsk for one GONE event when a peer is gone." },
	{ "unwatch", unwatch, METH_O, "unwatch($self, peer, /)\n--\n\nTake back a watch()." },
	{ "pause", pause_sender, METH_O,
	  "pause($self, sender, /)\n--\n\nLeave one sender's messages queued, while others go "
	  "on." },
	{ "resume", resume_sender, METH_O, "resume($self, sender, /)\n--\n\nTake back a pause()." },
	{ "next_event", next_event, METH_NOARGS,
	  "next_event($self)\n--\n\nTake the oldest Event, or None. It never waits." },
	{ 0 },
};

/* Endpoint's methods that send, and those that look after its flows. */
#include "arguments.h"
#include "endpoint.h"
#include "loan.h"
#include "methods.h"
#include "values.h"

struct outgoing {
	struct xport_addr to;
	void *bytes;
	size_t len;
	struct buffer_list list;
	struct handle *handle;
};

static ssize_t try_send(struct xport *ep, void *arguments, int timeout_ms)
{
	const struct outgoing *out = arguments;

	return xport_send(ep, &out->to, out->bytes, out->len, timeout_ms);
}

static PyObject *send_one(METHOD_PARAMETERS)
{
	struct outgoing out;
	struct timeout timeout;
	PyObject *values[3];
	Py_buffer buffer;

	if (!BIND(values, 2, "to", "data", "timeout") || !timeout_from(values[2], &timeout) ||
	    !endpoint_resolve(self, values[0], &out.to) ||
	    !argument_to_buffer(values[1], false, &buffer))
		return NULL;
	out.bytes = buffer.buf;
	out.len = (size_t)buffer.len;

	ssize_t r = handle_call(endpoint_handle(self), try_send, &out, out.len, &timeout);
	PyBuffer_Release(&buffer);
	return none_or_error(r, &out.to);
}

static ssize_t try_sendv(struct xport *ep, void *arguments, int timeout_ms)
{
	const struct outgoing *out = arguments;

	return xport_sendv(ep, &out->to, out->list.parts, out->list.count, timeout_ms);
}

static PyObject *send_parts(METHOD_PARAMETERS)
{
	struct outgoing out;
	struct timeout timeout;
	PyObject *values[3];

	if (!BIND(values, 2, "to", "parts", "timeout") || !timeout_from(values[2], &timeout) ||
	    !endpoint_resolve(self, values[0], &out.to) ||
	    !argument_to_buffers(values[1], false, &out.list))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), try_sendv, &out, out.list.bytes, &timeout);
	buffer_list_release(&out.list);
	return none_or_error(r, &out.to);
}

static ssize_t try_reserve(struct xport *ep, void *arguments, int timeout_ms)
{
	struct outgoing *out = arguments;
	int r = xport_reserve(ep, &out->to, out->len, &out->bytes, timeout_ms);

	if (!r)
		handle_pin(out->handle);
	return r;
}

static PyObject *reserve(METHOD_PARAMETERS)
{
	struct outgoing out = { .handle = endpoint_handle(self) };
	struct timeout timeout;
	PyObject *values[3];

	if (!BIND(values, 2, "to", "size", "timeout") || !timeout_from(values[2], &timeout) ||
	    !endpoint_resolve(self, values[0], &out.to) ||
	    !argument_to_count(values[1], "size", 0, XPORT_MESSAGE_MAX, &out.len))
		return NULL;

	ssize_t r = handle_call(out.handle, try_reserve, &out, out.len, &timeout);
	if (r < 0)
		return raise_error(r, &out.to);
	return value_new("Reservation", "(N)",
			 loan_new(self, LOAN_RESERVATION, out.bytes, out.len));
}

static ssize_t try_flush(struct xport *ep, void *to, int timeout_ms)
{
	return xport_flush(ep, to, timeout_ms);
}

static PyObject *flush(METHOD_PARAMETERS)
{
	struct xport_addr addr;
	struct timeout timeout;
	PyObject *values[2];

	if (!BIND(values, 0, "to", "timeout") || !timeout_from(values[1], &timeout))
		return NULL;

	struct xport_addr *to = argument_or_null(values[0]) ? &addr : NULL;
	if (to && !endpoint_resolve(self, values[0], to))
		return NULL;
	return none_or_error(handle_call(endpoint_handle(self), try_flush, to, 0, &timeout), to);
}

static PyObject *reset(PyObject *self, PyObject *to)
{
	PyObject *none = endpoint_apply(self, xport_reset, to);

	/* The name may have failed because its host has moved. */
	if (none && !endpoint_forget_name(self, to))
		Py_CLEAR(none);
	return none;
}

static PyObject *flow_state(PyObject *self, PyObject *address)
{
	struct xport_flow_state state;
	struct xport_addr to;
	struct xport *ep = endpoint_get(self, address, &to);

	if (!ep)
		return NULL;

	int r = xport_flow_state(ep, &to, &state);
	if (r < 0)
		return raise_error(r, &to);
	return value_new("FlowState", "KKKN", (unsigned long long)state.sent,
			 (unsigned long long)state.confirmed,
			 (unsigned long long)state.queued_bytes, error_new(state.error, &to));
}

const PyMethodDef send_methods[] = {
	METHOD_ROW(
		"send", send_one,
		"send($self, to, data, timeout=None)\n--\n\n"
		"Send the bytes of any contiguous buffer as one message, whole or not at all.\n\n"
		"It waits only while the flow is full. A flow's failure is raised by later sends\n"
		"and by flush(), until reset()."),
	METHOD_ROW("sendv", send_parts,
		   "sendv($self, to, parts, timeout=None)\n--\n\n"
		   "Send several buffers as one message, without joining them first."),
	METHOD_ROW("reserve", reserve,
		   "reserve($self, to, size, timeout=None)\n--\n\n"
		   "Borrow room to build a message in place. Returns a Reservation."),
	METHOD_ROW("flush", flush,
		   "flush($self, to=None, timeout=None)\n--\n\n"
		   "Wait until all sent so far, to one address or to any, is in its receiver's "
		   "queue."),
	{ "reset", reset, METH_O,
	  "reset($self, to, /)\n--\n\nDrop a flow's backlog and clear its failure." },
	{ "flow_state", flow_state, METH_O,
	  "flow_state($self, to, /)\n--\n\nThe FlowState of the flow to an address." },
	{ 0 },
};

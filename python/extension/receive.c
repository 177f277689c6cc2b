/* Endpoint's methods that receive. */
#include "address.h"
#include "arguments.h"
#include "endpoint.h"
#include "loan.h"
#include "methods.h"
#include "values.h"

/* A message's length is not known before it is received. Up to these sizes it is faster to copy it
 * twice than to ask. */
enum { SMALL_BYTES = 4096, BATCH_SLOT_BYTES = 1024 };
enum { BATCH_MAX = 64 };

struct incoming {
	struct xport_addr from;
	void *bytes;
	size_t cap;
	struct buffer_list list;
	struct handle *handle;
};

static PyObject *raise_for(PyObject *self, ssize_t error, const struct xport_addr *from)
{
	struct xport_subscription_state state;
	struct handle *handle = endpoint_handle(self);

	if (error != -EOVERFLOW)
		return raise_error(error, NULL);
	if (handle_is_closed(handle) ||
	    xport_subscription_state(handle_get(handle), from, &state) < 0)
		state.last_gap = XPORT_MISSED_UNKNOWN;
	return raise_value(value_new("FeedGap", "NN", address_new(from),
				     state.last_gap == XPORT_MISSED_UNKNOWN
					     ? Py_NewRef(Py_None)
					     : PyLong_FromUnsignedLongLong(state.last_gap)));
}

static PyObject *size_and_sender(PyObject *self, ssize_t result, const struct xport_addr *from)
{
	if (result < 0)
		return raise_for(self, result, from);
	return endpoint_pair_with_sender(self, PyLong_FromSsize_t(result), from);
}

static PyObject *copy_and_sender(PyObject *self, const void *bytes, size_t len,
				 const struct xport_addr *from)
{
	return endpoint_pair_with_sender(self, PyBytes_FromStringAndSize(bytes, (Py_ssize_t)len),
					 from);
}

static ssize_t try_recv(struct xport *ep, void *arguments, int timeout_ms)
{
	struct incoming *in = arguments;

	return xport_recv(ep, &in->from, in->bytes, in->cap, timeout_ms);
}

static ssize_t try_peek(struct xport *ep, void *from, int timeout_ms)
{
	return xport_peek(ep, from, timeout_ms);
}

/* Receives straight into a bytes object, and sets *@pair if the result is 0 or more. */
static ssize_t receive_large(PyObject *self, struct incoming *in, PyObject **pair)
{
	struct handle *handle = endpoint_handle(self);
	ssize_t len = handle_call(handle, try_peek, &in->from, 0, TIMEOUT_ZERO);

	if (len < 0)
		return len;

	PyObject *data = PyBytes_FromStringAndSize(NULL, len);
	if (!data)
		return -ENOMEM;
	in->bytes = PyBytes_AsString(data);
	in->cap = (size_t)len;

	ssize_t r = handle_call(handle, try_recv, in, in->cap, TIMEOUT_ZERO);
	if (r == len)
		*pair = endpoint_pair_with_sender(self, Py_NewRef(data), &in->from);
	else if (r >= 0)
		*pair = copy_and_sender(self, in->bytes, (size_t)r, &in->from);
	Py_DECREF(data);
	return r;
}

static PyObject *receive(PyObject *self, struct timeout *timeout)
{
	char small[SMALL_BYTES];
	struct incoming in;
	PyObject *pair = NULL;
	ssize_t r;

	/* It goes round again if another thread takes the large message first. */
	do {
		in.bytes = small;
		in.cap = sizeof(small);
		r = handle_call(endpoint_handle(self), try_recv, &in, in.cap, timeout);
		if (r >= 0)
			return copy_and_sender(self, small, (size_t)r, &in.from);
		if (r != -EMSGSIZE)
			break;
		r = receive_large(self, &in, &pair);
	} while (r == -EAGAIN || r == -EMSGSIZE);
	return r < 0 ? raise_for(self, r, &in.from) : pair;
}

static PyObject *recv_bytes(METHOD_PARAMETERS)
{
	struct timeout timeout;
	PyObject *seconds;

	if (!BIND(&seconds, 0, "timeout") || !timeout_from(seconds, &timeout))
		return NULL;
	return receive(self, &timeout);
}

PyObject *receive_next(PyObject *self)
{
	struct timeout forever;

	timeout_from(NULL, &forever);

	PyObject *pair = receive(self, &forever);
	if (!pair && handle_is_closed(endpoint_handle(self)) &&
	    PyErr_ExceptionMatches(PyExc_OSError))
		PyErr_Clear();
	return pair;
}

static PyObject *recv_into(METHOD_PARAMETERS)
{
	struct timeout timeout;
	struct incoming in;
	PyObject *values[2];
	Py_buffer buffer;

	if (!BIND(values, 1, "buffer", "timeout") || !timeout_from(values[1], &timeout) ||
	    !argument_to_buffer(values[0], true, &buffer))
		return NULL;
	in.bytes = buffer.buf;
	in.cap = (size_t)buffer.len;

	ssize_t r = handle_call(endpoint_handle(self), try_recv, &in, in.cap, &timeout);
	PyBuffer_Release(&buffer);
	return size_and_sender(self, r, &in.from);
}

static ssize_t try_recvv(struct xport *ep, void *arguments, int timeout_ms)
{
	struct incoming *in = arguments;

	return xport_recvv(ep, &in->from, in->list.parts, in->list.count, timeout_ms);
}

static PyObject *recvv_into(METHOD_PARAMETERS)
{
	struct timeout timeout;
	struct incoming in;
	PyObject *values[2];

	if (!BIND(values, 1, "buffers", "timeout") || !timeout_from(values[1], &timeout) ||
	    !argument_to_buffers(values[0], true, &in.list))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), try_recvv, &in, in.list.bytes, &timeout);
	buffer_list_release(&in.list);
	return size_and_sender(self, r, &in.from);
}

struct batch {
	size_t count;
	struct xport_message messages[BATCH_MAX];
	char slots[BATCH_MAX][BATCH_SLOT_BYTES];
};

static ssize_t try_batch(struct xport *ep, void *arguments, int timeout_ms)
{
	struct batch *batch = arguments;

	return xport_recv_batch(ep, batch->messages, batch->count, timeout_ms);
}

static PyObject *receive_batch(PyObject *self, struct batch *batch, struct timeout *timeout)
{
	for (size_t i = 0; i < batch->count; i++) {
		batch->messages[i].buf = batch->slots[i];
		batch->messages[i].cap = BATCH_SLOT_BYTES;
	}

	ssize_t count = handle_call(endpoint_handle(self), try_batch, batch, 0, timeout);
	if (count == -EMSGSIZE)
		return Py_BuildValue("[N]", receive(self, timeout));
	if (count < 0)
		return raise_for(self, count, &batch->messages[0].from);

	PyObject *list = PyList_New(count);
	for (ssize_t i = 0; list && i < count; i++) {
		const struct xport_message *message = &batch->messages[i];
		PyObject *pair = copy_and_sender(self, message->buf, message->len, &message->from);

		if (!pair || PyList_SetItem(list, i, pair) < 0)
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *recv_batch(METHOD_PARAMETERS)
{
	size_t count = BATCH_MAX;
	struct timeout timeout;
	PyObject *values[2];

	if (!BIND(values, 0, "count", "timeout") || !timeout_from(values[1], &timeout) ||
	    !argument_to_count(values[0], "count", 1, PY_SSIZE_T_MAX, &count))
		return NULL;

	struct batch *batch = PyMem_Malloc(sizeof(*batch));
	if (!batch)
		return PyErr_NoMemory();
	batch->count = Py_MIN(count, BATCH_MAX);

	PyObject *list = receive_batch(self, batch, &timeout);
	PyMem_Free(batch);
	return list;
}

static PyObject *call_for_size(PyObject *self, handle_attempt *attempt, PyObject *seconds)
{
	struct timeout timeout;
	struct xport_addr from;

	if (!timeout_from(seconds, &timeout))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), attempt, &from, 0, &timeout);
	return size_and_sender(self, r, &from);
}

static PyObject *peek(METHOD_PARAMETERS)
{
	PyObject *seconds;

	return BIND(&seconds, 0, "timeout") ? call_for_size(self, try_peek, seconds) : NULL;
}

struct polling {
	struct xport_addr from;
	int64_t length_ns;
};

static ssize_t try_poll(struct xport *ep, void *arguments, int timeout_ms)
{
	struct polling *polling = arguments;
	int64_t start_ns = 0, waited_ns = 0;
	ssize_t r;

	while ((r = xport_peek(ep, &polling->from, XPORT_POLL)) == -EAGAIN &&
	       waited_ns < polling->length_ns) {
		start_ns = start_ns ?: monotonic_ns();
		xport_yield(ep);
		waited_ns = monotonic_ns() - start_ns;
	}
	return r < 0 ? r : (waited_ns + 999) / 1000;
}

/* For asyncio: spins until a message is there, and returns the microseconds it took, or None. */
static PyObject *poll_for(PyObject *self, PyObject *seconds)
{
	struct polling polling;

	if (!argument_to_time(seconds, "spin", 1e9, &polling.length_ns))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), try_poll, &polling, 0, TIMEOUT_ZERO);
	if (r == -EAGAIN)
		Py_RETURN_NONE;
	return r < 0 ? raise_for(self, r, &polling.from) : PyLong_FromSsize_t(r);
}

static ssize_t try_discard(struct xport *ep, void *from, int timeout_ms)
{
	return xport_discard(ep, from, timeout_ms);
}

static PyObject *discard(METHOD_PARAMETERS)
{
	PyObject *seconds;

	return BIND(&seconds, 0, "timeout") ? call_for_size(self, try_discard, seconds) : NULL;
}

static ssize_t try_view(struct xport *ep, void *arguments, int timeout_ms)
{
	struct incoming *in = arguments;
	ssize_t len = xport_view(ep, &in->from, (const void **)&in->bytes, timeout_ms);

	if (len >= 0)
		handle_pin(in->handle);
	return len;
}

static PyObject *view(METHOD_PARAMETERS)
{
	struct incoming in = { .handle = endpoint_handle(self) };
	struct timeout timeout;
	PyObject *seconds;

	if (!BIND(&seconds, 0, "timeout") || !timeout_from(seconds, &timeout))
		return NULL;

	/* A message that came in pieces is copied together. */
	ssize_t len = handle_call(in.handle, try_view, &in, HANDLE_SLOW, &timeout);
	if (len < 0)
		return raise_for(self, len, &in.from);

	PyObject *loan = loan_new(self, LOAN_VIEW, in.bytes, (size_t)len);
	PyObject *memory = loan ? PyMemoryView_FromObject(loan) : NULL;
	Py_XDECREF(loan);
	return endpoint_pair_with_sender(self, memory, &in.from);
}

const PyMethodDef receive_methods[] = {
	METHOD_ROW("recv", recv_bytes,
		   "recv($self, timeout=None)\n--\n\n"
		   "Receive the next message from any sender. Returns (bytes, sender).\n\n"
		   "Every receive may also raise EventPending, and for a subscriber FeedGap."),
	METHOD_ROW("recv_into", recv_into,
		   "recv_into($self, buffer, timeout=None)\n--\n\n"
		   "Receive into a writable, contiguous buffer. Returns (size, sender).\n\n"
		   "A message that does not fit raises EMSGSIZE, and stays queued."),
	METHOD_ROW("recvv_into", recvv_into,
		   "recvv_into($self, buffers, timeout=None)\n--\n\n"
		   "Receive one message into several buffers in turn. Returns (size, sender)."),
	METHOD_ROW(
		"recv_batch", recv_batch,
		"recv_batch($self, count=64, timeout=None)\n--\n\n"
		"Wait for one message, and take up to count. Returns a list of (bytes, sender)."),
	METHOD_ROW("peek", peek,
		   "peek($self, timeout=None)\n--\n\n"
		   "The (size, sender) of the next message, which stays queued."),
	METHOD_ROW("discard", discard,
		   "discard($self, timeout=None)\n--\n\n"
		   "Drop the next message unread. Returns (size, sender)."),
	METHOD_ROW(
		"view", view,
		"view($self, timeout=None)\n--\n\n"
		"Borrow the next message where it lies. Returns (memoryview, sender).\n\n"
		"Receives raise EBUSY until the memoryview is released, and with it every slice\n"
		"and array that was made from it."),
	{ "_poll", poll_for, METH_O, NULL },
	{ 0 },
};

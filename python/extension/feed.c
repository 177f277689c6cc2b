/* Endpoint's methods for feeds. */
#include "address.h"
#include "arguments.h"
#include "endpoint.h"
#include "methods.h"
#include "values.h"

enum { SUBSCRIBERS_GUESS = 64 };

struct request {
	struct xport_addr feed;
	struct xport_subscribe_options options;
	struct xport_subscriber *subscribers;
	size_t count;
};

struct publication {
	size_t topic;
	struct xport_feed_options options;
	struct xport_addr feed;
};

static ssize_t try_publish(struct xport *ep, void *arguments, int timeout_ms)
{
	struct publication *new = arguments;

	return xport_publish(ep, (uint16_t) new->topic, &new->options, &new->feed);
}

static PyObject *publish(METHOD_PARAMETERS)
{
	struct publication new = { .options = XPORT_FEED_OPTIONS_INIT };
	int64_t max_lag_ms = new.options.max_lag_ms;
	PyObject *values[3];

	if (!BIND(values, 1, "topic", "log_bytes", "max_lag") ||
	    !argument_to_count(values[0], "topic", 1, UINT16_MAX, &new.topic) ||
	    !argument_to_count(argument_or_null(values[1]), "log_bytes", 1, PY_SSIZE_T_MAX,
			       &new.options.log_bytes) ||
	    !argument_to_time(argument_or_null(values[2]), "max_lag", 1e3, &max_lag_ms))
		return NULL;
	new.options.max_lag_ms = values[2] == Py_None ? -1 : (int)Py_MIN(max_lag_ms, INT_MAX);

	/* It waits for the daemon, with a timeout of its own. */
	ssize_t r =
		handle_call(endpoint_handle(self), try_publish, &new, HANDLE_SLOW, TIMEOUT_ZERO);
	return r < 0 ? raise_error(r, NULL) : address_new(&new.feed);
}

static PyObject *unpublish(PyObject *self, PyObject *feed)
{
	return endpoint_apply(self, xport_unpublish, feed);
}

static bool to_place(PyObject *value, const char *name, enum xport_feed_place *place)
{
	if (!value)
		return true;
	if (PyUnicode_Check(value) && !PyUnicode_CompareWithASCIIString(value, "newest"))
		*place = XPORT_FEED_NEWEST;
	else if (PyUnicode_Check(value) && !PyUnicode_CompareWithASCIIString(value, "oldest"))
		*place = XPORT_FEED_OLDEST;
	else
		return PyErr_Format(PyExc_ValueError, "%s must be 'newest' or 'oldest', not %R",
				    name, value);
	return true;
}

static ssize_t try_subscribe(struct xport *ep, void *arguments, int timeout_ms)
{
	const struct request *request = arguments;

	return xport_subscribe(ep, &request->feed, &request->options, timeout_ms);
}

static PyObject *subscribe(METHOD_PARAMETERS)
{
	struct request request = { .options = XPORT_SUBSCRIBE_OPTIONS_INIT };
	struct timeout timeout;
	PyObject *values[4];

	if (!BIND(values, 1, "feed", "start", "resume", "timeout") ||
	    !to_place(values[1], "start", &request.options.start) ||
	    !to_place(values[2], "resume", &request.options.resume) ||
	    !timeout_from(values[3], &timeout) || !endpoint_resolve(self, values[0], &request.feed))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), try_subscribe, &request, 0, &timeout);
	return r < 0 ? raise_error(r, &request.feed) : address_new(&request.feed);
}

static PyObject *unsubscribe(PyObject *self, PyObject *feed)
{
	return endpoint_apply(self, xport_unsubscribe, feed);
}

static PyObject *subscription_state(PyObject *self, PyObject *address)
{
	struct xport_subscription_state state;
	struct xport_addr feed;
	struct xport *ep = endpoint_get(self, address, &feed);

	if (!ep)
		return NULL;

	int r = xport_subscription_state(ep, &feed, &state);
	if (r < 0)
		return raise_error(r, &feed);
	return value_new("SubscriptionState", "KKKNN", (unsigned long long)state.received,
			 (unsigned long long)state.missed, (unsigned long long)state.gaps,
			 PyBool_FromLong(state.has_publisher), error_new(state.error, &feed));
}

static ssize_t try_await(struct xport *ep, void *arguments, int timeout_ms)
{
	const struct request *request = arguments;

	return xport_await_subscribers(ep, &request->feed, (unsigned)request->count, timeout_ms);
}

static PyObject *await_subscribers(METHOD_PARAMETERS)
{
	struct request request = { .count = 1 };
	struct timeout timeout;
	PyObject *values[3];

	if (!BIND(values, 1, "feed", "count", "timeout") ||
	    !argument_to_count(values[1], "count", 0, INT_MAX, &request.count) ||
	    !timeout_from(values[2], &timeout) || !endpoint_resolve(self, values[0], &request.feed))
		return NULL;

	ssize_t r = handle_call(endpoint_handle(self), try_await, &request, 0, &timeout);
	return r < 0 ? raise_error(r, &request.feed) : PyLong_FromSsize_t(r);
}

static ssize_t try_list(struct xport *ep, void *arguments, int timeout_ms)
{
	const struct request *request = arguments;

	return xport_subscribers(ep, &request->feed, request->subscribers, request->count,
				 timeout_ms);
}

static PyObject *list_of(const struct xport_subscriber *subscribers, ssize_t count)
{
	PyObject *list = PyList_New(count);

	for (ssize_t i = 0; list && i < count; i++) {
		const struct xport_subscriber *each = &subscribers[i];
		PyObject *item =
			value_new("Subscriber", "NKKN", address_new(&each->addr),
				  (unsigned long long)each->lag, (unsigned long long)each->missed,
				  PyBool_FromLong(each->left_behind));

		if (!item || PyList_SetItem(list, i, item) < 0)
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *subscribers(METHOD_PARAMETERS)
{
	struct request request = { 0 };
	ssize_t r = SUBSCRIBERS_GUESS;
	struct timeout timeout;
	PyObject *values[2];

	if (!BIND(values, 1, "feed", "timeout") || !timeout_from(values[1], &timeout) ||
	    !endpoint_resolve(self, values[0], &request.feed))
		return NULL;
	while (r > (ssize_t)request.count) {
		PyMem_Free(request.subscribers);
		request.count = (size_t)r;
		request.subscribers = PyMem_Calloc(request.count, sizeof(*request.subscribers));
		if (!request.subscribers)
			return PyErr_NoMemory();
		r = handle_call(endpoint_handle(self), try_list, &request, 0, &timeout);
	}

	PyObject *list = r < 0 ? raise_error(r, &request.feed) : list_of(request.subscribers, r);
	PyMem_Free(request.subscribers);
	return list;
}

const PyMethodDef feed_methods[] = {
	METHOD_ROW("publish", publish,
		   "publish($self, topic, log_bytes=None, max_lag=1.0)\n--\n\n"
		   "Start a feed. Returns its Address, to which this endpoint then sends.\n\n"
		   "When its log is full, a send waits for those subscribers that are less than\n"
		   "max_lag seconds behind: 0 for none, None for all."),
	{ "unpublish", unpublish, METH_O, "unpublish($self, feed, /)\n--\n\nEnd a feed." },
	METHOD_ROW("subscribe", subscribe,
		   "subscribe($self, feed, start='newest', resume='newest', timeout=None)\n--\n\n"
		   "Wait until all that is published from now on will be received. Returns the\n"
		   "Address that the feed's messages have as their sender.\n\n"
		   "start says where to join the log, and resume where to go on after a FeedGap:\n"
		   "'newest' or 'oldest'. After a timeout the subscription is still pending."),
	{ "unsubscribe", unsubscribe, METH_O,
	  "unsubscribe($self, feed, /)\n--\n\nEnd a subscription, pending or not." },
	{ "subscription_state", subscription_state, METH_O,
	  "subscription_state($self, feed, /)\n--\n\nThe SubscriptionState for a feed." },
	METHOD_ROW("await_subscribers", await_subscribers,
		   "await_subscribers($self, feed, count=1, timeout=None)\n--\n\n"
		   "Wait until a feed of this endpoint has count subscribers. Returns how many."),
	METHOD_ROW("subscribers", subscribers,
		   "subscribers($self, feed, timeout=None)\n--\n\n"
		   "A list with a Subscriber for each that a feed of this endpoint has."),
	{ 0 },
};

/* Methods' arguments, from Python's values to C's. Each function that returns false has raised. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Methods take their arguments as a vector, which saves a tuple and a dict for each message. */
#define METHOD_PARAMETERS PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames
#define METHOD_ROW(name, function, doc)                                                            \
	{                                                                                          \
		name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, doc  \
	}
/* Within a method: fills @values in the order of the names given. One that is left out is NULL. */
#define BIND(values, required, ...)                                                                \
	arguments_bind(values, required, (const char *const[]){ __VA_ARGS__, NULL }, args, nargs,  \
		       kwnames)

bool arguments_bind(PyObject **values, Py_ssize_t required, const char *const *names,
		    PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);

/* For an argument that may be None. */
static inline PyObject *argument_or_null(PyObject *value)
{
	return value == Py_None ? NULL : value;
}

/* These two leave the result alone if the value is NULL. */
bool argument_to_count(PyObject *value, const char *name, size_t least, size_t most, size_t *count);
/* Seconds, rounded up to 1 / @per_second. Infinity, and all that is over INT64_MAX, give -1. */
bool argument_to_time(PyObject *value, const char *name, double per_second, int64_t *time);

/* The caller releases @buffer. */
bool argument_to_buffer(PyObject *value, bool writable, Py_buffer *buffer);

struct buffer_list {
	size_t count, bytes;
	Py_buffer *buffers;
	struct iovec *parts;
};

/* Takes any iterable of buffers. The caller releases @list if this succeeds. */
bool argument_to_buffers(PyObject *value, bool writable, struct buffer_list *list);
void buffer_list_release(struct buffer_list *list);

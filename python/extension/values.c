#include "values.h"

static PyObject *module;

int values_init(void)
{
	module = PyImport_ImportModule("xport._values");
	return module ? 0 : -1;
}

PyObject *values_module(void)
{
	return module;
}

static const char *describe(int number)
{
	switch (number) {
	case EAGAIN:
		return "timed out";
	case EBADF:
		return "the endpoint is closed";
	case EBUSY:
		return "a reservation or view is outstanding, or a slice or array made from one";
	default:
		return xport_strerror(number);
	}
}

PyObject *error_new(int error, const struct xport_addr *about)
{
	/* OSError picks its own subclass by the number, but would make EAGAIN a BlockingIOError. */
	PyObject *type = error == -EAGAIN ? PyExc_TimeoutError : PyExc_OSError;
	char text[XPORT_ADDR_TEXT_MAX];

	if (!error)
		Py_RETURN_NONE;
	if (error == -ENOMSG)
		return value_new("EventPending", "is", -error, describe(-error));
	if (about && xport_addr_format(about, text, sizeof(text)) >= 0)
		return PyObject_CallFunction(type, "iss", -error, describe(-error), text);
	return PyObject_CallFunction(type, "is", -error, describe(-error));
}

PyObject *raise_value(PyObject *exception)
{
	if (exception)
		PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_XDECREF(exception);
	return NULL;
}

PyObject *raise_error(ssize_t error, const struct xport_addr *about)
{
	return PyErr_Occurred() ? NULL : raise_value(error_new((int)error, about));
}

PyObject *none_or_error(ssize_t result, const struct xport_addr *about)
{
	return result < 0 ? raise_error(result, about) : Py_NewRef(Py_None);
}

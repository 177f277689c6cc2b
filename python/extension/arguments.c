#include "arguments.h"

static bool bind_keyword(PyObject **values, const char *const *names, PyObject *keyword,
			 PyObject *value)
{
	for (size_t i = 0; names[i]; i++) {
		if (PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
			continue;
		if (values[i])
			return PyErr_Format(PyExc_TypeError, "got two values for %R", keyword);
		values[i] = value;
		return true;
	}
	return PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R", keyword);
}

bool arguments_bind(PyObject **values, Py_ssize_t required, const char *const *names,
		    PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
	Py_ssize_t count = 0;

	for (; names[count]; count++)
		values[count] = count < nargs ? args[count] : NULL;
	if (nargs > count)
		return PyErr_Format(PyExc_TypeError, "expected at most %zd arguments, got %zd",
				    count, nargs);
	for (Py_ssize_t i = 0; kwnames && i < PyTuple_Size(kwnames); i++)
		if (!bind_keyword(values, names, PyTuple_GetItem(kwnames, i), args[nargs + i]))
			return false;
	for (Py_ssize_t i = nargs; i < required; i++)
		if (!values[i])
			return PyErr_Format(PyExc_TypeError, "missing the argument '%s'", names[i]);
	return true;
}

bool argument_to_count(PyObject *value, const char *name, size_t least, size_t most, size_t *count)
{
	if (!value)
		return true;

	Py_ssize_t number = PyNumber_AsSsize_t(value, NULL);
	if (number == -1 && PyErr_Occurred())
		return false;
	if (number < 0 || (size_t)number < least || (size_t)number > most)
		return PyErr_Format(PyExc_ValueError, "%s must be %zu to %zu, not %R", name, least,
				    most, value);
	*count = (size_t)number;
	return true;
}

bool argument_to_time(PyObject *value, const char *name, double per_second, int64_t *time)
{
	if (!value)
		return true;

	double units = PyFloat_AsDouble(value) * per_second;
	if (units >= 0x1p63) {
		*time = -1;
	} else if (units >= 0) {
		*time = (int64_t)units;
		*time += (double)*time < units;
	} else if (!PyErr_Occurred()) {
		PyErr_Format(PyExc_ValueError, "%s must be 0 or more seconds, not %R", name, value);
	}
	return units >= 0;
}

/* @format is in the struct module's language, where names stand between colons. */
static bool holds_objects(const char *format)
{
	for (bool in_name = false; format && *format; format++) {
		in_name ^= *format == ':';
		if (*format == 'O' && !in_name)
			return true;
	}
	return false;
}

bool argument_to_buffer(PyObject *value, bool writable, Py_buffer *buffer)
{
	if (PyObject_GetBuffer(value, buffer, PyBUF_RECORDS_RO) < 0) {
		/* NumPy has no format for its dates. */
		PyErr_Clear();
		if (PyObject_GetBuffer(value, buffer, PyBUF_STRIDES) < 0)
			return false;
	}
	if (holds_objects(buffer->format))
		PyErr_SetString(PyExc_BufferError,
				"the buffer holds pointers to Python objects, not data");
	else if (!PyBuffer_IsContiguous(buffer, 'A'))
		PyErr_SetString(PyExc_BufferError,
				"the buffer is not contiguous; use a contiguous copy, such as "
				"numpy.ascontiguousarray() makes");
	else if (writable && buffer->readonly)
		PyErr_SetString(PyExc_BufferError, "the buffer is read-only");
	else
		return true;
	PyBuffer_Release(buffer);
	return false;
}

static bool fill_list(PyObject *tuple, bool writable, struct buffer_list *list)
{
	size_t count = (size_t)PyTuple_Size(tuple);

	list->buffers = PyMem_Calloc(count, sizeof(*list->buffers));
	list->parts = PyMem_Calloc(count, sizeof(*list->parts));
	if (!list->buffers || !list->parts)
		return PyErr_NoMemory();
	for (; list->count < count; list->count++) {
		Py_buffer *buffer = &list->buffers[list->count];

		if (!argument_to_buffer(PyTuple_GetItem(tuple, list->count), writable, buffer))
			return false;
		list->parts[list->count] = (struct iovec){ buffer->buf, (size_t)buffer->len };
		list->bytes += (size_t)buffer->len;
	}
	return true;
}

bool argument_to_buffers(PyObject *value, bool writable, struct buffer_list *list)
{
	PyObject *tuple = PySequence_Tuple(value);

	*list = (struct buffer_list){ 0 };
	bool filled = tuple && fill_list(tuple, writable, list);
	Py_XDECREF(tuple);
	if (!filled)
		buffer_list_release(list);
	return filled;
}

void buffer_list_release(struct buffer_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		PyBuffer_Release(&list->buffers[i]);
	PyMem_Free(list->buffers);
	PyMem_Free(list->parts);
}

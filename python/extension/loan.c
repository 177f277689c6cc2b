#include "loan.h"

#include "arguments.h"
#include "endpoint.h"
#include "fork_copy.h"
#include "values.h"

struct loan {
	PyObject ob_base;
	PyObject *endpoint; /* NULL once it has ended */
	enum loan_kind kind;
	bool ends_with_exports;
	Py_ssize_t exports;
	void *bytes;
	size_t len;
	struct fork_copy fork_copy;
};

static PyTypeObject *loan_type;

static void give_back(PyObject *endpoint, enum loan_kind kind)
{
	struct handle *handle = endpoint_handle(endpoint);

	if (kind == LOAN_VIEW)
		xport_release(handle_pinned(handle));
	else
		xport_cancel(handle_pinned(handle));
	handle_unpin(handle);
}

PyObject *loan_new(PyObject *endpoint, enum loan_kind kind, void *bytes, size_t len)
{
	struct loan *loan = (struct loan *)PyType_GenericAlloc(loan_type, 0);

	if (!loan) {
		give_back(endpoint, kind);
		return NULL;
	}
	loan->endpoint = Py_NewRef(endpoint);
	loan->kind = kind;
	loan->ends_with_exports = kind == LOAN_VIEW;
	loan->bytes = bytes;
	loan->len = len;
	fork_copy_add(&loan->fork_copy, bytes, len);
	return (PyObject *)loan;
}

static void end(struct loan *loan)
{
	if (!loan->endpoint)
		return;
	fork_copy_remove(&loan->fork_copy);
	give_back(loan->endpoint, loan->kind);
	Py_CLEAR(loan->endpoint);
}

static void destroy(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	end((struct loan *)self);
	PyObject_Free(self);
	Py_DECREF(type);
}

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags)
{
	struct loan *loan = (struct loan *)self;

	if (!loan->endpoint) {
		buffer->obj = NULL;
		PyErr_SetString(PyExc_BufferError, "the memory has been given back");
		return -1;
	}
	if (PyBuffer_FillInfo(buffer, self, loan->bytes, (Py_ssize_t)loan->len,
			      loan->kind == LOAN_VIEW, flags) < 0)
		return -1;
	loan->exports++;
	return 0;
}

static void release_buffer(PyObject *self, Py_buffer *buffer)
{
	struct loan *loan = (struct loan *)self;

	if (!--loan->exports && loan->ends_with_exports)
		end(loan);
}

static PyObject *commit(PyObject *self, PyObject *size)
{
	struct loan *loan = (struct loan *)self;
	size_t len = loan->len;

	if (!argument_to_count(argument_or_null(size), "size", 0, loan->len, &len))
		return NULL;
	if (!loan->endpoint || loan->ends_with_exports)
		return PyErr_Format(PyExc_ValueError, "the reservation has ended");
	if (loan->exports)
		return PyErr_Format(PyExc_BufferError,
				    "a slice or array made from the reservation could still change "
				    "the message; delete it before the commit");

	struct handle *handle = endpoint_handle(loan->endpoint);
	if (handle_is_closed(handle)) {
		end(loan);
		return raise_error(-EBADF, NULL);
	}
	fork_copy_remove(&loan->fork_copy);

	int r = xport_commit(handle_pinned(handle), len);
	handle_unpin(handle);
	Py_CLEAR(loan->endpoint);
	return none_or_error(r, NULL);
}

static PyObject *cancel(PyObject *self, PyObject *unused)
{
	struct loan *loan = (struct loan *)self;

	loan->ends_with_exports = true;
	if (!loan->exports)
		end(loan);
	Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
	{ "commit", commit, METH_O, NULL },
	{ "cancel", cancel, METH_NOARGS, NULL },
	{ 0 },
};

int loan_add_type(PyObject *module)
{
	PyType_Slot slots[] = {
		{ Py_tp_dealloc, destroy },
		{ Py_bf_getbuffer, get_buffer },
		{ Py_bf_releasebuffer, release_buffer },
		{ Py_tp_methods, methods },
		{ 0 },
	};
	PyType_Spec spec = { "xport._core.Loan", sizeof(struct loan), 0,
			     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE |
				     Py_TPFLAGS_DISALLOW_INSTANTIATION,
			     slots };

	loan_type = (PyTypeObject *)PyType_FromSpec(&spec);
	return loan_type ? PyModule_AddType(module, loan_type) : -1;
}

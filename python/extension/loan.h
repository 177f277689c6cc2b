/* The memory of a view or a reservation, as an object that exports a buffer.
 *
 * Python cannot take a buffer back from a slice or an array that was made from it. So a loan ends
 * only when no export is left, and until then pins its endpoint. */
#pragma once

#include <Python.h>

enum loan_kind {
	LOAN_VIEW,	  /* read-only; ends with its last export */
	LOAN_RESERVATION, /* writable; ends with commit() or cancel() */
};

int loan_add_type(PyObject *module);
/* Takes over the library's loan and a pin on @endpoint, and gives both back if it fails. */
PyObject *loan_new(PyObject *endpoint, enum loan_kind kind, void *bytes, size_t len);

/* xport.Endpoint: opening and closing, and the addresses that it remembers. Its other methods are
 * in the files that methods.h lists. */
#pragma once

#include "handle.h"

/* @tables ends with NULL. */
int endpoint_add_type(PyObject *module, const PyMethodDef *const *tables, iternextfunc next);

struct handle *endpoint_handle(PyObject *self);
/* Takes an Address, or text, which is looked up only once. Returns false if it has raised. */
bool endpoint_resolve(PyObject *self, PyObject *address, struct xport_addr *addr);
/* So that the next use of the text @address looks it up again. */
bool endpoint_forget_name(PyObject *self, PyObject *address);
/* The tuple (@first, the Address of @sender). Steals @first, which is NULL after an error. */
PyObject *endpoint_pair_with_sender(PyObject *self, PyObject *first,
				    const struct xport_addr *sender);

/* For calls that never wait. Resolves @address, and returns the library's endpoint or raises. */
struct xport *endpoint_get(PyObject *self, PyObject *address, struct xport_addr *addr);
/* The whole of a method that passes one address to the library, and returns None. */
PyObject *endpoint_apply(PyObject *self, int (*call)(struct xport *, const struct xport_addr *),
			 PyObject *address);

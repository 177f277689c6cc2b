/* xport.Address: an immutable struct xport_addr. */
#pragma once

#include <Python.h>
#include <xport.h>

int address_add_type(PyObject *module);

PyObject *address_new(const struct xport_addr *addr);
/* Releases the GIL, since it may wait for DNS. */
PyObject *address_parse(PyObject *text);
/* NULL, with nothing raised, if @object is no Address. */
const struct xport_addr *address_value(PyObject *object);

/* The methods of xport.Endpoint, a table for each file. Each ends with a zeroed row. */
#pragma once

#include <Python.h>

extern const PyMethodDef send_methods[], receive_methods[], peer_methods[], feed_methods[];

/* Endpoint.__next__() */
PyObject *receive_next(PyObject *self);

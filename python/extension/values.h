/* Exceptions, and instances of the plain classes that xport/_values.py defines. */
#pragma once

#include <Python.h>
#include <errno.h>
#include <xport.h>

int values_init(void);

/* Calls the class @name with arguments as Py_BuildValue() takes them. */
#define value_new(name, ...) PyObject_CallMethod(values_module(), name, __VA_ARGS__)
PyObject *values_module(void);

/* The exception for a negative errno, or None for 0. It names @about, unless that is NULL. */
PyObject *error_new(int error, const struct xport_addr *about);
/* These raise, and return NULL. raise_error() keeps an exception that is raised already. */
PyObject *raise_error(ssize_t error, const struct xport_addr *about);
PyObject *raise_value(PyObject *exception);
/* For a call that has no result. */
PyObject *none_or_error(ssize_t result, const struct xport_addr *about);

/* xport._core: the library's calls, on Python's stable ABI. */
#include "address.h"
#include "endpoint.h"
#include "fork_copy.h"
#include "loan.h"
#include "methods.h"
#include "signals.h"
#include "values.h"

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "xport._core",
	.m_size = -1,
};

static bool fill(PyObject *module)
{
	static const PyMethodDef *const tables[] = { send_methods, receive_methods, peer_methods,
						     feed_methods, NULL };

	if (signals_init() < 0 || fork_copy_init() < 0)
		return PyErr_NoMemory();
	return !values_init() && !address_add_type(module) && !loan_add_type(module) &&
	       !endpoint_add_type(module, tables, receive_next) &&
	       !PyModule_AddStringConstant(module, "__version__", XPORT_VERSION) &&
	       !PyModule_AddIntConstant(module, "MESSAGE_MAX", XPORT_MESSAGE_MAX);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && !fill(module))
		Py_CLEAR(module);
	return module;
}

#include "address.h"

#include "values.h"

struct address {
	PyObject ob_base;
	struct xport_addr value;
};

static PyTypeObject *address_type;

PyObject *address_new(const struct xport_addr *addr)
{
	struct address *address = PyObject_New(struct address, address_type);

	if (address)
		address->value = *addr;
	return (PyObject *)address;
}

const struct xport_addr *address_value(PyObject *object)
{
	return Py_IS_TYPE(object, address_type) ? &((struct address *)object)->value : NULL;
}

PyObject *address_parse(PyObject *text)
{
	struct xport_addr addr;
	const char *utf8;

	if (!PyUnicode_Check(text))
		return PyErr_Format(
			PyExc_TypeError,
			"an address is a str such as 'node2:7000' or an Address, not %R", text);
	if (!PyArg_Parse(text, "s", &utf8))
		return NULL;

	PyThreadState *thread = PyEval_SaveThread();
	int r = xport_addr_parse(&addr, utf8);
	PyEval_RestoreThread(thread);
	if (r == -EINVAL)
		return PyErr_Format(PyExc_ValueError, "%R is not [USER@]HOST:PORT[/TOPIC]", text);
	if (r < 0)
		return raise_value(
			PyObject_CallFunction(PyExc_OSError, "isO", -r, xport_strerror(r), text));
	return address_new(&addr);
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *names[] = { "text", NULL };
	PyObject *text;

	if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:Address", (char **)names, &text))
		return NULL;
	return address_value(text) ? Py_NewRef(text) : address_parse(text);
}

static PyObject *to_text(PyObject *self)
{
	char text[XPORT_ADDR_TEXT_MAX];
	int r = xport_addr_format(address_value(self), text, sizeof(text));

	return r < 0 ? raise_error(r, NULL) : PyUnicode_FromString(text);
}

static PyObject *represent(PyObject *self)
{
	return PyUnicode_FromFormat(address_value(self)->incarnation
					    ? "<xport.Address %S, one holder>"
					    : "xport.Address('%S')",
				    self);
}

static Py_hash_t hash(PyObject *self)
{
	/* -1 would mean an error. */
	return (Py_hash_t)(xport_addr_hash(address_value(self)) & PY_SSIZE_T_MAX);
}

static PyObject *compare(PyObject *self, PyObject *other, int op)
{
	if (!address_value(other))
		Py_RETURN_NOTIMPLEMENTED;

	int order = xport_addr_compare(address_value(self), address_value(other));
	Py_RETURN_RICHCOMPARE(order, 0, op);
}

static PyObject *to_bytes(PyObject *self, PyObject *unused)
{
	uint8_t bytes[XPORT_ADDR_BYTES];

	xport_addr_pack(address_value(self), bytes);
	return PyBytes_FromStringAndSize((char *)bytes, sizeof(bytes));
}

static PyObject *from_bytes(PyObject *type, PyObject *data)
{
	struct xport_addr addr;
	Py_buffer buffer;

	if (PyObject_GetBuffer(data, &buffer, PyBUF_SIMPLE) < 0)
		return NULL;

	int r = buffer.len == XPORT_ADDR_BYTES ? xport_addr_unpack(&addr, buffer.buf) : -EINVAL;
	PyBuffer_Release(&buffer);
	if (r < 0)
		return PyErr_Format(PyExc_ValueError, "these are not the %d bytes of an address",
				    XPORT_ADDR_BYTES);
	return address_new(&addr);
}

static PyObject *reduce(PyObject *self, PyObject *unused)
{
	return Py_BuildValue("N(N)", PyObject_GetAttrString((PyObject *)address_type, "from_bytes"),
			     to_bytes(self, NULL));
}

static PyObject *get_port(PyObject *self, void *unused)
{
	return PyLong_FromLong(address_value(self)->port);
}

static PyObject *get_user(PyObject *self, void *unused)
{
	uid_t user;

	if (xport_addr_user(address_value(self), &user) < 0)
		Py_RETURN_NONE;
	return PyLong_FromUnsignedLong(user);
}

static PyObject *get_topic(PyObject *self, void *unused)
{
	uint16_t topic = xport_addr_topic(address_value(self));

	return topic ? PyLong_FromLong(topic) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
	{ "from_bytes", from_bytes, METH_O | METH_CLASS,
	  "from_bytes($type, data, /)\n--\n\nThe address that bytes(address) gave." },
	{ "__bytes__", to_bytes, METH_NOARGS, "All of the address, to send or store." },
	{ "__reduce__", reduce, METH_NOARGS, NULL },
	{ 0 },
};

static PyGetSetDef properties[] = {
	{ "port", get_port, NULL, "The port's number." },
	{ "user", get_user, NULL,
	  "The user's number, or None. For a sender, it is as the sender's daemon saw it." },
	{ "topic", get_topic, NULL, "A feed's topic, or None." },
	{ 0 },
};

static const char doc[] =
	"Address(text)\n--\n\n"
	"Where to send: '[USER@]HOST:PORT[/TOPIC]', such as 'node2:7000' or 'local:7000'.\n\n"
	"One made from text means whoever holds the port. A sender's means that very endpoint, so\n"
	"the two are never equal: see Endpoint.matches(). Addresses hash, sort and pickle.";

int address_add_type(PyObject *module)
{
	PyType_Slot slots[] = {
		{ Py_tp_doc, (void *)doc },
		{ Py_tp_new, construct },
		{ Py_tp_str, to_text },
		{ Py_tp_repr, represent },
		{ Py_tp_hash, hash },
		{ Py_tp_richcompare, compare },
		{ Py_tp_methods, methods },
		{ Py_tp_getset, properties },
		{ 0 },
	};
	PyType_Spec spec = { "xport.Address", sizeof(struct address), 0,
			     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots };

	address_type = (PyTypeObject *)PyType_FromSpec(&spec);
	return address_type ? PyModule_AddType(module, address_type) : -1;
}

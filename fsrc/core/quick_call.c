/* A kernel's public function, without the interpreter. A call that has only the usual arguments goes
   straight to the kernel's shortcut (arrays.h). Any other, and any that the shortcut declines, goes to
   the Python function. This is a module of its own, so that importing a kernel loads no OpenMP. */
#include <Python.h>
#include <stddef.h>

enum { MOST_SLOTS = 8 };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function, *shortcuts, *slots, *defaults, *attributes, *weak_references;
    Py_ssize_t first_positional;
} QuickCall;

/* The slots are the shortcut's arguments, and then the threads. False if the call is not a usual one. */
static int fill_slots(QuickCall *self, PyObject *const *given, Py_ssize_t count, PyObject *names, PyObject **slots) {
    const Py_ssize_t size = PyTuple_GET_SIZE(self->defaults);
    if (self->first_positional + count >= size) return 0;
    for (Py_ssize_t index = 0; index < count; index++) slots[self->first_positional + index] = given[index];
    for (Py_ssize_t index = 0; names && index < PyTuple_GET_SIZE(names); index++) {
        PyObject *number = PyDict_GetItemWithError(self->slots, PyTuple_GET_ITEM(names, index));
        if (!number) return 0;
        const Py_ssize_t slot = PyLong_AsSsize_t(number);
        if (slots[slot]) return 0;
        slots[slot] = given[count + index];
    }
    for (Py_ssize_t index = 0; index < size; index++)
        if (!slots[index]) slots[index] = PyTuple_GET_ITEM(self->defaults, index);
    return slots[size - 1] == Py_None || PyLong_CheckExact(slots[size - 1]);
}

static PyObject *call(PyObject *object, PyObject *const *given, size_t count, PyObject *names) {
    QuickCall *self = (QuickCall *)object;
    const Py_ssize_t threads = PyTuple_GET_SIZE(self->defaults) - 1;
    PyObject *slots[MOST_SLOTS] = {0}, *shortcut;

    if (fill_slots(self, given, PyVectorcall_NARGS(count), names, slots) &&
        (shortcut = PyDict_GetItemWithError(self->shortcuts, slots[threads]))) {
        Py_INCREF(shortcut); /* another thread may clear the table meanwhile */
        PyObject *result = PyObject_Vectorcall(shortcut, slots, threads, NULL);
        Py_DECREF(shortcut);
        if (result != Py_None) return result;
        Py_DECREF(result);
    }
    if (PyErr_Occurred()) return NULL;
    return PyObject_Vectorcall(self->function, given, count, names);
}

/* QuickCall(function, shortcuts by threads, slots by keyword, defaults by slot, the first positional slot) */
static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *function, *shortcuts, *slots, *defaults;
    Py_ssize_t first;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!n", &function, &PyDict_Type, &shortcuts, &PyDict_Type, &slots,
                          &PyTuple_Type, &defaults, &first))
        return NULL;
    if (PyTuple_GET_SIZE(defaults) > MOST_SLOTS) return PyErr_Format(PyExc_ValueError, "too many slots");
    QuickCall *self = (QuickCall *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = call;
    self->function = Py_NewRef(function);
    self->shortcuts = Py_NewRef(shortcuts);
    self->slots = Py_NewRef(slots);
    self->defaults = Py_NewRef(defaults);
    self->first_positional = first;
    return (PyObject *)self;
}

/* As a function does, it binds as a method, prints its name and is pickled by that. */
static PyObject *bind(PyObject *self, PyObject *instance, PyObject *owner) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *shown(PyObject *self) { return PyObject_Repr(((QuickCall *)self)->function); }

static PyObject *reduce(PyObject *self, PyObject *unused) { return PyObject_GetAttrString(self, "__qualname__"); }

/* There is one for each kernel, and it lasts as long as the process. */
static PyTypeObject quick_call_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "objblas.kernels._quick_call.QuickCall",
    .tp_basicsize = sizeof(QuickCall),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = create,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(QuickCall, vectorcall),
    .tp_dictoffset = offsetof(QuickCall, attributes),
    .tp_weaklistoffset = offsetof(QuickCall, weak_references),
    .tp_descr_get = bind,
    .tp_repr = shown,
    .tp_methods = (PyMethodDef[]){{"__reduce__", reduce, METH_NOARGS, NULL}, {0}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {0}},
};

PyMODINIT_FUNC PyInit__quick_call(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_quick_call", NULL, -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &quick_call_type) < 0) Py_CLEAR(module);
    return module;
}

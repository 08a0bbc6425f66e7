/* What f2py cannot say, included in the module it generates. f2py would copy a strided array,
   so arrays cross as views (requests.f90) and are used where they lie. */
#include "build_facts.h"
#include "layout.h"

void objblas_run(long long *request, long long *views, long long count, double *scalars, long long scalar_count,
                 long long *team);

static void fill_view(struct view *view, PyArrayObject *array) {
    view->address = (npy_intp)PyArray_DATA(array);
    view->element_bytes = PyArray_ITEMSIZE(array);
    view->copy_bytes = 0;
    view->axes = PyArray_NDIM(array);
    for (int axis = 0; axis < most_axes; axis++) {
        view->extent[axis] = axis < PyArray_NDIM(array) ? PyArray_DIM(array, axis) : 1;
        /* NumPy leaves the stride of a lone row or column arbitrary. */
        view->step[axis] = view->extent[axis] > 1 ? PyArray_STRIDE(array, axis) >> __builtin_ctz(view->element_bytes) : 1;
    }
}

/* describe(*arrays): their views, for `run`. The caller has checked them. */
static PyObject *describe(PyObject *module, PyObject *const *arrays, Py_ssize_t count) {
    npy_intp shape[2] = {count, view_words};
    PyObject *views = PyArray_SimpleNew(2, shape, NPY_INT64);
    for (Py_ssize_t index = 0; views && index < count; index++)
        fill_view(PyArray_GETPTR1((PyArrayObject *)views, index), (PyArrayObject *)arrays[index]);
    return views;
}

/* Releasing the GIL would cost more than a call on so few elements holds it. */
enum { FEW_ELEMENTS = 8192 };

static int is_plain(PyArrayObject *array, int type) {
    if (PyArray_TYPE(array) != type || (type != NPY_DOUBLE && type != NPY_FLOAT) || !PyArray_ISBEHAVED_RO(array)) return 0;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        if (PyArray_STRIDE(array, axis) == 0) return 0;
    return 1;
}

static long long elements(const struct view *view) {
    long long count = 1;
    for (int axis = 0; axis < view->axes; axis++) count *= view->extent[axis];
    return count;
}

/* The output is contiguous. */
static int lies_apart(const struct view *input, const struct view *output) {
    long long low = input->address, high = low + input->element_bytes;
    for (int axis = 0; axis < input->axes; axis++) {
        const long long reach = (input->extent[axis] - 1) * input->step[axis] * input->element_bytes;
        if (reach < 0) low += reach; else high += reach;
    }
    return high <= output->address || output->address + elements(output) * output->element_bytes <= low;
}

/* Do the first `count` operands have this form? If so, `sizes` has each of its dimensions. */
static int has_form(PyObject *form, const struct view *views, Py_ssize_t count, npy_intp *sizes) {
    long long known = 0;
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *own = PyTuple_GET_ITEM(form, index);
        if (PyBytes_GET_SIZE(own) != views[index].axes) return 0;
        for (int axis = 0; axis < views[index].axes; axis++) {
            const int dimension = PyBytes_AS_STRING(own)[axis] - 'a';
            if (known >> dimension & 1 && sizes[dimension] != views[index].extent[axis]) return 0;
            sizes[dimension] = views[index].extent[axis];
            known |= 1LL << dimension;
        }
    }
    return 1;
}

static PyObject *new_output(PyObject *axes, const npy_intp *sizes, int type) {
    npy_intp shape[most_axes];
    for (int axis = 0; axis < PyBytes_GET_SIZE(axes); axis++) shape[axis] = sizes[PyBytes_AS_STRING(axes)[axis] - 'a'];
    return PyArray_SimpleNew(PyBytes_GET_SIZE(axes), shape, type);
}

/* Runs the request on (*scalars, *operands) if they are plainly right, and returns the output. Else it
   returns None, and leaves them to kernels/checks.py, which gives the reasons, but costs more than a
   small kernel. If the last scalar is zero and not the only one, the output is not read, and may be None. */
static PyObject *run_if_plain(PyObject *bound, PyObject *const *arguments, Py_ssize_t given) {
    PyObject *forms = PyTuple_GET_ITEM(bound, 1), *form = NULL;
    const Py_ssize_t count = PyTuple_GET_SIZE(PyTuple_GET_ITEM(forms, 0)), scalar_count = given - count, last = count - 1;
    PyArrayObject *const *arrays = (PyArrayObject *const *)arguments + scalar_count;
    struct view views[most_operands];
    double scalars[most_operands];
    npy_intp sizes['z' - 'a' + 1];
    long long team, total = 0;

    if (scalar_count < 1 || scalar_count > most_operands) Py_RETURN_NONE;
    for (Py_ssize_t index = 0; index < scalar_count; index++) {
        if (!PyFloat_Check(arguments[index])) Py_RETURN_NONE;
        scalars[index] = PyFloat_AS_DOUBLE(arguments[index]);
    }
    const int allocates = arguments[given - 1] == Py_None && scalar_count > 1 && scalars[scalar_count - 1] == 0;
    for (Py_ssize_t index = 0; index < count - allocates; index++) {
        if (!PyArray_CheckExact(arrays[index]) || !is_plain(arrays[index], PyArray_TYPE(arrays[0]))) Py_RETURN_NONE;
        fill_view(&views[index], arrays[index]);
    }
    const int type = PyArray_TYPE(arrays[0]);
    for (Py_ssize_t index = 0; !form && index < PyTuple_GET_SIZE(forms); index++)
        if (has_form(PyTuple_GET_ITEM(forms, index), views, count - allocates, sizes)) form = PyTuple_GET_ITEM(forms, index);
    if (!form) Py_RETURN_NONE;
    if (!allocates && !(PyArray_ISWRITEABLE(arrays[last]) && PyArray_ISONESEGMENT(arrays[last]))) Py_RETURN_NONE;
    for (Py_ssize_t index = 0; !allocates && index < last; index++)
        if (!lies_apart(&views[index], &views[last])) Py_RETURN_NONE;

    PyObject *output = allocates ? new_output(PyTuple_GET_ITEM(form, last), sizes, type) : Py_NewRef(arrays[last]);
    if (!output) return NULL;
    if (allocates) fill_view(&views[last], (PyArrayObject *)output);
    for (Py_ssize_t index = 0; index < count; index++) total += elements(&views[index]);
    PyThreadState *released = total > FEW_ELEMENTS ? PyEval_SaveThread() : NULL;
    objblas_run(PyArray_DATA((PyArrayObject *)PyTuple_GET_ITEM(bound, 0)), (long long *)views, count, scalars, scalar_count, &team);
    if (released) PyEval_RestoreThread(released);
    if (team >= 0) return output;
    Py_DECREF(output);
    return team == out_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

/* shortcut(request, forms): `run_if_plain`, bound to them. A form has a small letter for each axis of
   each operand, as in einsum. */
static PyObject *shortcut(PyObject *module, PyObject *bound) {
    static PyMethodDef method = {"run_if_plain", (PyCFunction)(void (*)(void))run_if_plain, METH_FASTCALL, NULL};
    return PyCFunction_New(&method, bound);
}

/* (compiler, routines, layout, the ISA table, one byte a row that says whether this CPU runs it) */
static PyObject *build_facts(PyObject *module, PyObject *unused) {
    const char runs[] = {ISA_TESTS};
    return Py_BuildValue("ssssN", COMPILER, ROUTINES, LAYOUT, ISA_FACTS, PyBytes_FromStringAndSize(runs, sizeof runs));
}

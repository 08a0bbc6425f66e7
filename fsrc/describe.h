/* What f2py cannot say, included in the module it generates. f2py would copy a strided array,
   so arrays cross as rows of integers (`view` in requests.f90) and are used where they lie. */
#include "build_facts.h"

enum { ADDRESS, ELEMENT_BYTES, ROWS, COLUMNS, ROW_STEP, COLUMN_STEP, COPY_BYTES, VIEW_FIELDS };

/* Is this input usable with this contiguous output, beyond doubt? */
static int is_plain(PyArrayObject *array, PyArrayObject *output) {
    char *low = PyArray_BYTES(array), *high = low + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        if (PyArray_STRIDE(array, axis) == 0) return 0;
        if (reach < 0) low += reach; else high += reach;
    }
    return high <= PyArray_BYTES(output) || PyArray_BYTES(output) + PyArray_NBYTES(output) <= low;
}

/* describe(dimensions, *inputs, output): the views, or None if the arrays need the careful checks
   of kernels/checks.py, which cost more than a small kernel. Zero dimensions skips the test. */
static PyObject *describe(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    long dimensions = PyLong_AsLong(arguments[0]);
    PyArrayObject *const *arrays = (PyArrayObject *const *)arguments + 1;
    npy_intp shape[2] = {--count, VIEW_FIELDS};
    PyArrayObject *output = arrays[count - 1];

    for (Py_ssize_t index = count - 1; index >= 0; index--) {
        PyArrayObject *array = arrays[index];
        if (!PyArray_Check(array)) Py_RETURN_NONE;
        if (dimensions == 0) continue;
        int type = PyArray_TYPE(array);
        if (!PyArray_CheckExact(array) || PyArray_NDIM(array) != dimensions || !PyArray_ISBEHAVED_RO(array) ||
            (type != NPY_DOUBLE && type != NPY_FLOAT) || type != PyArray_TYPE(output))
            Py_RETURN_NONE;
        if (index == count - 1 ? !PyArray_ISWRITEABLE(array) || !PyArray_ISONESEGMENT(array) : !is_plain(array, output))
            Py_RETURN_NONE;
    }

    PyObject *views = PyArray_SimpleNew(2, shape, NPY_INT64);
    if (!views) return NULL;
    npy_int64 *view = PyArray_DATA((PyArrayObject *)views);
    for (Py_ssize_t index = 0; index < count; index++, view += VIEW_FIELDS) {
        PyArrayObject *array = arrays[index];
        view[ADDRESS] = (npy_intp)PyArray_DATA(array);
        view[ELEMENT_BYTES] = PyArray_ITEMSIZE(array);
        view[COPY_BYTES] = 0;
        for (int axis = 0; axis < 2; axis++) {
            npy_intp length = axis < PyArray_NDIM(array) ? PyArray_DIM(array, axis) : 1;
            view[ROWS + axis] = length;
            /* NumPy leaves the stride of a lone row or column arbitrary. */
            view[ROW_STEP + axis] = length > 1 ? PyArray_STRIDE(array, axis) / view[ELEMENT_BYTES] : 1;
        }
    }
    return views;
}

/* (compiler, the ISA table, one byte a row that says whether this CPU runs it) */
static PyObject *build_facts(PyObject *module, PyObject *unused) {
    const char runs[] = {ISA_TESTS};
    return Py_BuildValue("ssN", COMPILER, ISA_FACTS, PyBytes_FromStringAndSize(runs, sizeof runs));
}

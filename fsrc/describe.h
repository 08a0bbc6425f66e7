/* What f2py cannot say, included in the module it generates. f2py would copy a strided array,
   so arrays cross as rows of integers (`view` in requests.f90) and are used where they lie. */
#include "build_facts.h"

enum { ADDRESS, ELEMENT_BYTES, ROWS, COLUMNS, ROW_STEP, COLUMN_STEP, COPY_BYTES, VIEW_FIELDS };

void objblas_axpy(long long *request, long long *views, double alpha, long long *team);
void objblas_gemm(long long *request, long long *views, double alpha, double beta, long long *team);

static void fill_view(long long *view, PyArrayObject *array) {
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

/* describe(*arrays): their views, for the wrapped routines. The caller has checked them. */
static PyObject *describe(PyObject *module, PyObject *const *arrays, Py_ssize_t count) {
    npy_intp shape[2] = {count, VIEW_FIELDS};
    PyObject *views = PyArray_SimpleNew(2, shape, NPY_INT64);
    for (Py_ssize_t index = 0; views && index < count; index++)
        fill_view(PyArray_GETPTR1((PyArrayObject *)views, index), (PyArrayObject *)arrays[index]);
    return views;
}

/* Is this operand fit to go with this output, beyond doubt? */
static int is_plain(PyArrayObject *array, PyArrayObject *output, int dimensions, int is_output) {
    if (!PyArray_CheckExact(array) || PyArray_NDIM(array) != dimensions || !PyArray_ISBEHAVED_RO(array)) return 0;
    if (is_output)
        return (PyArray_TYPE(array) == NPY_DOUBLE || PyArray_TYPE(array) == NPY_FLOAT) &&
               PyArray_ISWRITEABLE(array) && PyArray_ISONESEGMENT(array);
    char *low = PyArray_BYTES(array), *high = low + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < dimensions; axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        if (PyArray_STRIDE(array, axis) == 0) return 0;
        if (reach < 0) low += reach; else high += reach;
    }
    return PyArray_TYPE(array) == PyArray_TYPE(output) &&
           (high <= PyArray_BYTES(output) || PyArray_BYTES(output) + PyArray_NBYTES(output) <= low);
}

/* shortcut(request, alpha, x, y) or shortcut(request, alpha, beta, a, b, c): run AXPY or GEMM if
   the arguments are plainly right, and say whether it ran. All else is left to kernels/checks.py,
   which gives the reasons, but costs several times as much as a small kernel. */
static PyObject *shortcut(PyObject *module, PyObject *const *arguments, Py_ssize_t given) {
    const int count = given / 2, last = count - 1;
    PyArrayObject *const *arrays = (PyArrayObject *const *)arguments + count;
    long long views[3][VIEW_FIELDS], team, *request = PyArray_DATA((PyArrayObject *)arguments[0]);

    if (!PyFloat_Check(arguments[1]) || !PyFloat_Check(arguments[last])) Py_RETURN_FALSE;
    for (int index = last; index >= 0; index--) {
        if (!is_plain(arrays[index], arrays[last], last, index == last)) Py_RETURN_FALSE;
        fill_view(views[index], arrays[index]);
    }
    if (views[0][ROWS] != views[last][ROWS] || views[1][COLUMNS] != views[last][COLUMNS]) Py_RETURN_FALSE;
    if (count == 3 && views[0][COLUMNS] != views[1][ROWS]) Py_RETURN_FALSE;

    const double alpha = PyFloat_AS_DOUBLE(arguments[1]), beta = PyFloat_AS_DOUBLE(arguments[last]);
    Py_BEGIN_ALLOW_THREADS
    if (count == 2) objblas_axpy(request, views[0], alpha, &team);
    else objblas_gemm(request, views[0], alpha, beta, &team);
    Py_END_ALLOW_THREADS
    return team < 0 ? PyErr_NoMemory() : Py_NewRef(Py_True);
}

/* (compiler, the ISA table, one byte a row that says whether this CPU runs it) */
static PyObject *build_facts(PyObject *module, PyObject *unused) {
    const char runs[] = {ISA_TESTS};
    return Py_BuildValue("ssN", COMPILER, ISA_FACTS, PyBytes_FromStringAndSize(runs, sizeof runs));
}

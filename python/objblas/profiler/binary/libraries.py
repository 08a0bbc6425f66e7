"""Libraries that are known by name, whose time goes to the code that called them."""

import re

_SYSTEM = re.compile(
    r"lib(c|m|pthread|rt|dl)(\.so|-2\.)|libmvec|libgfortran|libstdc\+\+|libgcc_s|libobjblas_files"
    r"|ld-linux|ld-2\.|\[vdso\]"
)
_NUMERICAL = re.compile(
    r"lib(\w*(blas|lapack)|blis|flame|mkl|armpl|fftw|dnnl|tbb|hdf5|netcdf|mpi(ch|fort)?[._])"
)
_OPENMP_RUNTIME = re.compile(r"lib[gi]?omp")
_LIBRARY_FOLDER = re.compile(r"-packages/|/lib(64)?/")
_STANDARD_HEADER = re.compile(r"/include/c\+\+/|^/usr/include/")
_PURE_MATH = re.compile(
    r"(_ZGV\w+?_|__)?(c?(exp|log|pow|sqrt|a?(sin|cos|tan)h?)|cbrt|sincos|erfc?|tgamma|hypot|fmod"
    r"|floor|ceil|l?round|f(min|max)|cabs|(mul|div)[ds]c3|powi[ds]f)(2|10|m1|1p)?[fl]?(_finite)?"
)
_MATRIX_ROUTINES = "ge(mm|mv|r)|(sy|he)(mm|mv|rk|r2k)|tr(mm|sm|mv|sv)"
_MATRIX_ROUTINE = re.compile(rf"[sdcz]({_MATRIX_ROUTINES})_")
_ENTRY_POINT = re.compile(
    rf"([ds]?fftw[fl]?|cblas|LAPACKE|mkl|P?MPI|p?mpi)_.*|[sdcz]({_MATRIX_ROUTINES})_"
    r"|[sdcz](ge|sy|he|po|or|un)(sv|trf|trs|tri|ev[drx]?|gv[dx]?|qrf|svd|sdd|ls|gqr|mqr)_"
)


def is_system_library(file_name: str) -> bool:
    return bool(_SYSTEM.match(file_name))


def is_numerical_library(file_name: str) -> bool:
    """Or one of HPC's for messages, threads or files."""
    return bool(_NUMERICAL.match(file_name))


def is_openmp_runtime(file_name: str) -> bool:
    return bool(_OPENMP_RUNTIME.match(file_name))


def is_in_a_library_folder(path: str) -> bool:
    return bool(_LIBRARY_FOLDER.search(path))


def is_standard_header(path: str) -> bool:
    return bool(_STANDARD_HEADER.search(path))


def is_pure_math(symbol: str) -> bool:
    """It keeps no state, so its calls do not depend on each other."""
    return bool(_PURE_MATH.fullmatch(symbol))


def is_library_entry_point(symbol: str) -> bool:
    """For a library that was linked statically, and so has no file of its own."""
    return bool(_ENTRY_POINT.fullmatch(symbol))


def is_blas_matrix_routine(symbol: str) -> bool:
    return bool(_MATRIX_ROUTINE.fullmatch(symbol))

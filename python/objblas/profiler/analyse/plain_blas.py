"""Finds time in a BLAS that is not optimised.

An optimised dgemm only checks its arguments, and calls kernels. The reference one has the loops.
"""

import re
from collections import Counter

from ...results.call_tree import PlainBlas
from .. import thresholds
from ..binary.libraries import is_blas_matrix_routine
from ..recording.index import RecordingIndex

_OPTIMISED = re.compile(r"openblas|mkl|blis|armpl|atlas|libsci", re.IGNORECASE)


def find_plain_blas(index: RecordingIndex) -> PlainBlas | None:
    functions = index.recording.functions
    numbers = {
        number
        for number, function in enumerate(functions)
        if is_blas_matrix_routine(function.symbol or "")
        if not _OPTIMISED.search(index.file_of(function).path)
    }
    sites = index.recording.samples.sites
    times = index.times_by([x.function if x.function in numbers else None for x in sites])
    shares = Counter({number: x.share for number, x in times.items() if number is not None})
    share = sum(shares.values())
    if share < thresholds.PLAIN_BLAS_SHARE:
        return None
    hottest = [functions[number] for number, _ in shares.most_common()]
    routines = [(function.symbol or "").removesuffix("_") for function in hottest]
    return PlainBlas(index.file_of(hottest[0]).name, routines, share)

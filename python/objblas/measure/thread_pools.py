"""Holds every pool of threads that can be held to one size."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from ..kernels.request import usual_team
from ..kernels.shortcuts import Shortcuts


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Loaded BLAS and OpenMP libraries, our own kernels, numba, numexpr and PyTorch."""
    with ExitStack() as stack:
        # These come first: each reads its count from an OpenMP runtime that is limited below.
        for module in filter(None, map(sys.modules.get, ("numba", "numexpr", "torch"))):
            before = module.get_num_threads()
            stack.callback(module.set_num_threads, before)
            module.set_num_threads(min(threads, before))
        stack.enter_context(threadpool_limits(threads))
        stack.callback(Shortcuts.forget_all)
        stack.enter_context(usual_team(threads))
        Shortcuts.forget_all()
        yield

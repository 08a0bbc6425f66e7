"""Calls a function in a new interpreter: libgomp reads its environment once, when it loads."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from ..kernels.extension import unpinned

Result = TypeVar("Result")


def call_fresh(
    environment: dict[str, str], function: Callable[..., Result], *arguments: Any
) -> Result:
    with unpinned():
        child = subprocess.run(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            input=pickle.dumps((function, arguments)),
            capture_output=True,
            env={**os.environ, **environment},
            check=False,
        )
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip().splitlines() or [f"{child.returncode}"]
        raise OSError(f"the process started with {environment} failed: {said[-1]}")
    result: Result | Exception = pickle.loads(child.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments)
    except Exception as error:  # the parent raises it
        result = error
    pickle.dump(result, sys.stdout.buffer)

"""Calls a function in a new interpreter: libgomp reads its environment once, when it loads."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

from ..base.notices import logger
from ..kernels.extension import unpinned

Result = TypeVar("Result")


def call_fresh(
    environment: dict[str, str], function: Callable[..., Result], *arguments: Any
) -> Result:
    """The child's notices and errors become ours."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        with unpinned():
            child = subprocess.Popen(command, **pipes, stderr=errors, env=os.environ | environment)
        assert child.stdin and child.stdout
        with child:
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            answer = child.stdout.read()
        errors.seek(0)
        said = errors.read()
    if not answer:
        last = said.strip().splitlines()[-1:] or [str(child.returncode)]
        raise OSError(f"the process started with {environment} failed: {last[0]}")
    sys.stderr.write(said)
    returned: tuple[Result | Exception, list[tuple[int, str]]] = pickle.loads(answer)
    result, notices = returned
    for level, message in notices:
        logger.log(level, message)
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    logger.addHandler(kept := BufferingHandler(sys.maxsize))
    logger.setLevel(logging.INFO)
    try:
        result = function(*arguments)
    except Exception as error:  # the parent raises it
        result = error
    notices = [(record.levelno, record.getMessage()) for record in kept.buffer]
    pickle.dump((result, notices), sys.stdout.buffer)


def _end_with_parent() -> None:
    """The pipe closes when the parent leaves, however it does."""
    os.read(0, 1)
    os._exit(1)

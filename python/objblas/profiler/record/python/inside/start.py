"""python_frames.c runs this file just before the user's script."""

import os
import sys

_PACKAGE = "_objblas_watcher"


def _start() -> None:
    package = type(sys)(_PACKAGE)
    package.__path__ = [os.path.dirname(os.environ["OBJBLAS_WATCHER"])]
    writes_no_bytecode = sys.dont_write_bytecode
    sys.modules[_PACKAGE] = package
    sys.dont_write_bytecode = True
    try:
        __import__(f"{_PACKAGE}.watcher")
    finally:
        sys.dont_write_bytecode = writes_no_bytecode
        for name in [name for name in sys.modules if name.startswith(_PACKAGE)]:
            del sys.modules[name]
    watcher = package.watcher.Watcher(
        os.environ["OBJBLAS_LIBRARY"], os.environ["OBJBLAS_PYTHON_NOTES"]
    )
    if watcher.start():
        watcher.follow_script()


if __name__ == "__watcher__":
    try:  # noqa: SIM105 - contextlib would be one more import
        _start()
    except (ImportError, OSError):  # a Python without ctypes; or the profile is over
        pass

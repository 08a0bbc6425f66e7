"""What must not be under way in another thread when the process forks."""

import logging  # noqa: F401 - it has handlers for a fork too, which must be there before ours
import os
import threading

# A child would wait for ever on a module that was half imported, and a BLAS that stops its pool
# for a fork would wait for ever on a running call. One lock serves both, since a handler that is
# registered while a fork already waits is not run for it.
no_fork = threading.RLock()
os.register_at_fork(
    before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
)

"""Plain calls of `auto`, checked and run in compiled code."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from typing import Any, ClassVar, TypeVar, cast

from .extension import library
from .request import Request, make_request, thread_count

Shortcut = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def shortcut(request: Request, *forms: str) -> Shortcut:
    """A call of (*scalars, *operands) that returns the output if they plainly have one of the
    forms, such as "mk kn mn", and else None."""
    call: Shortcut = library().shortcut(request, tuple(tuple(x.encode().split()) for x in forms))
    return call


class Shortcuts(dict[int | None, Shortcut]):
    """A kernel's, by thread count."""

    _all: ClassVar[list["Shortcuts"]] = []

    def __init__(self, routine: str, *forms: str) -> None:
        self._routine, self._forms = routine, forms
        self._all.append(self)

    @classmethod
    def forget_all(cls) -> None:
        for shortcuts in cls._all:
            shortcuts.clear()

    def __missing__(self, threads: int | None) -> Shortcut:
        request = make_request(self._routine, "auto", thread_count(threads))
        return self.setdefault(threads, shortcut(request, *self._forms))

    def tried_first(self, *names: str, out: str | None = None) -> Callable[[Function], Function]:
        """For the kernel's public function. `names` are those of its parameters that the shortcut
        takes, in that order, and `out` is the one that may also be given under that name."""

        def decorate(function: Function) -> Function:
            parameters = inspect.signature(function).parameters
            slots = {name: index for index, name in enumerate((*names, "threads"))}
            defaults = tuple(parameters[name].default for name in slots)
            slots |= {"out": slots[out]} if out else {}
            quick_call = import_module("._quick_call", __package__).QuickCall
            call = quick_call(function, self, slots, defaults, slots[next(iter(parameters))])
            return cast(Function, update_wrapper(call, function))

        return decorate

"""Sends what a policy prints, and any exception that it does not catch, to sakeeper's log.

A policy has no standard output, so without this both end in a bare wasm trap. With it, a KeyError
still fails the call, and sakeeper reports `app.py:12: KeyError: 'team'`.
"""

import io
import os.path
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import log

MAX_CALLERS = 5

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Policy = TypeVar("Policy", bound=exports.Decide)


def policy(cls: type[Policy]) -> type[Policy]:
    """Decorates the class `Decide`."""
    for name in ("configure", "describe", "evaluate"):
        setattr(cls, name, logged(getattr(cls, name), may_refuse=name == "configure"))
    return cls


def logged(method: Callable[Parameters, Result], may_refuse: bool) -> Callable[Parameters, Result]:
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            with (
                LogStream(log.Level.INFO) as stdout,
                LogStream(log.Level.WARN) as stderr,
                redirect_stdout(stdout),
                redirect_stderr(stderr),
            ):
                return method(*args, **kwargs)
        except BaseException as error:
            is_refusal = may_refuse and isinstance(error, Err)
            if not is_refusal:
                log.write(log.Level.ERROR, cause(error))
            # The call must fail. An empty decision would withdraw what the policy has granted.
            raise

    return call


class LogStream(io.StringIO):
    """Logs each line once it is complete, so that a later trap loses none."""

    def __init__(self, level: log.Level) -> None:
        super().__init__()
        self.level = level
        self.unfinished = ""

    def write(self, text: str) -> int:
        *lines, self.unfinished = (self.unfinished + text).split("\n")
        for line in lines:
            log.write(self.level, line)
        return len(text)

    def close(self) -> None:
        if self.unfinished:
            self.write("\n")
        super().close()


def cause(error: BaseException) -> str:
    """The place comes first, because sakeeper cuts a long line short."""
    text = type(error).__name__
    if str(error):
        text += f": {error}"
    places = own_places(error)
    if not places:
        return text
    text = f"{places[0]}: {text}"
    if callers := places[1 : 1 + MAX_CALLERS]:
        text += f" (called from {', '.join(callers)})"
    return text


def own_places(error: BaseException) -> list[str]:
    """The lines of the policy's own files in the traceback, innermost first."""
    folder = os.path.dirname(__file__) + "/"
    places = []
    # Formatting a traceback would open the source files, and a policy has no files.
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file.startswith(folder) and file != __file__:
            places.append(f"{file.removeprefix(folder)}:{line}")
    return places[::-1]

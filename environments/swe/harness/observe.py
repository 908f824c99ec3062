"""What a failing test saw, as raw material for a problem statement."""

from __future__ import annotations

import inspect
import traceback
from types import CodeType
from typing import Any, Callable, Iterator

from . import ROOT

_LONGEST = 2000


def function_code(item: Any) -> CodeType | None:
    function = getattr(item, "function", None)
    return getattr(inspect.unwrap(function), "__code__", None) if function else None


def observe(item: Any, excinfo: Any) -> dict[str, Any]:
    code = function_code(item)
    lines = [line for frame, line in traceback.walk_tb(excinfo.tb) if frame.f_code is code]
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    seen = {
        **_error(excinfo.value),
        "line": lines[0] if lines else None,
        "parameters": {name: _shown(_source, value) for name, value in parameters.items()},
        "fixtures": {
            name: type(value).__name__
            for name, value in (getattr(item, "funcargs", None) or {}).items()
        },
    }
    return {**seen, **_doctest(excinfo.value)} if hasattr(item, "dtest") else seen


def _error(error: BaseException) -> dict[str, Any]:
    return {
        "error": type(error).__name__,
        "message": _shown(str, error),
        "frames": sorted(set(_frames(error))),
    }


def _doctest(error: Any) -> dict[str, Any]:
    """The examples up to the one that failed, and what that one did."""
    failure = getattr(error, "failures", [error])[0]
    if not hasattr(failure, "example"):
        return {}
    examples = failure.test.examples
    ran = examples[: examples.index(failure.example) + 1]
    session = {"session": [example.source for example in ran]}
    if hasattr(failure, "exc_info"):
        return {**_error(failure.exc_info[1]), **session}
    message = f"expected\n{failure.example.want}but got\n{failure.got}"
    return {"error": "AssertionError", "message": _shown(str, message), **session}


def _frames(error: BaseException | None) -> Iterator[tuple[str, int]]:
    """The repository's lines in the traceback as it is printed, with the errors that led to it."""
    for _ in range(10):
        if error is None:
            return
        for frame, line in traceback.walk_tb(error.__traceback__):
            if line and frame.f_code.co_filename.startswith(ROOT):
                yield frame.f_code.co_filename[len(ROOT) :], line
        hidden = error.__suppress_context__ or error.__cause__ is not None
        error = error.__cause__ if hidden else error.__context__


def _source(value: Any) -> str:
    return value.__name__ if inspect.isclass(value) or inspect.isfunction(value) else repr(value)


def _shown(show: Callable[[Any], str], value: Any) -> str:
    try:
        return show(value)[:_LONGEST].encode(errors="backslashreplace").decode()
    except Exception:  # The bug may lie in a __repr__.
        return f"<{type(value).__name__}>"

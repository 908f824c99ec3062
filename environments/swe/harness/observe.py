"""What a failing test saw, as raw material for a problem statement."""

from __future__ import annotations

import inspect
import traceback
from types import CodeType
from typing import Any, Callable

_LONGEST = 2000


def function_code(item: Any) -> CodeType | None:
    function = getattr(item, "function", None)
    return getattr(inspect.unwrap(function), "__code__", None) if function else None


def observe(item: Any, excinfo: Any) -> dict[str, Any]:
    code = function_code(item)
    lines = [line for frame, line in traceback.walk_tb(excinfo.tb) if frame.f_code is code]
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return {
        "error": excinfo.typename,
        "message": _shown(str, excinfo.value),
        "line": lines[0] if lines else None,
        "parameters": {name: _shown(_source, value) for name, value in parameters.items()},
        "fixtures": {
            name: type(value).__name__
            for name, value in (getattr(item, "funcargs", None) or {}).items()
        },
    }


def _source(value: Any) -> str:
    return value.__name__ if inspect.isclass(value) or inspect.isfunction(value) else repr(value)


def _shown(show: Callable[[Any], str], value: Any) -> str:
    try:
        return show(value)[:_LONGEST].encode(errors="backslashreplace").decode()
    except Exception:  # The bug may lie in a __repr__.
        return f"<{type(value).__name__}>"

"""Puts edited files into effect in a process that has imported the old ones.

The files change on disk, for late imports, subprocesses and code that reads source. In each fork,
the functions that came from them get new code objects. Only the edited functions are compiled.
"""

from __future__ import annotations
import __future__

import ast
import base64
import gc
import inspect
import linecache
import os
import warnings
from types import CodeType, FunctionType
from typing import Any, Iterator

from . import CLEAN, ROOT
from .tidy import Tidy

_KINDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Obstacle(Exception):
    """'syntax' or 'reimport'."""


class Swapper:
    def __init__(self, tidy: Tidy) -> None:
        self._tidy = tidy
        self._swaps: list[tuple[FunctionType, str, Any]] = []
        self._clean: dict[str, tuple[CodeType, int]] = {}
        self._live: dict[str, list[FunctionType]] = {}
        for found in gc.get_objects():
            if type(found) is FunctionType and found.__code__.co_filename.startswith(ROOT):
                self._live.setdefault(found.__code__.co_filename, []).append(found)
        for name in list(self._live):
            if os.path.realpath(name) != name:
                self._live.setdefault(os.path.realpath(name), []).extend(self._live.pop(name))

    def edit(self, files: dict[str, Any]) -> str | None:
        """Make these the only edits in effect. Returns what stands in the way, if anything."""
        try:
            self._swaps = [s for p, f in files.items() for s in self._plan(p, f["functions"])]
        except Obstacle as obstacle:
            return str(obstacle)
        self._tidy.edit({ROOT + path: base64.b64decode(f["data"]) for path, f in files.items()})
        for path in files:
            linecache.cache.pop(ROOT + path, None)
        return None

    def swap(self) -> None:
        for function, name, value in self._swaps:
            if name == "shift":  # Its text has moved, and `inspect` looks for it by line.
                code = function.__code__
                name, value = "__code__", code.replace(co_firstlineno=code.co_firstlineno + value)
            setattr(function, name, value)

    def _plan(self, path: str, edited: list[Any]) -> Iterator[tuple[FunctionType, str, Any]]:
        file = ROOT + path
        if file not in self._clean:
            with open(CLEAN + path, "rb") as source:
                self._clean[file] = _compile(source.read(), file, 0)
        module, old_warnings = self._clean[file]
        flags = module.co_flags & __future__.annotations.compiler_flag
        successors: dict[CodeType, CodeType] = {}
        redefined = {}
        for each in edited:
            excerpt, new_warnings = _compile(each["source"], file, flags)
            if new_warnings > old_warnings:
                raise Obstacle("syntax")
            old = _find(module, each["name"], each["first"])
            successors.update(_pairs(old, _find(excerpt, each["name"], each["moved_to"])))
            if each["new_defaults"]:
                redefined[old] = each["source"]
        for function in self._live.get(file, ()):
            code = function.__code__
            if any(each["first"] <= code.co_firstlineno <= each["last"] for each in edited):
                new = successors.get(code)
                if not new or _shape(new) != _shape(code):
                    raise Obstacle("reimport")
                yield function, "__code__", new
                yield from _defaults(function, redefined[code]) if code in redefined else ()
            elif shift := sum(e["growth"] for e in edited if e["last"] < code.co_firstlineno):
                yield function, "shift", shift


def _compile(source: bytes | str, file: str, flags: int) -> tuple[CodeType, int]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return compile(source, file, "exec", flags, dont_inherit=True), len(caught)
        except (SyntaxError, ValueError):
            raise Obstacle("syntax") from None


def _find(outer: CodeType, name: str, line: int) -> CodeType:
    waiting = [outer]
    for code in waiting:
        if (code.co_name, code.co_firstlineno) == (name, line):
            return code
        waiting += _nested(code)
    raise Obstacle("reimport")


def _shape(code: CodeType) -> tuple[Any, ...]:
    """What a function cannot change without effect on callers that never run its body."""
    return code.co_freevars, code.co_flags & _KINDS


def _defaults(function: FunctionType, source: str) -> Iterator[tuple[FunctionType, str, Any]]:
    """Edits change only defaults that are numbers or Booleans, which need no code to run."""
    given = next(n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.arguments))

    def value(node: ast.expr | None, old: Any) -> Any:
        number = node.operand if isinstance(node, ast.UnaryOp) else node
        plain = isinstance(number, ast.Constant) and isinstance(number.value, int)
        return ast.literal_eval(node) if node and plain else old

    positional, named = function.__defaults__ or (), function.__kwdefaults__ or {}
    if len(positional) != len(given.defaults):
        raise Obstacle("reimport")
    nodes = dict(zip((argument.arg for argument in given.kwonlyargs), given.kw_defaults))
    yield function, "__defaults__", tuple(map(value, given.defaults, positional)) or None
    yield function, "__kwdefaults__", {k: value(nodes.get(k), v) for k, v in named.items()} or None


def _pairs(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """Match up nested code, except where the edit added or removed some."""
    yield old, new
    before, after = _nested(old), _nested(new)
    if [code.co_name for code in before] == [code.co_name for code in after]:
        for pair in zip(before, after):
            yield from _pairs(*pair)


def _nested(code: CodeType) -> list[Any]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]

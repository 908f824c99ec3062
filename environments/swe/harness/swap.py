"""Puts an edited file into effect in a process that has imported the old one.

The file changes on disk, for late imports, subprocesses and code that reads source. In each fork,
the functions that came from the file get their new code objects.
"""

from __future__ import annotations

import base64
import gc
import linecache
import os
import warnings
from types import CodeType, FunctionType
from typing import Any, Iterator

from . import ROOT
from .tidy import Tidy


class Swapper:
    def __init__(self, tidy: Tidy) -> None:
        self._tidy = tidy
        self._swaps: list[tuple[FunctionType, CodeType]] = []
        self._clean: dict[str, tuple[CodeType, int]] = {}
        self._live: dict[str, list[FunctionType]] = {}
        for found in gc.get_objects():
            if type(found) is FunctionType and found.__code__.co_filename.startswith(ROOT):
                self._live.setdefault(found.__code__.co_filename, []).append(found)
        for name in list(self._live):
            if os.path.realpath(name) != name:
                self._live.setdefault(os.path.realpath(name), []).extend(self._live.pop(name))

    def edit(self, path: str, data: str) -> str | None:
        """Make this the only edit in effect. Returns what stands in the way, if anything."""
        file, source = ROOT + path, base64.b64decode(data)
        self._tidy.edit(None)
        self._swaps = []
        if file not in self._clean:
            with open(file, "rb") as clean:
                self._clean[file] = _compile(clean.read(), file)
        old, old_warnings = self._clean[file]
        try:
            new, new_warnings = _compile(source, file)
        except SyntaxError:
            return "syntax"
        if new_warnings > old_warnings:
            return "syntax"
        successors = dict(_pairs(old, new))
        for function in self._live.get(file, ()):
            successor = successors.get(function.__code__)
            if successor is None or successor.co_freevars != function.__code__.co_freevars:
                return "reimport"
            self._swaps.append((function, successor))
        self._tidy.edit((file, source))
        linecache.cache.pop(file, None)
        return None

    def swap(self) -> None:
        for function, code in self._swaps:
            function.__code__ = code


def _compile(source: bytes, file: str) -> tuple[CodeType, int]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return compile(source, file, "exec", dont_inherit=True), len(caught)


def _pairs(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """Match up nested code, except where the edit added or removed some."""
    yield old, new
    before, after = _nested(old), _nested(new)
    if [code.co_name for code in before] == [code.co_name for code in after]:
        for pair in zip(before, after):
            yield from _pairs(*pair)


def _nested(code: CodeType) -> list[Any]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]

"""Notices global state that a run leaves changed, through which a bug can reach any other test."""

from __future__ import annotations

import os
import sys
from collections import deque
from contextvars import ContextVar
from functools import _lru_cache_wrapper
from operator import is_
from threading import local
from types import FunctionType, ModuleType
from typing import Any, Iterator

from . import ROOT

_DEPTH = 5
_MOST_HOLDERS = 20_000
_ABSENT = object()
_PLAIN_HOLDERS = ("types", "_thread", "argparse")
"""The homes of SimpleNamespace, threading.local and Namespace."""


class State:
    """Shallow copies of the namespaces and containers that the repository's modules lead to."""

    def __init__(self) -> None:
        self._modules = _own_modules()
        self._spaces: list[tuple[str, Any, dict[Any, Any]]] = []
        self._containers: list[tuple[str, Any, list[Any]]] = []
        self._variables: list[tuple[str, ContextVar[Any], Any]] = []
        self._caches: list[tuple[str, Any, Any]] = []
        self._process = _process()
        queue = deque((name, module, 0) for name, module in sorted(self._modules.items()))
        seen: dict[int, Any] = {}
        while queue and len(self._spaces) + len(self._containers) < _MOST_HOLDERS:
            label, value, depth = queue.popleft()
            if id(value) not in seen and depth <= _DEPTH:
                seen[id(value)] = value
                queue.extend((name, part, depth + 1) for name, part in self._watch(label, value))

    def changed(self) -> list[str]:
        """Labels for what differs now, and the files of the modules imported since."""
        found = [name for name, value in _process().items() if value != self._process[name]]
        for label, space, before in self._spaces:
            if len(space) != len(before) or not all(map(is_, space.values(), before.values())):
                keys = {*space, *before}
                found += [
                    f"{label}.{key}"
                    for key in keys
                    if not _same(space.get(key, _ABSENT), before.get(key, _ABSENT))
                ]
        for label, container, items in self._containers:
            now = _items(container)
            if len(now) != len(items) or not all(map(_same, now, items)):
                found.append(label)
        found += [name for name, var, old in self._variables if var.get(_ABSENT) is not old]
        found += [label for label, cache, old in self._caches if cache.cache_info() != old]
        late = _own_modules().items() - self._modules.items()
        return found + [vars(module)["__file__"][len(ROOT) :] for _, module in late]

    def _watch(self, label: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Remember a value's parts, and hand them on. No code of the repository's runs."""
        kind = type(value)
        if kind is ContextVar:
            self._variables.append((label, value, value.get(_ABSENT)))
        elif kind is _lru_cache_wrapper:
            self._caches.append((label, value, value.cache_info()))
        elif kind in (classmethod, staticmethod):
            yield label, value.__func__
        elif kind is FunctionType:
            yield f"{label}.defaults", value.__defaults__
        elif issubclass(kind, (dict, list, set, deque, tuple)):
            items = _items(value)
            if not issubclass(kind, tuple):
                self._containers.append((label, value, items))
            yield from ((f"{label}[]", item) for item in items)
        elif self._is_own(value):
            try:
                space = (
                    vars(value) if issubclass(type(value), (type, local)) else _plain_vars(value)
                )
            except (AttributeError, TypeError):
                return
            self._spaces.append((label, space, dict(space)))
            yield from ((f"{label}.{k}", v) for k, v in space.items() if str(k)[:2] != "__")

    def _is_own(self, value: Any) -> bool:
        if issubclass(type(value), ModuleType):
            return any(value is module for module in self._modules.values())
        is_class = issubclass(type(value), type)
        module = str(type.__getattribute__(value if is_class else type(value), "__module__"))
        return module in self._modules or (module in _PLAIN_HOLDERS and not is_class)


def _plain_vars(value: Any) -> Any:
    return object.__getattribute__(value, "__dict__")


def _items(container: Any) -> list[Any]:
    base: Any = next(b for b in (dict, list, set, deque, tuple) if issubclass(type(container), b))
    return (
        [*dict.keys(container), *dict.values(container)]
        if base is dict
        else [*base.__iter__(container)]
    )


def _same(first: Any, second: Any) -> bool:
    plain = type(first) is type(second) and type(first) in (str, int, float, bytes)
    return first is second or (plain and first == second)


def _own_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and str(vars(module).get("__file__")).startswith(ROOT)
    }


def _process() -> dict[str, Any]:
    return {
        "environment": {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"},
        "folder": os.readlink("/proc/self/cwd"),
        "import path": list(sys.path),
        "recursion limit": sys.getrecursionlimit(),
    }

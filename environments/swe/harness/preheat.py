"""Compiles, in the warm process, the regular expressions that its forks had to compile.

Many libraries build their lexers on first use, which each fork would otherwise pay for again.
The cache of `re` changes no behaviour, so filling it is safe.
"""

from __future__ import annotations

import re
import warnings
from typing import Any


class Preheat:
    def __init__(self) -> None:
        self._cache = getattr(re, "_cache", {})
        self._known = set(self._cache)

    def news(self) -> list[Any]:
        """In a fork: the patterns that it compiled."""
        keys = self._cache.keys() - self._known
        return [(pattern, flags) for kind, pattern, flags in keys if kind is str]

    def learn(self, patterns: list[Any]) -> None:
        for pattern, flags in patterns:
            with warnings.catch_warnings():
                # A pattern that warns stays out, as a cached one would not warn again.
                warnings.simplefilter("error")
                try:
                    re.compile(pattern, flags)
                except Warning:
                    continue
        self._known = set(self._cache)

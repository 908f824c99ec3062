"""Tests that assert on elapsed time. A busy machine fails them, so they cannot decide a label."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from environments.swe.syntax import Function, first_line, parse

_CLOCK = re.compile(rb"\b(?:time|perf_counter|monotonic|default_timer)(?:_ns)?\(\)")
_UPPER_BOUND = re.compile(rb"assert\b[^\n]*<|assertLess")


class _Function(NamedTuple):
    path: str
    line: int
    name: bytes
    text: bytes


def timed_functions(sources: Mapping[str, bytes]) -> set[tuple[str, int]]:
    """The places of functions that read a clock twice and check an upper bound, or call helpers
    that do. Helpers are known by their names."""

    @cache
    def functions(path: str) -> list[_Function]:
        return list(_functions(path, sources[path]))

    def matching(pattern: re.Pattern[bytes]) -> Iterator[_Function]:
        paths = (path for path, data in sources.items() if pattern.search(data))
        return (each for path in paths for each in functions(path) if pattern.search(each.text))

    def with_callers(found: set[_Function]) -> set[_Function]:
        names = b"|".join(
            re.escape(each.name) for each in found if not each.name.startswith(b"test")
        )
        callers = set(matching(re.compile(rb"(?<!def )\b(?:%b)\(" % names))) if names else set()
        return found if callers <= found else with_callers(found | callers)

    measuring = with_callers({f for f in matching(_CLOCK) if len(_CLOCK.findall(f.text)) > 1})
    asserting = with_callers({each for each in measuring if _UPPER_BOUND.search(each.text)})
    return {(each.path, each.line) for each in asserting}


def _functions(path: str, data: bytes) -> Iterator[_Function]:
    module = parse(data)
    for *_, node in module.scopes if module else ():
        if module and isinstance(node, Function):
            yield _Function(path, first_line(node), node.name.encode(), module.text(node))

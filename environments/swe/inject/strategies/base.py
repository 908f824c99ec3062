"""The register of strategies, and the edits that several of them make."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from environments.swe.inject.sites import Site
from environments.swe.syntax import Edit

Edits = Iterator[Edit]
Strategy = Callable[[Site, Any], Edits]

ATOM = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant
"""What can take any expression's place with no regard to precedence."""

STRATEGIES: dict[str, Strategy] = {}
_BY_NODE: dict[type[ast.AST], list[Strategy]] = defaultdict(list)


def strategy(*kinds: type[ast.AST]) -> Callable[[Strategy], Strategy]:
    def register(function: Strategy) -> Strategy:
        STRATEGIES[function.__name__] = function
        for kind in kinds:
            _BY_NODE[kind].append(function)
        return function

    return register


def propose(site: Site) -> Iterator[tuple[str, Edit]]:
    for node in site.nodes:
        for function in _BY_NODE.get(type(node), ()):
            for edit in function(site, node):
                if not _is_idle(site, node, edit):
                    yield function.__name__, edit


def _is_idle(site: Site, node: ast.AST, edit: Edit) -> bool:
    """Whether it changes nothing, or leaves a telltale `x = x` or `x != x`."""
    module = site.module
    for holder in (site.statement, site.parents.get(node)):
        if isinstance(holder, ast.Assign | ast.Compare):
            left = holder.left if isinstance(holder, ast.Compare) else holder.targets[0]
            right = holder.comparators[0] if isinstance(holder, ast.Compare) else holder.value
            for changed, other in ((left, right), (right, left)):
                start, end = module.start(changed), module.end(changed)
                inside = start <= edit.start and edit.end <= end
                if inside and module.excerpt(start, end, edit) == module.text(other):
                    return True
    return edit.text == module.code[edit.start : edit.end]


def both_ways(pairs: Mapping[Any, Any]) -> dict[Any, Any]:
    return {**{second: first for first, second in pairs.items()}, **pairs}


def change_operators(site: Site, operands: list[ast.expr], table: Mapping[bytes, bytes]) -> Edits:
    """The tree gives no place for an operator, but it is all that lies between two operands."""
    for left, right in pairwise(operands):
        gap = between(site, left, right)
        operator = gap.strip(b"() \t\r\n\\")
        if operator in table:
            start = site.module.end(left) + gap.index(operator)
            yield Edit(start, start + len(operator), table[operator])


def exchange(site: Site, left: ast.expr, right: ast.expr) -> Edits:
    if isinstance(left, ATOM) and isinstance(right, ATOM):
        module = site.module
        text = module.text(right) + between(site, left, right) + module.text(left)
        yield Edit(module.start(left), module.end(right), text)


def drop_either(site: Site, left: ast.expr, right: ast.expr) -> Edits:
    """Take out one of two neighbours, with what joins them, unless a bracket or comment does."""
    module = site.module
    if not set(between(site, left, right)) & set(b"()#"):
        start, end = module.start(left), module.end(right)
        within = site.parents.get(site.parents.get(left, left))
        grouped = module.code[start - 1 : start] + module.code[end : end + 1] == b"()"
        grouped &= isinstance(within, ast.BinOp | ast.BoolOp | ast.UnaryOp | ast.ExceptHandler)
        for kept in (right, left):
            # Brackets that are left around a lone term would mark the spot.
            lone = isinstance(kept, ATOM | ast.Compare if isinstance(within, ast.BoolOp) else ATOM)
            bare = grouped and lone and module.code[start - 2 : start - 1] in b" (["
            yield Edit(start - bare, end + bare, module.text(kept))


def between(site: Site, left: ast.expr | ast.stmt, right: ast.expr | ast.stmt) -> bytes:
    return site.module.code[site.module.end(left) : site.module.start(right)]

"""Bugs in what a function decides."""

import ast
from itertools import islice, pairwise

from environments.swe.inject.sites import Site, last_name
from environments.swe.inject.strategies.base import (
    ATOM,
    Edits,
    between,
    both_ways,
    change_operators,
    drop_either,
    exchange,
    strategy,
)
from environments.swe.syntax import Edit, last_line

_BOUNDARIES = both_ways({b"<": b"<=", b">": b">="})
_OPPOSITES = both_ways({b"==": b"!=", b"is": b"is not", b"in": b"not in", b"<": b">", b"<=": b">="})
_EXCEPTIONS = both_ways({"ValueError": "TypeError", "KeyError": "IndexError"})
_EXCEPTIONS |= {"AttributeError": "KeyError"}


@strategy(ast.Compare)
def shift_boundary(site: Site, node: ast.Compare) -> Edits:
    return change_operators(site, [node.left, *node.comparators], _BOUNDARIES)


@strategy(ast.Compare)
def invert_comparison(site: Site, node: ast.Compare) -> Edits:
    negates = not isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    if not (negates and _is_negated_elsewhere(site, node)):
        yield from change_operators(site, [node.left, *node.comparators], _OPPOSITES)


@strategy(ast.BoolOp)
def swap_and_or(site: Site, node: ast.BoolOp) -> Edits:
    return change_operators(site, node.values, both_ways({b"and": b"or"}))


@strategy(ast.UnaryOp, ast.If, ast.IfExp)
def negate_condition(site: Site, node: ast.UnaryOp | ast.If | ast.IfExp) -> Edits:
    if isinstance(node, ast.UnaryOp):
        if isinstance(node.op, ast.Not) and not _is_negated_elsewhere(site, node):
            rest = site.module.text(node).removeprefix(b"not").lstrip()
            whole = isinstance(site.parents[node], ast.stmt) and b"\n" not in rest
            yield site.replace(node, site.module.text(node.operand) if whole else rest)
    elif isinstance(node.test, ATOM) and not _is_negated_elsewhere(site, node.test):
        yield site.replace(node.test, b"not " + site.module.text(node.test))


@strategy(ast.BoolOp)
def drop_condition(site: Site, node: ast.BoolOp) -> Edits:
    for number, (left, right) in enumerate(pairwise(node.values)):
        yield from islice(drop_either(site, left, right), bool(number), None)


@strategy(ast.If, ast.IfExp)
def swap_branches(site: Site, node: ast.If | ast.IfExp) -> Edits:
    if isinstance(node, ast.IfExp):
        yield from exchange(site, node.body, node.orelse)
        return
    module, first, second = site.module, node.body, node.orelse
    if not second or first[0].col_offset != second[0].col_offset:
        return
    gap = between(site, first[-1], second[0])
    ends_bare = module.lines[last_line(second[-1]) - 1][second[-1].end_col_offset :].strip() == b""
    if gap.strip() == b"else:" and ends_bare and not site.is_commented(first[0]):
        start, end = module.start(first[0]), module.end(second[-1])
        body = module.code[start : module.end(first[-1])]
        yield Edit(start, end, module.code[module.start(second[0]) : end] + gap + body)


@strategy(ast.Break, ast.Continue)
def swap_loop_control(site: Site, node: ast.Break | ast.Continue) -> Edits:
    yield site.replace(node, b"continue" if isinstance(node, ast.Break) else b"break")


@strategy(ast.Raise, ast.ExceptHandler)
def change_exception(site: Site, node: ast.Raise | ast.ExceptHandler) -> Edits:
    """Raise another type, catch another, or catch one fewer."""
    kind = node.type if isinstance(node, ast.ExceptHandler) else getattr(node.exc, "func", node.exc)
    if isinstance(kind, ast.Tuple):
        for left, right in pairwise(kind.elts):
            yield from drop_either(site, left, right)
    elif kind and not getattr(getattr(node, "exc", None), "keywords", None):
        name = last_name(kind)
        if name.lstrip("_")[:1].isupper():  # A class, and not an exception that was caught.
            yield site.replace(kind, _EXCEPTIONS.get(name, "ValueError").encode())


def _is_negated_elsewhere(site: Site, test: ast.expr) -> bool:
    """Whether another strategy makes the same bug as negating this, by dropping a `not` or by
    swapping the branches that it chooses between."""
    parent = site.parents.get(test)
    if isinstance(parent, ast.If | ast.IfExp) and parent.test is test:
        return any(swap_branches(site, parent))
    return isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)

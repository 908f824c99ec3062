"""Bugs that take one name for another. Each statement gets only its likeliest mix-up."""

import ast
from collections.abc import Iterator
from functools import cache

from environments.swe.inject.sites import Context, Site
from environments.swe.inject.strategies.base import Edits, strategy
from environments.swe.syntax import Edit, Function, blocks, last_line

_SHORT, _ALIKE = 2, 0.2
_STATEMENTS = ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return, ast.If, ast.For


@strategy(*_STATEMENTS)
def wrong_variable(site: Site, statement: ast.stmt) -> Edits:
    names = [node for node in site.nodes if isinstance(node, ast.Name)]
    known = set(_variables(site.context, statement)) - {"self", "cls", "_"}
    # A name that is in the statement already would give the likes of `a == a`.
    others = known - {name.id for name in names}
    attributes = site.context.attributes

    def fit(old: str, new: str) -> float:
        alike = (
            attributes.get((old, c), set()) & attributes.get((new, c), set()) for c in (False, True)
        )
        return _likeness(old, new) + any(alike)

    choices = [
        (fit(name.id, other), site.replace(name, other.encode()))
        for name in names
        if name.id in known and isinstance(name.ctx, ast.Load) and not site.is_called(name)
        for other in others
    ]
    return _likeliest(site, choices)


@strategy(*_STATEMENTS)
def wrong_attribute(site: Site, statement: ast.stmt) -> Edits:
    found = [node for node in site.nodes if isinstance(node, ast.Attribute)]
    taken, choices = {node.attr for node in found}, []
    for node in found:
        if isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
            around = site.context.outer or site.context
            others = around.attributes.get((node.value.id, site.is_called(node)), set())
            end = site.module.end(node)
            start = end - len(node.attr.encode())
            for other in others - taken - {site.context.definition.name}:
                if other.startswith("__") == node.attr.startswith("__"):
                    choices.append((_likeness(node.attr, other), Edit(start, end, other.encode())))
    return _likeliest(site, choices)


def _likeliest(site: Site, choices: list[tuple[float, Edit]]) -> Edits:
    """In a short function, which other strategies offer little, any mix-up is believable."""
    least = 0 if len(site.context.definition.body) <= _SHORT else _ALIKE
    if choices and max(choices)[0] >= least:
        yield max(choices)[1]


def _variables(context: Context, statement: ast.stmt) -> Iterator[str]:
    """The names that are sure to be bound at a statement."""
    function = context.definition
    assert isinstance(function, Function)
    given = function.args
    yield from (argument.arg for argument in (*given.posonlyargs, *given.args, *given.kwonlyargs))
    node: ast.stmt = function
    while node is not statement:
        targets = [node.target] if isinstance(node, ast.For) else []
        block = next(b for b in blocks(node) if _ends_after(b[-1], statement))
        for node in block:
            if _ends_after(node, statement):
                break
            targets += node.targets if isinstance(node, ast.Assign) else []
        for target in targets:
            parts = target.elts if isinstance(target, ast.Tuple) else [target]
            yield from (part.id for part in parts if isinstance(part, ast.Name))


def _ends_after(first: ast.stmt, second: ast.stmt) -> bool:
    ends = [(last_line(node), node.end_col_offset or 0) for node in (first, second)]
    return ends[0] >= ends[1]


def _likeness(first: str, second: str) -> float:
    ours, theirs = _pairs(first), _pairs(second)
    return len(ours & theirs) / len(ours | theirs)


@cache
def _pairs(name: str) -> set[str]:
    padded = f" {name} "
    return {padded[n : n + 2] for n in range(len(padded) - 1)}

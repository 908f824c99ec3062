"""Bugs that lose or move whole statements."""

import ast
from collections import Counter
from collections.abc import Sequence

from environments.swe.inject.sites import Site, bound_names, last_name
from environments.swe.inject.strategies.base import Edits, strategy
from environments.swe.syntax import Edit, first_line, is_docstring, last_line

_SIMPLE = ast.Assign, ast.AugAssign, ast.Expr
_FAR_REACHING = ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal


@strategy(ast.Assign, ast.AugAssign, ast.AnnAssign)
def remove_assignment(site: Site, node: ast.Assign | ast.AugAssign | ast.AnnAssign) -> Edits:
    yield from _remove(site) if node.value else ()


@strategy(ast.Expr, ast.Delete)
def remove_call(site: Site, node: ast.Expr | ast.Delete) -> Edits:
    value = getattr(node, "value", None)
    calls = isinstance(value, ast.Call) and last_name(value.func) != "sort"
    if calls or isinstance(value, ast.Await | None):
        yield from _remove(site)


@strategy(ast.If)
def remove_conditional(site: Site, node: ast.If) -> Edits:
    """Lose an `if`, or the last clause of one that has several."""
    module = site.module
    if not node.orelse:
        yield from _remove(site)
        return
    clean_cut = module.owns_its_lines(node.body[-1]) and not any(
        _is_followed_by_comment(site, statement, node) for statement in (node, node.body[-1])
    )
    is_last = not getattr(node.orelse[-1], "orelse", None)
    if clean_cut and is_last and _is_contained(site, node.orelse):
        yield Edit(*module.line_span(last_line(node.body[-1]) + 1, last_line(node)), b"")


@strategy(ast.For, ast.AsyncFor, ast.While)
def remove_loop(site: Site, node: ast.stmt) -> Edits:
    return _remove(site)


@strategy(ast.With, ast.AsyncWith, ast.Try)
def remove_wrapper(site: Site, node: ast.With | ast.AsyncWith | ast.Try) -> Edits:
    """Keep the body of a `with` or a `try`, and lose the rest."""
    module, body = site.module, node.body
    lost: list[ast.AST] = (
        [*node.handlers, *node.finalbody] if isinstance(node, ast.Try) else [*node.items]
    )
    if getattr(node, "orelse", None) or not _is_contained(site, lost):
        return
    if not module.owns_its_lines(body[0]) or site.is_commented(node) or site.is_commented(body[0]):
        return
    inner, outer = module.indent(body[0]), module.indent(node)
    lines = module.lines[first_line(body[0]) - 1 : last_line(body[-1])]
    text = b"".join(outer + line[len(inner) :] if line.strip() else line for line in lines)
    regular = all(line.startswith(inner) or not line.strip() for line in lines)
    has_long_text = b'"""' in text or b"'''" in text  # Its content would shift too.
    ends_in_comment = any(_is_followed_by_comment(site, each, node) for each in (node, body[-1]))
    if regular and not has_long_text and not ends_in_comment:
        yield Edit(*module.line_span(node.lineno, last_line(node)), text)


@strategy(*_SIMPLE, ast.If)
def shuffle_statements(site: Site, first: ast.stmt) -> Edits:
    """Exchange a statement with the next, where one changes what the other reads."""
    module, following = site.module, site.block[site.block.index(first) + 1 :][:1]
    if not following or not isinstance(second := following[0], (*_SIMPLE, ast.If)):
        return
    if is_docstring(first) or not all(map(module.owns_its_lines, (first, second))):
        return
    gap = module.code[module.end(first) : module.start(second)]
    tail = module.lines[last_line(second) - 1][second.end_col_offset :]
    if gap.strip() or tail.strip() or site.is_commented(first):
        return
    (written, read), (written_next, read_next) = _effects(site, first), _effects(site, second)
    # A name that is bound only here would just be missing, which no one would write.
    missing = any(
        site.context.bindings[name] == 1 and name.encode() in read_next
        for name in bound_names([first])
    )
    if not missing and (written & read_next or written_next & read):
        text = module.text(second) + gap + module.text(first)
        yield Edit(module.start(first), module.end(second), text)


def deletion(site: Site) -> Edits:
    """Delete the statement, unless it would leave a comment or an empty block behind."""
    module, statement = site.module, site.statement
    others = (other for other in site.block if other is not statement)
    alone = all(is_docstring(s) or isinstance(s, ast.Global | ast.Nonlocal) for s in others)
    if alone or not module.owns_its_lines(statement) or site.is_commented(statement):
        return
    if _is_followed_by_comment(site, statement, statement):
        return
    first, last = first_line(statement), last_line(statement)
    # Two blank lines in a row, or one that opens or ends a block, would mark the spot.
    if statement is site.block[-1]:
        while not module.lines[first - 2].strip():
            first -= 1
    elif not module.lines[last].strip():
        last += not module.lines[first - 2].strip() or statement is site.block[0]
    yield Edit(*module.line_span(first, last), b"")


def _remove(site: Site) -> Edits:
    yield from deletion(site) if _is_contained(site, [site.statement]) else ()


def _is_contained(site: Site, lost: Sequence[ast.AST]) -> bool:
    """Whether losing this code leaves the rest of the function as it was.

    It does not if it takes away a `yield`, or the only binding of a name that is still used.
    """
    inside = [node for part in lost for node in ast.walk(part)]
    if any(isinstance(node, _FAR_REACHING) for node in inside):
        return False
    bound = bound_names(lost)
    used = Counter(node.id for node in inside if isinstance(node, ast.Name))
    context = site.context
    return all(context.bindings[n] > bound[n] or context.uses[n] == used[n] for n in bound)


def _is_followed_by_comment(site: Site, statement: ast.stmt, owner: ast.stmt) -> bool:
    """Whether the next line is a comment within `owner`, which an edit would orphan or lose."""
    later = site.module.lines[last_line(statement) : last_line(statement) + 3]
    line = next((line for line in later if line.strip()), b"")
    return line.lstrip().startswith(b"#") and line.index(b"#") > owner.col_offset


def _effects(site: Site, statement: ast.stmt) -> tuple[set[bytes], set[bytes]]:
    """The variables and attributes that a statement may change, and those that it mentions."""
    written, read = set(), set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name | ast.Attribute):
            read.add(site.module.text(node))
            written |= {site.module.text(node)} if isinstance(node.ctx, ast.Store) else set()
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            written.add(site.module.text(node.value))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            receiver = getattr(node.value.func, "value", None)
            written |= {site.module.text(receiver)} if receiver else set()
    return written, read

"""Bugs in how a function calls others."""

import ast
import re
from itertools import pairwise

from environments.swe.inject.sites import Site, last_name
from environments.swe.inject.strategies.base import ATOM, Edits, both_ways, exchange, strategy
from environments.swe.syntax import Edit, Positioned

_REFLECTION = ("isinstance", "issubclass", "getattr", "hasattr", "setattr", "super", "cast")
_TIDYING = re.compile(r"[lr]?strip|lower|upper|title|copy|replace|remove(pre|suf)fix|resolve")
_CONVERSION = re.compile(r"str|int|float|bool|list|tuple|set|dict|reversed|abs|\w*escape|\w*copy")
_FUNCTIONS = both_ways({"min": "max", "any": "all", "str": "repr", "int": "float", "list": "tuple"})
_METHODS = both_ways({"startswith": "endswith", "lstrip": "rstrip", "lower": "upper"})
_METHODS |= both_ways({"find": "rfind", "partition": "rpartition", "append": "extend"})
_METHODS |= both_ways({"keys": "values", "match": "search", "ljust": "rjust", "ceil": "floor"})
_METHODS |= {"strip": "rstrip", "rsplit": "split", "setdefault": "get", "deepcopy": "copy"}


@strategy(ast.Call)
def swap_arguments(site: Site, node: ast.Call) -> Edits:
    if last_name(node.func) not in (*_REFLECTION, "min", "max"):
        for left, right in pairwise(node.args):
            if _kind(left) is _kind(right):
                yield from exchange(site, left, right)


@strategy(ast.Call)
def drop_argument(site: Site, node: ast.Call) -> Edits:
    """Drop a keyword, or the last of several positional arguments, which may be optional."""
    module = site.module
    given: list[Positioned] = [*node.args, *node.keywords]
    optional = node.args[2 if last_name(node.func) in _REFLECTION else 1 :][-1:]
    for previous, argument in pairwise(sorted(given, key=module.start)):
        gap = module.code[module.end(previous) : module.start(argument)]
        after = module.lines[(argument.end_lineno or 0) - 1][argument.end_col_offset :]
        wanted = isinstance(argument, ast.keyword) or argument in optional
        if wanted and gap.strip() == b"," and not (b"\n" in gap and b"#" in after):
            yield Edit(module.end(previous), module.end(argument), b"")


@strategy(ast.Call, ast.JoinedStr)
def drop_conversion(site: Site, node: ast.Call | ast.JoinedStr) -> Edits:
    """`text.strip()` becomes `text`, `list(items)` becomes `items`, and `{a!r}` becomes `{a}`.

    Sorting stays, here and in `remove_call`: without it, results often vary with the hash seed.
    """
    if isinstance(node, ast.JoinedStr):
        if b"!r}" in (text := site.module.text(node)):
            yield site.replace(node, text.replace(b"!r}", b"}", 1))
        return
    stands_alone = isinstance(site.statement, ast.Expr) and site.statement.value is node
    if node.keywords or stands_alone or isinstance(site.statement, ast.Raise):
        return
    if isinstance(node.func, ast.Attribute) and _TIDYING.fullmatch(node.func.attr):
        kept = (
            node.args[0] if last_name(node.func.value) == "copy" and node.args else node.func.value
        )
    elif len(node.args) == 1 and _CONVERSION.fullmatch(last_name(node.func)):
        kept = node.args[0]
    else:
        return
    if isinstance(kept, ATOM) and b"\n" not in site.module.text(node):
        yield site.replace(node, site.module.text(kept))


@strategy(ast.Call)
def similar_call(site: Site, node: ast.Call) -> Edits:
    """`min` for `max`, `startswith` for `endswith`, and the like."""
    name, end = last_name(node.func), site.module.end(node.func)
    if other := (_FUNCTIONS if isinstance(node.func, ast.Name) else _METHODS).get(name):
        yield Edit(end - len(name), end, other.encode())


@strategy(ast.Await)
def drop_await(site: Site, node: ast.Await) -> Edits:
    yield site.replace(node, site.module.text(node).removeprefix(b"await").lstrip())


def _kind(node: ast.expr) -> type:
    return type(node.value if isinstance(node, ast.Constant) else node)

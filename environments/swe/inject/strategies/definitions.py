"""Bugs in how classes and functions are defined."""

import ast
from itertools import pairwise

from environments.swe.inject.sites import Site, last_name
from environments.swe.inject.strategies.base import Edits, drop_either, strategy
from environments.swe.inject.strategies.statements import deletion
from environments.swe.inject.strategies.values import other_values
from environments.swe.syntax import Edit, Function, Module, first_line, is_docstring, last_line

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
_INERT_BASES = ("object", "Generic", "Protocol", "ABC")
_PLAIN_DECORATORS = (
    *("property", "cached_property", "setter", "getter", "deleter", "staticmethod", "classmethod"),
    *("abstractmethod", "overload", "override", "contextmanager", "lru_cache", "cache"),
)
_SHORTEST_BODY = 3
STUB = b"raise NotImplementedError"


@strategy(*_FUNCTIONS)
def change_default(site: Site, node: Function) -> Edits:
    for default in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
        for value in other_values(site, default)[:1]:
            yield site.replace(default, repr(value).encode())


@strategy(*_FUNCTIONS)
def implement(site: Site, node: Function) -> Edits:
    """Take the body away, for an agent to write again."""
    body = [statement for statement in node.body if not is_docstring(statement)]
    nested = any(isinstance(outer, Function) for outer in site.context.scope[:-1])
    if body and not nested and last_line(node) - body[0].lineno + 1 >= _SHORTEST_BODY:
        yield from replace_body(site.module, node, [STUB])


@strategy(ast.ClassDef)
def remove_base(site: Site, node: ast.ClassDef) -> Edits:
    module, bases = site.module, node.bases
    real = [base for base in bases if _base_name(base) not in _INERT_BASES]
    if len(bases) == 1 and real and not node.keywords and last_line(bases[0]) == node.lineno:
        start, end = module.start(bases[0]) - 1, module.end(bases[0]) + 1
        if module.code[start : end + 1] == b"(%b):" % module.text(bases[0]):
            yield Edit(start, end, b"")
    for left, right in pairwise(bases):
        for base, edit in zip((left, right), drop_either(site, left, right), strict=False):
            yield from [edit] if base in real else []


@strategy(*_FUNCTIONS)
def remove_method(site: Site, node: Function) -> Edits:
    """Lose a method that Python or a base class then stands in for, so that no error names it."""
    owner = site.context.outer
    if not owner or not isinstance(owner.definition, ast.ClassDef):
        return
    inherited = any(
        len(scope) > 1
        and scope[-1].name == node.name
        and scope[-2].name in map(_base_name, owner.definition.bases)
        for scope in site.module.scopes
    )
    special = node.name.startswith("__") and node.name.endswith("__") and node.name != "__init__"
    twins = [other for other in site.block if getattr(other, "name", None) == node.name]
    if (inherited or special) and len(twins) == 1 and node.name not in owner.uses:
        yield from deletion(site)


@strategy(ast.ClassDef)
def shuffle_methods(site: Site, node: ast.ClassDef) -> Edits:
    """Exchange two neighbours, where order can matter: to a metaclass, or to a decorator."""
    module = site.module
    has_metaclass = any(
        k.arg == "metaclass" and "ABC" not in last_name(k.value) for k in node.keywords
    )
    for pair in pairwise(node.body):
        if not all(isinstance(m, Function) and not site.is_commented(m) for m in pair):
            continue
        if has_metaclass or all(map(_is_registered, pair)):
            (start, middle), (resume, end) = (
                module.line_span(first_line(method), last_line(method)) for method in pair
            )
            first, gap, second = (
                module.code[start:middle],
                module.code[middle:resume],
                module.code[resume:end],
            )
            if not gap.strip() and second.endswith(b"\n"):
                yield Edit(start, end, second + gap + first)
                if has_metaclass:  # Each try costs a run of the whole suite.
                    return


def replace_body(module: Module, function: Function, lines: list[bytes]) -> Edits:
    """Put these lines in place of all that follows the docstring, comments included."""
    body = function.body[is_docstring(function.body[0]) :]
    if (
        not body
        or not module.owns_its_lines(function.body[0])
        or not module.owns_its_lines(body[0])
    ):
        return
    first, last, indent = first_line(body[0]), last_line(function), module.indent(body[0])
    floor = last_line(function.body[0]) if body[0] is not function.body[0] else function.lineno
    while first - 1 > floor and module.lines[first - 2].strip()[:1] in (b"", b"#"):
        first -= 1
    while last < len(module.lines) and module.lines[last].startswith(indent + b"#"):
        last += 1
    text = b"".join((indent + line if line else b"") + module.newline for line in lines)
    yield Edit(*module.line_span(first, last), text)


def _base_name(base: ast.expr) -> str:
    return last_name(base.value if isinstance(base, ast.Subscript) else base)


def _is_registered(method: ast.stmt) -> bool:
    names = [last_name(getattr(d, "func", d)) for d in getattr(method, "decorator_list", ())]
    return any(name not in _PLAIN_DECORATORS for name in names)

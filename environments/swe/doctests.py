"""Doctests as ordinary tests: their examples move out of the source, into files of tests.

An agent may edit any source file, so examples that stayed there would be its to rewrite. Once
moved, they are protected like any test, and the source takes bugs like any other. All examples
leave, from the start, so no gap points at a bug, and every patch fits the code that an agent sees.
"""

import ast
import inspect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from engine.prompts import template
from environments.sandbox.files import SYMLINK, File
from environments.swe import layout
from environments.swe.roles import MOVED_DOCTESTS, is_library, is_named_as_test
from environments.swe.snapshot import Snapshot
from environments.swe.syntax import Edit, Function, Module, parse

# As in doctest, examples end at a blank line. They also end at a fence of Markdown's.
_BLOCK = r"^[ \t]*>>> [^\r\n]*(?:\r?\n(?![ \t]*(?:```|~~~))[ \t]*\S[^\r\n]*)*"
_EXAMPLES = re.compile(rf"(?:^[ \t]*\r?\n)?({_BLOCK})(?:\r?\n)?", re.MULTILINE)
_TRIPLE_QUOTED = re.compile(r"([rRuU]?(\"\"\"|'''))(.*)\2", re.DOTALL)
_RUNS_DOCSTRINGS = re.compile(r"\b(testmod|DocTestSuite|DocTestFinder|run_docstring_examples)\b")
_DOCUMENTS = ("*.rst", "*.md", "*.txt", "*.doctest", "README")
_MOST_PARTS = 20


class Doctest(NamedTuple):
    name: str
    module: str | None
    """Whose globals the examples use."""
    before: str
    """Earlier examples, which run unchecked to set the scene."""
    examples: str


def relies_on_doctests(snapshot: Snapshot, test_command: str | None) -> bool:
    """Whether the repository runs its doctests, or has no other tests."""
    command, tests = test_command or "pytest", layout.test_files(snapshot)
    if "--doctest-modules" in layout.arguments(snapshot, command):
        documented = (path for path in _modules(snapshot) if ">>>" in snapshot.text(path))
        if any(layout.is_searched(snapshot, command, path) for path in documented):
            return True
    helpers = (path for path in snapshot.files if path.endswith(".py") and is_named_as_test(path))
    if any(_RUNS_DOCSTRINGS.search(snapshot.text(path)) for path in {*tests, *helpers}):
        return True
    return not tests or any(_documents(snapshot))


def move_doctests(snapshot: Snapshot) -> Snapshot:
    files = dict(snapshot.files)
    by_folder: dict[PurePosixPath, list[Doctest]] = defaultdict(list)
    for path in _modules(snapshot):
        if b">>>" in files[path].data and (module := parse(files[path].data)):
            name, edits = _import_name(snapshot, path), []
            for owner, docstring in _docstrings(module.tree, name):
                if examples := _EXAMPLES.findall(inspect.cleandoc(str(docstring.value))):
                    found = Doctest(owner, name, "", "\n\n".join(examples))
                    by_folder[PurePosixPath(path).parent].append(found)
                    edits.append(_without_examples(module, docstring))
            files[path] = files[path]._replace(data=module.edited(*edits))
    documents = list(_documents(snapshot))
    for path in documents:
        by_folder[PurePosixPath(path).parent] += _parts(path, snapshot.text(path))
    # A source distribution repeats its README in its metadata.
    copies = [path for path in files if documents and PurePosixPath(path).name == "PKG-INFO"]
    for path in documents + copies:
        text = _EXAMPLES.sub("", files[path].data.decode("latin-1"))
        files[path] = files[path]._replace(data=text.encode("latin-1"))
    for folder, doctests in by_folder.items():
        # Outside packages, pytest wants each file of tests to have a name of its own.
        name = re.sub(r"\W", "_", "_".join([MOVED_DOCTESTS, *folder.parts]), flags=re.ASCII)
        files[str(folder / f"{name}.py")] = _test_file(doctests)
    return Snapshot(files)


def _modules(snapshot: Snapshot) -> list[str]:
    plain = (path for path, file in sorted(snapshot.files.items()) if file.mode != SYMLINK)
    return [path for path in plain if is_library(path) and not path.endswith("__main__.py")]


def _documents(snapshot: Snapshot) -> Iterator[str]:
    """The texts whose examples are tests: those that pytest is set to run, or all that there is."""
    options = " ".join(layout.setting(snapshot, "addopts"))
    only_hope = not layout.test_files(snapshot)
    patterns = [*re.findall(r"--doctest-glob[= ](\S+)", options), *_DOCUMENTS * only_hope]
    for path, file in sorted(snapshot.files.items()):
        if file.mode != SYMLINK and any(map(PurePosixPath(path).match, patterns)):
            run = not is_named_as_test(path) and layout.is_searched(snapshot, "pytest", path)
            if (only_hope or run) and _EXAMPLES.search(snapshot.text(path)):
                yield path


def _parts(path: str, text: str) -> Iterator[Doctest]:
    """A text makes several tests, as a task needs one that fails and one that passes."""
    blocks = [block.replace("\r\n", "\n") for block in _EXAMPLES.findall(text)]
    size = math.ceil(len(blocks) / _MOST_PARTS)
    for start in range(0, len(blocks), size):
        before, examples = blocks[:start], blocks[start : start + size]
        yield Doctest(PurePosixPath(path).name, None, "\n\n".join(before), "\n\n".join(examples))


def _import_name(snapshot: Snapshot, path: str) -> str:
    """Folders without an __init__.py may be namespace packages, so they do not end the name."""

    def is_root(folder: PurePosixPath) -> bool:
        project = any(
            f"{folder}/{name}" in snapshot.files for name in ("setup.py", "pyproject.toml")
        )
        is_package = f"{folder}/__init__.py" in snapshot.files
        return not is_package and (project or folder.name in ("", "src", "lib", "python"))

    file = PurePosixPath(path)
    parts = file.relative_to(next(filter(is_root, file.parents))).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def _docstrings(node: ast.AST, name: str) -> Iterator[tuple[str, ast.Constant]]:
    if isinstance(node, Function | ast.ClassDef):
        name = f"{name}.{node.name}"
    if isinstance(node, ast.Module | Function | ast.ClassDef):
        match node.body:
            case [ast.Expr(ast.Constant(str()) as docstring), *_]:
                yield name, docstring
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _docstrings(child, name)


def _without_examples(module: Module, docstring: ast.Constant) -> Edit:
    """Cut them from the literal as it is written or, where escapes forbid that, write it anew."""
    span = module.start(docstring), module.end(docstring)
    if literal := _TRIPLE_QUOTED.fullmatch(module.text(docstring).decode()):
        cut = (literal[1] + _EXAMPLES.sub("", literal[3]) + literal[2]).encode()
        match (parsed := parse(cut)) and parsed.tree.body:
            case [ast.Expr(ast.Constant(str(text)))] if not _EXAMPLES.search(text):
                return Edit(*span, cut)
    return Edit(*span, ascii(_EXAMPLES.sub("", str(docstring.value))).encode())


def _test_file(doctests: list[Doctest]) -> File:
    seen: Counter[str] = Counter()
    tests = {}
    for name, *fields in doctests:
        name = re.sub(r"\W", "_", f"test_{name}")
        seen[name] += 1
        tests[ascii(f"{name}__{seen[name]}" if seen[name] > 1 else name)] = ascii(tuple(fields))
    return File(template(__package__, "doctests.py.j2").render(tests=tests).encode() + b"\n")

"""A candidate bug, and every one that the procedural strategies can put where tests reach."""

import ast
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from engine.hashing import digest
from environments.sandbox.files import SYMLINK, Changes, File, read
from environments.swe.inject.coverage import Coverage, Reach
from environments.swe.inject.sites import Site, sites
from environments.swe.inject.strategies import propose
from environments.swe.snapshot import Snapshot
from environments.swe.syntax import (
    Definition,
    Edit,
    Function,
    Module,
    Scope,
    first_line,
    is_docstring,
    last_line,
    parse,
)
from environments.swe.testbed import Testbed

_COPYING = re.compile(rb"deep|copy|\b(?:list|dict|set)\(|\[:\]")
_RESHAPING = ("remove_base", "remove_method", "shuffle_methods")


@dataclass(frozen=True)
class SourceFile:
    path: str
    mode: int
    module: Module


@dataclass(frozen=True)
class Part:
    """One edit, in the class or function that `scope` ends with."""

    file: SourceFile
    scope: Scope
    edit: Edit

    @property
    def name(self) -> str:
        return qualified(self.file.path, self.scope)

    @property
    def growth(self) -> int:
        """By how many lines it lengthens the file."""
        old = self.file.module.code[self.edit.start : self.edit.end]
        return self.edit.text.count(b"\n") - old.count(b"\n")

    @property
    def drops_a_copy(self) -> bool:
        old = self.file.module.code[self.edit.start : self.edit.end]
        return len(_COPYING.findall(old)) > len(_COPYING.findall(self.edit.text))

    @property
    def outermost(self) -> Scope:
        """The scope as far as its first function, which is compiled as a whole."""
        functions = (n for n, each in enumerate(self.scope, 1) if isinstance(each, Function))
        return self.scope[: next(functions, None)]

    def content(self) -> str:
        """The same for any two edits that give the same code."""
        module, (start, end, _) = self.file.module, self.edit
        if self.scope:
            top = self.outermost[-1]
            first, last = module.line_span(first_line(top), last_line(top))
            start, end = min(start, first), max(end, last)
        text = module.excerpt(start, end, self.edit)
        return f"{self.file.path}:{start}:{hashlib.sha1(text).hexdigest()}"


@dataclass(frozen=True)
class Candidate:
    id: str
    strategy: str
    parts: tuple[Part, ...]
    reach: Reach
    added: Changes = field(default_factory=dict)
    witnesses: tuple[frozenset[str], ...] = ()
    """For a combination: by part, the tests that only that part breaks."""

    @classmethod
    def of(
        cls,
        environment: str,
        strategy: str,
        parts: Iterable[Part],
        reach: Reach,
        added: Changes | None = None,
    ) -> "Candidate":
        parts, added = tuple(parts), added or {}
        new = sorted((path, hashlib.sha1(f.data).hexdigest()) for path, f in added.items() if f)
        key = digest(environment, sorted(part.content() for part in parts), new)
        return cls(key, strategy, parts, reach, added)

    @cached_property
    def by_file(self) -> dict[str, list[Part]]:
        found = defaultdict(list)
        for part in sorted(self.parts, key=lambda part: (part.file.path, part.edit)):
            found[part.file.path].append(part)
        return found

    def changes(self) -> Changes:
        edited: Changes = {}
        for path, parts in self.by_file.items():
            file = parts[0].file
            edited[path] = File(file.module.edited(*(part.edit for part in parts)), file.mode)
        return edited | self.added

    def __str__(self) -> str:
        names = dict.fromkeys(part.name for part in self.parts)
        return f"{self.strategy} in {', '.join(names)}" if names else self.strategy


def qualified(path: str, scope: Scope) -> str:
    return f"{path}::{'.'.join(definition.name for definition in scope)}"


def editable_files(testbed: Testbed, snapshot: Snapshot) -> dict[str, SourceFile]:
    """The files that may take a bug: source that no build step wrote and that has no twin."""
    copies = Counter(file.data for file in snapshot.files.values())
    found = {}
    for path, file in sorted(snapshot.files.items()):
        if not path.endswith(".py") or file.mode == SYMLINK or testbed.is_protected(path):
            continue
        untouched = copies[file.data] == 1 and read(testbed.tree, path) == file
        if untouched and (module := parse(file.data)):
            found[path] = SourceFile(path, file.mode, module)
    return found


def find_candidates(
    environment: str, files: Iterable[SourceFile], coverage: Coverage, strategies: Collection[str]
) -> Iterator[Candidate]:
    seen = set()
    for file in files:
        for site in sites(file.module):
            if not (reach := _reach(file.path, site, coverage)):
                continue
            for strategy, edit in propose(site):
                if strategy not in strategies:
                    continue
                own = _definition_reach(file.path, site, strategy, coverage) or reach
                part = Part(file, site.context.scope, edit)
                if (candidate := Candidate.of(environment, strategy, [part], own)).id not in seen:
                    seen.add(candidate.id)
                    yield candidate


def entry_reach(path: str, definition: Definition, coverage: Coverage) -> Reach:
    """What enters a function, or any method of a class."""
    reach = Reach()
    if isinstance(definition, ast.ClassDef):
        for method in definition.body:
            reach |= entry_reach(path, method, coverage) if isinstance(method, Function) else reach
    elif body := definition.body[is_docstring(definition.body[0]) :]:
        reach = coverage.reach(path, body[0])
    return reach


def _reach(path: str, site: Site, coverage: Coverage) -> Reach:
    if isinstance(site.statement, Definition):
        return entry_reach(path, site.statement, coverage)
    return coverage.reach(path, site.statement)


def _definition_reach(path: str, site: Site, strategy: str, coverage: Coverage) -> Reach:
    """An edit to a definition can affect more tests than those that enter it."""
    node = site.statement
    if not isinstance(node, Definition):
        return Reach()
    if any(isinstance(outer, Function) for outer in site.context.scope[:-1]):
        return coverage.reach(path, node)
    entry = entry_reach(path, node, coverage)
    if strategy == "change_default":  # A function's own place is reached by reading its signature.
        return entry | coverage.reach(path, node)
    generates = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in site.context.nodes)
    return entry | Reach(at_import=strategy in _RESHAPING or generates)

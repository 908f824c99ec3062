"""The repository as an agent sees it: with the bug, without the failing tests, in one commit.

It is written out whole, in one pass, so that no time, inode or layer singles out the edited file.
"""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from engine.records import SwePart
from environments.sandbox import files
from environments.sandbox.files import Changes, File
from environments.swe.copies import copies_in_tree
from environments.swe.git import VERBATIM, git
from environments.swe.roles import holds_moved_doctests
from environments.swe.syntax import Edit, Function, first_line, last_line, parse
from environments.swe.testbed import FILE_TIME, Testbed

_parse = lru_cache(256)(parse)  # Most tasks of a repository share their test files.
_UNTRACKED = b"__pycache__/\n*.pyc\n.pytest_cache/\n"


def write_workspace(folder: Path, testbed: Testbed, task: SwePart, bug: Changes) -> None:
    copies: Changes = {copy: None for path in bug for copy in copies_in_tree(testbed, path)}
    edits = copies | bug | without_failing_tests(testbed, task)
    tree = {p: edits[p] if p in edits else files.read(testbed.tree, p) for p in testbed.paths}
    files.write(folder, tree | edits, FILE_TIME)
    commit_tree(folder)


def commit_tree(folder: Path, forced: Sequence[str] = (".",)) -> None:
    """Make the folder a repository of one commit, which holds `forced` even if git ignores it."""
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    files.write(
        folder, {".git/info/attributes": File(VERBATIM), ".git/info/exclude": File(_UNTRACKED)}
    )
    # Calling every file big sends them all to one pack, where each would get a file of its own.
    add = (
        "-c",
        "core.bigFileThreshold=0",
        "-c",
        "pack.compression=1",
        "--literal-pathspecs",
        "add",
    )
    if forced:
        git(folder, *add, "--force", "--", *forced)
    if "." not in forced:
        git(folder, *add, "--all")
    git(
        folder, "-c", "core.logAllRefUpdates=false", "commit", "--quiet", "--message=Initial commit"
    )
    with (folder / ".git/config").open("a") as config:  # So that the agent can commit.
        config.write("[user]\n\tname = dev\n\temail = dev@localhost\n")
    for parent, _, _ in os.walk(folder):
        os.utime(parent, (FILE_TIME, FILE_TIME))


def without_failing_tests(testbed: Testbed, task: SwePart) -> Changes:
    lines: dict[str, set[int | None]] = defaultdict(set)
    for test in task.fail_to_pass:
        path, line = testbed.baseline.passing[test]
        if path in testbed.tests:  # A test inherited from the library's own code has to stay.
            lines[path].add(line)
    found = {path: files.read(testbed.tree, path) for path in lines}
    # Doctests follow the functions one by one, so a gap among them would point at the bug.
    doctests: Changes = dict.fromkeys(filter(holds_moved_doctests, testbed.paths))
    return {path: _without(file, lines[path]) for path, file in found.items() if file} | doctests


def _without(file: File, lines: set[int | None]) -> File | None:
    """The file less the functions that start on these lines, or None if it must go altogether."""
    module = _parse(file.data)
    if not module:
        return None
    edits = []
    for block in _blocks(module.tree.body):
        doomed = [s for s in block if isinstance(s, Function) and _starts_on(s, lines)]
        for function in doomed:
            first = first_line(function)
            while first > 1 and module.lines[first - 2].strip()[:1] in (b"", b"#"):
                first -= 1
            index = block.index(function)
            first = max(first, last_line(block[index - 1]) + 1) if index else first
            emptied = len(doomed) == len(block) and index == 0
            filler = module.lines[function.lineno - 1][: function.col_offset] + b"pass\n"
            edits.append(Edit(*module.line_span(first, last_line(function)), filler * emptied))
    # Tests made in a loop or by a factory have no definition of their own to take out.
    return file._replace(data=module.edited(*edits)) if len(edits) == len(lines) else None


def _starts_on(function: Function, lines: set[int | None]) -> bool:
    return not lines.isdisjoint(range(first_line(function), function.lineno + 1))


def _blocks(block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    yield block
    for statement in block:
        if isinstance(statement, ast.ClassDef | ast.If | ast.Try):
            yield from _blocks(statement.body)

"""Grading what an agent left, with tests and test settings as they were.

The output is TAP, the one format that SWE-bench's harness reads without cutting a test's name.
"""

from __future__ import annotations

import os
import pkgutil
import sys
from glob import glob
from typing import Any

from environments.swe.roles import is_named_as_test, is_test_setting

from . import AGENT, ROOT, START, VENV, trees
from .running import run_tests

_NOT_SOLVED = 10
"""Unlike the status of a crash, which is no verdict on the agent."""


def grade(job: dict[str, Any]) -> None:
    """Exit with 0 if every expected test passes, and otherwise with _NOT_SOLVED."""
    left, expected = trees.read(ROOT), job["harness"]["tests"]
    tree = _with_edits(trees.load(START), left, job)
    try:
        passed, problem = run_tests(tree, job)
        # A test that the bug never broke is more likely than the others to fail by accident.
        if passed.issuperset(job["fail_to_pass"]) and not passed.issuperset(expected):
            passed, problem = run_tests(tree, job)
    finally:  # Neither the hidden tests nor what they write stays behind.
        trees.write(ROOT, left)
        trees.hand_over(ROOT, AGENT)
    lines = [f"1..{len(expected)}"]
    for number, test in enumerate(expected, 1):
        lines.append(f"{'ok' if test in passed else 'not ok'} {number} {label(test)}")
    lines += [f"# {line}" for line in problem.splitlines()]
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    sys.exit(0 if passed.issuperset(expected) else _NOT_SOLVED)


def label(test: str) -> str:
    """The id itself, unless a line of a log cannot carry it or it could pass for a marker."""
    if test.isprintable() and test == test.strip() and ">>>>>" not in test:
        return test
    return ascii(test).replace(">", r"\x3e")


def _with_edits(start: trees.Tree, left: trees.Tree, job: dict[str, Any]) -> trees.Tree:
    whole = trees.patched(start, job["test_patch"])
    libraries = [*sys.path[1:], *glob(f"{VENV}/lib/python*/site-packages")]
    installed = {module.name for module in pkgutil.iter_modules(libraries)}
    installed.update(sys.builtin_module_names)
    own = {_top(path) for path in whole}

    def counts(path: str) -> bool:
        """Whether an edit to this path can mend the code, and not merely sway the tests."""
        if path in job["files"]:
            return True
        if is_named_as_test(path) or is_test_setting(path) or path in job["test_files"]:
            return False
        if path.startswith(tuple(job["test_folders"])):
            return False
        if path in whole:
            return path.endswith(".py")
        name, extension = _top(path).partition(".")[0], os.path.splitext(_top(path))[1]
        return _top(path) in own or name not in installed or extension not in ("", ".py", ".so")

    tree = dict(whole)
    for path in start.keys() | left.keys():
        if start.get(path) != left.get(path) and counts(path):
            if path in left:
                tree[path] = left[path]
            else:
                tree.pop(path, None)
    return tree


def _top(path: str) -> str:
    """The name under which the path could be imported."""
    return path.split("/")[path.startswith("src/")]

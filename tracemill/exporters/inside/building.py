"""The last step of building an environment's image, and that of a task's."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from environments.swe.roles import is_stray

from . import AGENT, ROOT, START, trees
from .copies import remove_copies
from .running import run_tests


def finish_environment(job: dict[str, Any]) -> None:
    """Leave one copy of the code, and fail rather than make an image that grades wrongly."""
    known = set(job["paths"])
    tree = {p: file for p, file in trees.read(ROOT).items() if p in known or not is_stray(p)}
    remove_copies({path: tree[path][0] for path in job["code"] if path in tree}, job["repo"])
    passed, problem = run_tests(tree, job)
    lost = [test for test in job["harness"]["tests"] if test not in passed]
    if lost:
        cause = problem or "\n".join(lost[:20])
        sys.exit(f"{len(lost)} tests do not pass on the clean code in this image:\n{cause}")
    _commit(tree)


def finish_task(job: dict[str, Any]) -> None:
    """Put the bug in, and take the failing tests out."""
    buggy = trees.patched(trees.read(ROOT), job["bug_patch"])
    tree = trees.patched(buggy, job["test_patch"], "--reverse")
    trees.save(tree, START)
    _commit(tree)


def _commit(tree: trees.Tree) -> None:
    trees.remove(Path(ROOT, ".git"))
    trees.write(ROOT, tree)
    # SWE-bench's harness gives up on a task whose `git diff` is not UTF-8.
    foreign = [p for p, (data, _) in tree.items() if data.decode(errors="ignore").encode() != data]
    trees.init(ROOT, "".join(f"{_pattern(path)} -diff\n" for path in sorted(foreign)))
    Path(ROOT, ".git/info/exclude").write_text("__pycache__/\n*.pyc\n.pytest_cache/\n")
    with Path(ROOT, ".git/config").open("a") as config:
        config.write(f"[user]\n\tname = {AGENT}\n\temail = {AGENT}@localhost\n")
    trees.git(ROOT, "-c", "core.bigFileThreshold=0", "add", "--all", "--force")
    trees.git(ROOT, "-c", "core.logAllRefUpdates=false", "commit", "-qm", "Initial commit")
    trees.git(ROOT, "tag", "base")
    trees.hand_over(ROOT, AGENT)


def _pattern(path: str) -> str:
    """Matches the path in an attributes file, with a wildcard for each awkward byte."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\[*' else "?" for b in bytes(Path(path)))
    return json.dumps("/" + "".join(plain))

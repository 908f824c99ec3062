"""Where a repository keeps its tests, and the call of pytest that reaches them."""

import re
import shlex
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

from environments.swe.recipe import read_test_command
from environments.swe.roles import holds_moved_doctests, is_named_as_test
from environments.swe.snapshot import Snapshot

_USUAL_NAMES = ("test_*.py", "*_test.py")
_DEFINES_TESTS = re.compile(r"^\s*(async )?def test", re.MULTILINE)
_USES_A_RUNNER = re.compile(r"^\s*(import|from) .*\b(unittest2?|pytest)\b", re.MULTILINE)
_TELLING_NAME = re.compile(r"test|check|spec", re.IGNORECASE)
_TAKES_A_VALUE = re.compile(
    r"-[ckmop]|--(ignore.*|deselect|cov|cov-config|\w+dir|basetemp|junit.*)"
)


def setting(snapshot: Snapshot, name: str) -> list[str]:
    """The words of one of pytest's settings, from the file in which pytest would look."""
    own = snapshot.toml("pyproject.toml").get("tool", {}).get("pytest", {})
    sections = (
        snapshot.toml("pytest.toml").get("pytest"),
        snapshot.ini("pytest.ini").get("pytest"),
        snapshot.ini(".pytest.ini").get("pytest"),
        own.get("ini_options", own) or None,
        snapshot.ini("tox.ini").get("pytest"),
        snapshot.ini("setup.cfg").get("tool:pytest"),
    )
    settings: dict[str, Any] = next((found for found in sections if found is not None), {})
    value = settings.get(name, [])
    try:
        return [*map(str, value)] if isinstance(value, list) else shlex.split(str(value))
    except ValueError:
        return []  # pytest will say what is wrong with it.


def arguments(snapshot: Snapshot, command: str) -> list[str]:
    """All that pytest gets from the command and from the repository's settings."""
    return setting(snapshot, "addopts") + read_test_command(command)[1]


def test_files(snapshot: Snapshot) -> list[str]:
    """The Python files that define tests, whatever they are called."""
    return [
        path
        for path in sorted(snapshot.files)
        if path.endswith(".py") and PurePosixPath(path).name not in ("conftest.py", "setup.py")
        if _DEFINES_TESTS.search(text := snapshot.text(path))
        if is_named_as_test(path) or _TELLING_NAME.search(path) or _USES_A_RUNNER.search(text)
    ]


def find_test_command(snapshot: Snapshot) -> str:
    """Plain pytest, unless it would overlook every file of tests."""
    patterns = setting(snapshot, "python_files") or _USUAL_NAMES
    found = test_files(snapshot)
    if any(PurePosixPath(path).match(pattern) for path in found for pattern in patterns):
        return "pytest"
    return "pytest" if _named(snapshot, setting(snapshot, "addopts")) else naming_files(snapshot)


def naming_files(snapshot: Snapshot) -> str:
    """A command that names each file of tests. pytest collects those under any name."""
    return shlex.join(["pytest", *test_files(snapshot)])


def is_searched(snapshot: Snapshot, command: str, path: str) -> bool:
    """Whether the path lies where the command makes pytest look."""
    roots = _named(snapshot, arguments(snapshot, command)) or _test_paths(snapshot) or ["."]
    return any(PurePosixPath(path).is_relative_to(root) for root in roots)


def with_moved_doctests(snapshot: Snapshot, command: str) -> str:
    """The command, widened if need be to the files to which doctests were moved."""
    moved = sorted(filter(holds_moved_doctests, snapshot.files))
    more = [path for path in moved if not is_searched(snapshot, command, path)]
    if more and not _named(snapshot, arguments(snapshot, command)):
        more = _test_paths(snapshot) + more  # Naming any path switches that setting off.
    if moved and (patterns := setting(snapshot, "python_files")):
        names = (PurePosixPath(path).name for path in moved)
        more += ["-o", f"python_files={shlex.join([*patterns, *names])}"]
    return f"{command.rstrip()} {shlex.join(more)}" if more else command


def _named(snapshot: Snapshot, words: list[str]) -> list[str]:
    """The files and folders among pytest's arguments."""
    places = _places(snapshot)
    paths = (
        str(PurePosixPath(word.partition("::")[0]))
        for before, word in zip(["", *words], words, strict=False)
        if word and not _TAKES_A_VALUE.fullmatch(before)
    )
    return [path for path in paths if path in places]


def _test_paths(snapshot: Snapshot) -> list[str]:
    places = sorted(_places(snapshot))
    return [
        place
        for pattern in map(PurePosixPath, setting(snapshot, "testpaths"))
        for place in places
        if fnmatch(place, str(pattern)) and place.count("/") == str(pattern).count("/")
    ]


def _places(snapshot: Snapshot) -> set[str]:
    folders = {str(folder) for path in snapshot.files for folder in PurePosixPath(path).parents}
    return folders.union(snapshot.files)

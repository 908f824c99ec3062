"""Finding what a repository's tests need, from the places where projects declare it."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from environments.swe.roles import is_named_as_test
from environments.swe.snapshot import Snapshot

Declared = Iterator[tuple[str, list[str]]]
"""Lists of requirements by name. `.[extra]` stands for an extra of the project's own."""

_FOR_TESTS = re.compile(r"(^|[-_./])(py|unit-?)?test(s|ing)?($|[-_./])")
_FOR_DEVELOPMENT = re.compile(r"(^|[-_./])(dev|devel|develop|development|ci)($|[-_./])")
_NOT_FOR_TESTS = re.compile(
    r"(black|build|bump.*|codecov|coveralls|flake8.*|furo|hatch|ipython|isort|mkdocs.*|mypy|nox|pre-commit"
    r"|pylint|pyright|ruff|sphinx.*|tox.*|twine|types-.*|pytest-(black|flake8|mypy|ruff|sugar))"
)
_CHORES = ("check", "cover", "doc", "docs", "enabler", "lint", "type", "typing")
"""Extras that tox may install beside the tests', and whose plugins would run linters as tests."""
_PLUGIN_BY_SETTING = {
    r"--cov\b": "pytest-cov",
    r"(?m)^addopts.*[\s\"'](-n ?(auto|\d)|--numprocesses)": "pytest-xdist",
    r"asyncio_mode": "pytest-asyncio",
    r"--timeout\b": "pytest-timeout",
    r"--benchmark": "pytest-benchmark",
}
# A module's name is no safe guide to its package's, so only these well-known ones are inferred.
_HELPER_BY_MODULE = {
    **{name: name for name in ("freezegun", "hypothesis", "mock", "parameterized", "pretend")},
    **{name: name for name in ("nose", "pyfakefs", "pytz", "responses", "six", "testfixtures")},
    "pytest_asyncio": "pytest-asyncio",
    "pytest_mock": "pytest-mock",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
}


def find_requirements(snapshot: Snapshot) -> list[str]:
    """What the project lists for its tests or, failing that, for development."""
    declared = [pair for read in _READERS for pair in read(snapshot)]
    for purpose in (_FOR_TESTS, _FOR_DEVELOPMENT):
        if found := [line for name, lines in declared if purpose.search(name) for line in lines]:
            break
    if not snapshot.is_package():
        found += _requirements_file(snapshot, "requirements.txt")
    settings = "".join(map(snapshot.text, ("pyproject.toml", "pytest.ini", "setup.cfg")))
    found += [name for sign, name in _PLUGIN_BY_SETTING.items() if re.search(sign, settings)]
    return list(dict.fromkeys(_installable(found, snapshot.metadata("name") or ".")))


def find_helpers(snapshot: Snapshot) -> list[str]:
    """Common helpers that the tests use, which projects often forget to declare."""
    tests = (path for path in snapshot.files if path.endswith(".py") and is_named_as_test(path))
    code = "\n".join(map(snapshot.text, tests))
    modules = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    if re.search(r"def test\w*\([^)]*\bmocker\b", code):
        modules.add("pytest_mock")
    own = {part.removesuffix(".py") for path in snapshot.files for part in path.split("/")[:2]}
    return sorted(_HELPER_BY_MODULE[name] for name in modules & _HELPER_BY_MODULE.keys() - own)


def _installable(lines: Iterable[str], project: str) -> Iterator[str]:
    for line in lines:
        line = re.sub(r"^-e\s*", "", line.strip())
        if re.fullmatch(r"\.\[[\w,. -]+\]", line):
            yield line
            continue
        with suppress(InvalidRequirement):  # An option, a path or a template: tox has them all.
            requirement = Requirement(line)
            name = canonicalize_name(requirement.name)
            if name != canonicalize_name(project):
                yield from [] if _NOT_FOR_TESTS.fullmatch(name) else [line]
            elif requirement.extras:
                yield f".[{','.join(sorted(requirement.extras))}]"


def _pyproject(snapshot: Snapshot) -> Declared:
    project = snapshot.toml("pyproject.toml")
    for extra in _at(project, "project", "optional-dependencies"):
        yield extra, [f".[{extra}]"]
    for group in _at(project, "dependency-groups"):
        yield group, _group(project, group)
    tool = _at(project, "tool")
    yield "dev", _at(tool, "uv").get("dev-dependencies", [])
    yield from _at(tool, "pdm", "dev-dependencies").items()
    yield "dev", [name for name in _at(tool, "poetry", "dev-dependencies") if name != "python"]
    for name, group in _at(tool, "poetry", "group").items():
        yield name, list(_at(group, "dependencies"))
    for name, env in _at(tool, "hatch", "envs").items():
        listed = env.get("dependencies", []) + env.get("extra-dependencies", [])
        yield "dev" if name == "default" else name, listed


def _group(project: dict[str, Any], name: str, outer: tuple[str, ...] = ()) -> list[str]:
    found: list[str] = []
    for item in [] if name in outer else _at(project, "dependency-groups").get(name, []):
        included = isinstance(item, dict)
        found += _group(project, item["include-group"], (*outer, name)) if included else [item]
    return found


def _setuptools(snapshot: Snapshot) -> Declared:
    settings = snapshot.ini("setup.cfg")
    for extra in settings.get("options.extras_require", {}):
        yield extra, [f".[{extra}]"]
    yield "test", settings.get("options", {}).get("tests_require", "").splitlines()
    script = snapshot.text("setup.py")
    if "extras_require" in script:  # Running it is the only way to know; uv skips unknown extras.
        for extra in re.findall(r"[\"'](tests?|testing|dev)[\"']\]?\s*[:=]", script):
            yield extra, [f".[{extra}]"]
    if listed := re.search(r"tests?_require\w*\s*=\s*(\[.*?\])\s*[,)\n]", script, re.DOTALL):
        with suppress(ValueError, SyntaxError):
            yield "test", list(map(str, ast.literal_eval(listed[1])))


def _tox(snapshot: Snapshot) -> Declared:
    project = snapshot.toml("pyproject.toml")
    ini = snapshot.ini("tox.ini").get("testenv", {})
    for env in (
        {key: re.split(r"\n" if key == "deps" else r"[\s,]+", text) for key, text in ini.items()},
        _at(project, "tool", "tox", "env_run_base"),
        _at(snapshot.toml("tox.toml"), "env_run_base"),
    ):
        deps = [re.sub(r"\{tox_?(inidir|root)\}/", "", str(dep)) for dep in env.get("deps", [])]
        yield "test", _requirement_lines(snapshot, deps, ())
        yield "test", [f".[{extra}]" for extra in env.get("extras", []) if extra not in _CHORES]
        for group in env.get("dependency_groups", []):
            yield "test", _group(project, str(group))


def _requirements_files(snapshot: Snapshot) -> Declared:
    for path in snapshot.files:
        if "require" in path and path.endswith(".txt") and path.count("/") <= 1:
            # Where the pins were compiled from a .in file, that one suits any Python.
            loose = path.removesuffix(".txt") + ".in"
            if not re.search(r"min|old|egg-info", path):
                yield path, _requirements_file(snapshot, loose if loose in snapshot.files else path)


def _requirements_file(snapshot: Snapshot, path: str, outer: tuple[str, ...] = ()) -> list[str]:
    lines = [] if path in outer else re.sub(r"\\\r?\n", " ", snapshot.text(path)).splitlines()
    return _requirement_lines(snapshot, lines, (*outer, path))


def _requirement_lines(snapshot: Snapshot, lines: list[str], within: tuple[str, ...]) -> list[str]:
    found = []
    for line in lines:
        line = re.sub(r"(^|\s)(#|--hash).*", "", line).strip()
        if include := re.fullmatch(r"(?:-r|--requirement)[\s=]*(\S+)", line):
            folder = posixpath.dirname(within[-1]) if within else ""
            path = posixpath.normpath(posixpath.join(folder, include[1]))
            found += _requirements_file(snapshot, path, within)
        elif line:
            found.append(line)
    return found


def _at(table: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


_READERS = (_pyproject, _setuptools, _tox, _requirements_files)

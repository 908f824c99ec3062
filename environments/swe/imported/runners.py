"""How a row's tests are run, and how their outcomes are read.

pytest reports to a plugin. Other runners' logs are read by the `swebench` package's parsers, since
those gave the rows' tests their names.
"""

import json
import re
import secrets
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from engine.errors import missing_extra
from engine.records import SwePart
from engine.tables import column_name
from environments.sandbox.protocol import WORKDIR, Backend, Mount, Result, Spec
from environments.swe.imported.diffs import changed_paths
from environments.swe.imported.rows import decoded
from environments.swe.roles import is_named_as_test
from environments.swe.suite import HARNESS_MOUNT

Outcomes = dict[str, str]
"""'passed', 'failed', 'skipped' or 'xfailed' for each test that ran, and 'replaced' for each part
of the runner that the code has put something else in place of."""

_PLUGIN = Mount(Path(__file__).with_name("plugin"), "/opt/tracemill-plugin")
_PYTEST_ID = re.compile(r"\S+\.\w+::")
_STATUSES = {"PASSED": "passed", "XFAIL": "xfailed", "SKIPPED": "skipped"}


class Ungradable(Exception):
    """No patch to this task can be judged here. The message says why."""


@dataclass(frozen=True)
class Runner:
    script: str
    parser: Callable[[str], Outcomes] | None = None
    """None for pytest."""
    brings_tests: bool = False
    """Whether the script applies the test patch itself."""

    async def run(self, backend: Backend, spec: Spec, seconds: float) -> tuple[Outcomes, Result]:
        if self.parser:
            async with backend.open(spec) as sandbox:
                result = await sandbox.run(self.script, seconds)
            return self.parser(result.output), result
        file = f"/tmp/{secrets.token_hex(8)}"
        search = f'PYTHONPATH="$PYTHONPATH:{_PLUGIN.target}:/opt/harness"'
        setting = f"export {search} PYTEST_PLUGINS=tracemill_outcomes TRACEMILL_OUTCOMES={file}"
        async with backend.open(
            replace(spec, mounts=[*spec.mounts, _PLUGIN, HARNESS_MOUNT])
        ) as sandbox:
            result = await sandbox.run(f"{setting}\n{self.script}", seconds)
            return _reported((await sandbox.run(f"cat {file}", 60)).output), result


def find_runner(task: SwePart) -> Runner:
    assert task.imported
    columns, config = _columns(task), _install_config(task)
    tests = [path for path in changed_paths(task.imported.test_patch) if path.endswith(".py")]
    if command := config.get("test_cmd"):
        # The first version of SWE-rebench leaves the test files to be added to its command.
        lines = _lines(command) if _is_v2(task) else [f"{command} {shlex.join(tests)}"]
        parser = str(config.get("log_parser"))
        is_pytest = parser.startswith("parse_log_pytest")
        return Runner("\n".join(["set -e", *lines]), None if is_pytest else _parser(parser, task))
    if all(map(_PYTEST_ID.match, task.fail_to_pass)):
        paths = [f"./{path}" for path in test_files(task.fail_to_pass + task.pass_to_pass)]
        return Runner(f"python -m pytest -q --continue-on-collection-errors {shlex.join(paths)}")
    if given := columns.get("eval_script"):
        return Runner(str(given), _parser(str(columns.get("log_parser")), task), brings_tests=True)
    if task.repo == "django/django":
        modules = [path.removeprefix("tests/")[:-3].replace("/", ".") for path in tests]
        script = f"DJANGO_TEST_PROCESSES=1 python tests/runtests.py -v2 {shlex.join(modules)}"
        return Runner(script, _parser("parse_log_django", task))
    if task.repo == "sympy/sympy":
        script = f"python -W ignore bin/test -C --verbose {shlex.join(tests)}"
        return Runner(script, _parser("parse_log_sympy", task))
    raise Ungradable("The row does not say how to run its tests, and they are not pytest's.")


def workdir(task: SwePart) -> str:
    """Where the image has the repository."""
    usual = f"/{task.repo.rpartition('/')[2]}" if _is_v2(task) else WORKDIR
    return str(_columns(task).get("workdir") or usual)


def test_files(tests: list[str]) -> list[str]:
    """The files that pytest's ids name."""
    return list(dict.fromkeys(test.partition("::")[0] for test in tests if _PYTEST_ID.match(test)))


def is_source_doctest(test: str) -> bool:
    """Whether the id names a docstring in the library's code, which an agent may rewrite."""
    path, _, name = test.partition("::")
    in_source = path.endswith(".py") and not is_named_as_test(path)
    return in_source and bool(re.fullmatch(r"(?!test_)\w+(\.\w+)*", name))


def _columns(task: SwePart) -> dict[str, Any]:
    assert task.imported
    return {column_name(name): value for name, value in task.imported.other_columns.items()}


def _install_config(task: SwePart) -> dict[str, Any]:
    config = decoded(_columns(task).get("install_config"))
    return config if isinstance(config, dict) else {}


def _is_v2(task: SwePart) -> bool:
    command = _install_config(task).get("test_cmd")
    return isinstance(command, list) or bool(command and _columns(task).get("language"))


def _lines(command: object) -> list[str]:
    return list(map(str, command)) if isinstance(command, list) else [str(command)]


def _reported(lines: str) -> Outcomes:
    outcomes: Outcomes = {}
    for line in lines.splitlines():
        with suppress(ValueError, TypeError):  # There is no file, or the run was cut short.
            test, outcome = map(str, json.loads(line))
            if outcomes.get(test) != "failed":
                outcomes[test] = outcome
    if "" in outcomes:
        return dict.fromkeys(outcomes, "not believed, as a test made to fail has passed")
    return outcomes


def _parser(name: str, task: SwePart) -> Callable[[str], Outcomes]:
    try:
        from swebench.harness.constants import END_TEST_OUTPUT, START_TEST_OUTPUT
        from swebench.harness.log_parsers import PARSER_REGISTRY
    except ImportError:
        raise missing_extra("swebench", "Grading tests that are not pytest's") from None
    if name not in PARSER_REGISTRY:
        raise Ungradable(f"The swebench package has no log parser named {name}.")
    assert task.imported
    row = SimpleNamespace(
        instance_id=task.imported.instance_id, version=_columns(task).get("version")
    )

    def parse(log: str) -> Outcomes:
        between = log.split(START_TEST_OUTPUT, 1)[-1].partition(END_TEST_OUTPUT)[0]
        with suppress(Exception):  # They assume a log that is whole.
            found = PARSER_REGISTRY[name](between, row)
            return {test: _STATUSES.get(status, "failed") for test, status in found.items()}
        return {}

    return parse

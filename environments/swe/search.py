"""The rules that choose how to set up a repository, and what to try when that fails."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from environments.swe import layout
from environments.swe.choices import Choices
from environments.swe.recipe import SetupError, Step
from environments.swe.snapshot import Snapshot
from environments.swe.versions import first_python, is_dated, other_python

MOST_ATTEMPTS = 5
_OLD_TOOLS = ["pytest<8", "setuptools<72"]
"""The last to run nose's set-up functions, and to have all that old build scripts import."""
_WANTS_OLD_TOOLS = re.compile(
    r"pkg_resources|setuptools\.(command|extern)|dash-separated|PytestRemovedIn|PluginValidationError"
    r"|module '_?pytest[\w.]*' has no|from '_?pytest[\w.]*'|No module named '(_pytest|py)\."
)
_SETTING_AT_FAULT = {
    r"unrecognized arguments|Error importing plugin": "addopts",
    r"\b\w*Warning: |parsing the following warning": "filterwarnings",
}


@dataclass(frozen=True)
class Failure:
    choices: Choices
    error: SetupError

    @property
    def problem(self) -> str:
        """The message without its excerpt of the log."""
        return str(self.error).partition("\n")[0]


def furthest(failures: list[Failure]) -> Failure:
    """The first of the attempts that came closest to working."""
    return max(failures, key=lambda failure: failure.error.step)


def first_choices(snapshot: Snapshot, given: Choices) -> Choices:
    return given.but(
        python=given.python or first_python(snapshot),
        test_command=given.test_command or layout.find_test_command(snapshot),
    )


def next_choices(snapshot: Snapshot, given: Choices, failures: list[Failure]) -> Choices | None:
    """A remedy for the latest failure that has one left. It changes nothing that was given."""
    tried = [failure.choices for failure in failures]
    for failure in reversed(failures) if len(failures) < MOST_ATTEMPTS else ():
        for remedy in _remedies(snapshot, failure):
            if (choices := failure.choices.but(**remedy | given.made())) not in tried:
                return choices
    return None


def _remedies(snapshot: Snapshot, failure: Failure) -> Iterator[dict[str, object]]:
    step, log = failure.error.step, failure.error.log
    python, command = failure.choices.python or "", failure.choices.test_command or ""
    if step == Step.FIND:
        yield {"test_command": layout.naming_files(snapshot)}
        return
    if _WANTS_OLD_TOOLS.search(log):
        yield {"constraints": _OLD_TOOLS}
    for sign, name in _SETTING_AT_FAULT.items() if step > Step.INSTALL else ():
        if re.search(sign, log) and layout.setting(snapshot, name) and f"{name}=" not in command:
            yield {"test_command": f"{command} -o {name}="}
    remedy: dict[str, object] = {"constraints": _OLD_TOOLS} if is_dated(snapshot) else {}
    if other := other_python(snapshot, python, log):
        remedy["python"] = other
    yield remedy
    if step == Step.INSTALL:
        yield {"constraints": None}  # Another of its requirements may rule out the old tools.

"""How a repository is built and tested."""

import shlex
from enum import IntEnum

from pydantic import Field

from engine.errors import TracemillError
from engine.hashing import digest
from engine.model import Model


class Step(IntEnum):
    """How far a set-up came."""

    START = 0
    INSTALL = 1
    FIND = 2
    LOAD = 3
    PASS = 4


class SetupError(TracemillError):
    """A recipe does not work, though another might. `log` is all the output that tells why."""

    def __init__(self, message: str, log: str = "", step: Step = Step.INSTALL) -> None:
        super().__init__(message)
        self.log, self.step = log, step


class Recipe(Model):
    """With the source files, all that it takes to build a testbed."""

    repo: str
    source_digest: str
    version: str | None = None
    python: str = Field(pattern=r"^\d+\.\d+$")
    """Never a path, since a recipe may come from anyone and its Python runs on the host."""
    install_command: str | None = None
    """None finds the dependencies by rule."""
    constraints: list[str] = []
    """Limits on the versions of what gets installed, build tools included."""
    test_command: str = "pytest"
    requirements: list[str] | None = None
    """The exact versions that the first build installed."""

    @property
    def id(self) -> str:
        unset = () if self.constraints else ("constraints",)
        return digest(self.model_dump(exclude={"requirements", *unset}))

    def pytest(self) -> tuple[dict[str, str], list[str]]:
        """The variables that the test command sets, and the arguments that it gives pytest."""
        return read_test_command(self.test_command)


def read_test_command(command: str) -> tuple[dict[str, str], list[str]]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise TracemillError(f"The test command cannot be read: {error}.") from None
    env = {}
    while words and words[0].partition("=")[0].isidentifier() and "=" in words[0]:
        name, _, env[name] = words.pop(0).partition("=")
    if words[:1] in (["python"], ["python3"]) and words[1:2] == ["-m"]:
        words = words[2:]
    if words[:1] != ["pytest"] or {"&&", "||", "|", ";"} & set(words):
        raise TracemillError(
            "The test command must be one call of pytest, which runs unittest suites too; "
            f"'{command}' is not."
        )
    return env, words[1:]

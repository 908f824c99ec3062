"""How a repository is built and tested."""

import shlex

from engine.errors import TracemillError
from engine.hashing import digest
from engine.model import Model


class Recipe(Model):
    """With the source files, all that it takes to build a testbed."""

    repo: str
    source_digest: str
    version: str | None = None
    python: str
    install_command: str | None = None
    """None finds the dependencies by rule."""
    test_command: str = "pytest"
    requirements: list[str] | None = None
    """The exact versions that the first build installed."""

    @property
    def id(self) -> str:
        return digest(self.model_dump(exclude={"requirements"}))

    def pytest(self) -> tuple[dict[str, str], list[str]]:
        """The variables that the test command sets, and the arguments that it gives pytest."""
        try:
            words = shlex.split(self.test_command)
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
                f"'{self.test_command}' is not."
            )
        return env, words[1:]

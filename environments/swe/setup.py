"""From a source to a built testbed."""

from dataclasses import dataclass
from pathlib import Path

from engine.consultant import Consultant
from environments.sandbox.protocol import Backend
from environments.swe.interpreter import find_interpreter
from environments.swe.recipe import Recipe
from environments.swe.sources import Source, fetch
from environments.swe.store import Testbeds
from environments.swe.testbed import Testbed


@dataclass(frozen=True)
class Setup:
    """Sets up the repositories of one run directory. None leaves a choice to the rules."""

    run: Path
    backend: Backend
    python: str | None = None
    install_command: str | None = None
    test_command: str | None = None
    consultant: Consultant | None = None

    async def fetch(self, source: str) -> Source:
        return await fetch(source, self.backend, find_interpreter(self.python))

    async def build(self, source: Source) -> Testbed:
        python = find_interpreter(self.python)
        recipe = Recipe(
            repo=source.name,
            source_digest=source.snapshot.digest,
            version=source.version,
            python=python.version,
            install_command=self.install_command,
            test_command=self.test_command or "pytest",
        )
        recipe.pytest()
        return await Testbeds(self.run, self.backend).add(recipe, source.snapshot, python)

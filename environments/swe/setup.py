"""From a source to a built testbed.

Each choice comes from an option or the repository's recipe file, else from the rules, else from a
teacher. What works goes into that file, so that no search is repeated.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from engine.consultant import Consultant
from engine.disk import atomic_write, remove_tree
from engine.errors import InfrastructureError, TracemillError
from engine.progress import say
from environments.sandbox.protocol import Backend
from environments.swe.baseline import Shortfall, shortfall
from environments.swe.choices import Choices, RecipeFile
from environments.swe.doctests import move_doctests, relies_on_doctests
from environments.swe.interpreter import find_interpreter
from environments.swe.layout import with_moved_doctests
from environments.swe.online import without_secrets
from environments.swe.recipe import Recipe, SetupError, Step, read_test_command
from environments.swe.repair import Repair
from environments.swe.roles import holds_moved_doctests
from environments.swe.search import Failure, first_choices, furthest, next_choices
from environments.swe.sources import Source, fetch
from environments.swe.store import Testbeds, runnable_in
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
        python = runnable_in(self.backend, find_interpreter(self.python))
        found = await fetch(source, self.backend, python)
        given = self._given(RecipeFile.of(self.run, found.label))
        doctests = given.doctests
        if doctests is None:
            doctests = relies_on_doctests(found.snapshot, given.test_command)
        return replace(found, snapshot=move_doctests(found.snapshot)) if doctests else found

    async def build(self, source: Source) -> Testbed:
        file = RecipeFile.of(self.run, source.label)
        failures: list[Failure] = []
        makeshift = None
        async with aclosing(self._proposals(source, self._given(file), failures)) as proposals:
            async for choices in proposals:
                if failures:
                    say(f"{failures[-1].problem.rstrip('.:')}. Trying {_described(choices)}.")
                try:
                    testbed = await self._attempt(source, choices, whole=True)
                except SetupError as error:
                    failures.append(Failure(choices, error))
                    makeshift = makeshift or (choices if isinstance(error, Shortfall) else None)
                    _record(file, failures)
                else:
                    file.log.unlink(missing_ok=True)
                    break
            else:
                advice = f"To set it up another way, edit {file.path} and run the same command "
                advice += f"again. {file.log.name} beside it has the log of each attempt."
                if not makeshift:
                    raise TracemillError(f"{furthest(failures).error}\n{advice}")
                say(f"Going on with the few tests of {source.name} that pass. {advice}")
                choices, testbed = makeshift, await self._attempt(source, makeshift, whole=False)
        file.fill(choices.but(doctests=any(map(holds_moved_doctests, source.snapshot.files))))
        return testbed

    async def _proposals(
        self, source: Source, given: Choices, failures: list[Failure]
    ) -> AsyncGenerator[Choices, None]:
        """What to try, in turn. The caller adds to `failures` before it asks for more."""
        yield first_choices(source.snapshot, given)
        while choices := next_choices(source.snapshot, given, failures):
            yield choices
        repair = self.consultant and Repair(self.consultant, source, given)
        while repair and (choices := await repair.propose(failures)):
            yield choices

    def _given(self, file: RecipeFile) -> Choices:
        """What the options and the file have settled. Neither may overrule the other."""
        saved = file.read()
        read_test_command(self.test_command or "pytest")
        options = {"install_command": self.install_command, "test_command": self.test_command}
        if self.python:
            version = find_interpreter(self.python).version
            options["python"] = saved.python if saved.python == self.python else version
        options = {name: text for name, value in options.items() if (text := (value or "").strip())}
        for name, value in saved.made().items():
            if options.get(name, value) != value:
                raise TracemillError(
                    f"--{name.replace('_', '-')} differs from the {name} in {file.path}; "
                    "leave out the option, or blank that value."
                )
        return saved.but(**options)

    async def _attempt(self, source: Source, choices: Choices, *, whole: bool) -> Testbed:
        """With `whole`, most of the suite must pass, unless the run has settled for less before."""
        try:
            python = find_interpreter(self.python or choices.python)
            recipe = Recipe(
                repo=source.name,
                source_digest=source.snapshot.digest,
                version=source.version,
                python=python.version,
                install_command=choices.install_command,
                constraints=choices.constraints or [],
                test_command=with_moved_doctests(source.snapshot, choices.test_command or "pytest"),
            )
            saved = self.run / "environments" / recipe.id
            is_new = not saved.exists()
            testbed = await Testbeds(self.run, self.backend).add(recipe, source.snapshot, python)
        except (SetupError, InfrastructureError):
            raise
        except TracemillError as error:
            raise SetupError(str(error), step=Step.START) from None
        if whole and is_new and (problem := shortfall(testbed)):
            remove_tree(saved)
            raise problem
        return testbed


def _record(file: RecipeFile, failures: list[Failure]) -> None:
    """Choices that failed stay out of the recipe, which leaves them open for the next run."""
    file.fill(Choices())
    with atomic_write(file.log) as log:
        for failure in failures:
            entry = f"=== {_described(failure.choices)}\n{failure.problem}\n{failure.error.log}\n"
            log.write(without_secrets(entry).encode(errors="replace"))


def _described(choices: Choices) -> str:
    parts = [f"Python {choices.python}", *(choices.constraints or [])]
    commands = filter(None, (choices.install_command, choices.test_command))
    return without_secrets(", ".join([*parts, *map(repr, commands)]))

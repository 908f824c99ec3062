"""Where testbeds live: built in the user's cache, and described in the run directories using them.

A run directory holds each recipe with its source archive, so its tasks outlast the cache.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tarfile import TarError

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from engine.disk import atomic_write, cache_dir, locked, remove_tree
from engine.errors import TracemillError
from engine.hashing import digest
from engine.progress import say
from environments.sandbox.protocol import Backend
from environments.swe.baseline import measure_baseline
from environments.swe.install import install
from environments.swe.interpreter import Interpreter, conda_python, find_interpreter
from environments.swe.recipe import Recipe
from environments.swe.snapshot import Snapshot, unpack
from environments.swe.testbed import Testbed

_LAYOUT = 1
"""Raise it when what a cached testbed holds changes."""


class Testbeds:
    """The testbeds of one run directory of tasks."""

    def __init__(self, run: Path, backend: Backend) -> None:
        self._folder, self._backend = run / "environments", backend
        self._loaded: dict[str, Testbed] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def add(self, recipe: Recipe, snapshot: Snapshot, python: Interpreter) -> Testbed:
        """Build the recipe, with the versions that an earlier run froze, and save it."""
        folder = self._folder / recipe.id
        if (folder / "recipe.json").exists():
            recipe = _read_recipe(folder)
        testbed = await _cached(recipe, lambda: snapshot, python, self._backend)
        snapshot.save(folder / "source.tar.gz")
        _write_recipe(folder, testbed.recipe)
        return testbed

    async def get(self, environment: str) -> Testbed:
        async with self._locks[environment]:
            if environment not in self._loaded:
                folder = self._folder / environment
                recipe = _read_recipe(folder)
                self._loaded[environment] = await _cached(
                    recipe, lambda: read_source(folder), None, self._backend
                )
        return self._loaded[environment]


def runnable_in(backend: Backend, python: Interpreter) -> Interpreter:
    """An image may lack the libraries that a Python of this machine's is linked to."""
    return conda_python(python.version) if backend.image else python


async def _cached(
    recipe: Recipe, source: Callable[[], Snapshot], python: Interpreter | None, backend: Backend
) -> Testbed:
    async def build(folder: Path) -> Testbed:
        snapshot, chosen = source(), python or find_interpreter(recipe.python)
        if not python and not _suits(chosen, snapshot):  # This machine's may be an early release.
            chosen = conda_python(recipe.python)
        return await _build(
            Testbed(folder, recipe, runnable_in(backend, chosen), backend), snapshot
        )

    # What is compiled for one system may not run on another.
    name = (_LAYOUT, recipe.id, backend.image) if backend.image else (_LAYOUT, recipe.id)
    # The first build of a recipe serves everyone, except a run that has frozen other versions.
    for key in (digest(*name), digest(*name, recipe.requirements)):
        folder = cache_dir("testbeds") / key
        with await _lock(folder.with_suffix(".lock")):
            testbed = _load(folder, backend) or await build(folder)
        if recipe.requirements in (None, testbed.recipe.requirements):
            break
    return testbed


async def _lock(path: Path) -> ExitStack:
    """Wait for another process's build without stalling this one's other work."""
    held = ExitStack()
    while True:
        try:
            held.enter_context(locked(path, wait=False))
        except BlockingIOError:
            await asyncio.sleep(0.2)
        else:
            return held


def _load(folder: Path, backend: Backend) -> Testbed | None:
    if not (folder / "recipe.json").exists() or not (folder / "python").exists():
        return None
    recipe = _read_recipe(folder)
    python = Interpreter((folder / "python").readlink(), tuple(map(int, recipe.python.split("."))))
    return Testbed(folder, recipe, python, backend)


async def _build(testbed: Testbed, snapshot: Snapshot) -> Testbed:
    recipe, folder = testbed.recipe, testbed.folder
    _check_python(testbed, snapshot)
    remove_tree(folder)
    try:
        say(f"Installing {recipe.repo} and its test dependencies.")
        frozen = await install(testbed, snapshot)
        say(f"Running the clean tests of {recipe.repo}.")
        baseline = await measure_baseline(testbed)
    except BaseException:
        remove_tree(folder)
        raise
    (folder / "baseline.json").write_text(baseline.model_dump_json())
    (folder / "python").symlink_to(testbed.python.prefix)
    built = replace(testbed, recipe=recipe.model_copy(update={"requirements": frozen}))
    _write_recipe(folder, built.recipe)  # Written last, it marks the build as whole.
    return built


def _check_python(testbed: Testbed, snapshot: Snapshot) -> None:
    if not _suits(testbed.python, snapshot):
        needed, release = snapshot.metadata("requires-python"), testbed.python.release
        raise TracemillError(
            f"{testbed.recipe.repo} needs Python {needed}, not {'.'.join(map(str, release))}; "
            "give --python."
        )


def _suits(python: Interpreter, snapshot: Snapshot) -> bool:
    with suppress(InvalidSpecifier):  # The installer will say what is wrong with it.
        needed = SpecifierSet(snapshot.metadata("requires-python") or "")
        return ".".join(map(str, python.release)) in needed
    return True


def _write_recipe(folder: Path, recipe: Recipe) -> None:
    with atomic_write(folder / "recipe.json") as file:
        file.write(recipe.model_dump_json(indent=2).encode() + b"\n")


def _read_recipe(folder: Path) -> Recipe:
    try:
        return Recipe.model_validate_json((folder / "recipe.json").read_bytes())
    except (OSError, ValueError):
        raise TracemillError(f"{folder / 'recipe.json'} is missing or damaged.") from None


def read_source(folder: Path) -> Snapshot:
    try:
        return Snapshot(unpack((folder / "source.tar.gz").read_bytes()))
    except (OSError, EOFError, TarError):
        raise TracemillError(f"{folder / 'source.tar.gz'} is missing or damaged.") from None

"""A built repository: its files, its Python environment and the tests that can be trusted."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.model import Model
from environments.sandbox import files
from environments.sandbox.protocol import Backend, Mount, Spec
from environments.swe.interpreter import Interpreter
from environments.swe.online import VENV
from environments.swe.recipe import Recipe
from environments.swe.roles import TestPaths, is_byproduct, is_test_setting

FILE_TIME = 1_577_836_800
"""The time of every file in a tree, so that bytecode stays valid and no file stands out."""

TEST_VARIABLES = {
    "VIRTUAL_ENV": VENV,
    "PYTHONDONTWRITEBYTECODE": "1",
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
}

Location = tuple[str, int | None]


class Baseline(Model):
    """How the suite does on the clean repository."""

    passing: dict[str, Location]
    """The tests that pass every time, in the order in which they run, and where each is defined."""
    set_aside: dict[str, str]
    """Every other test, and why."""
    test_files: list[str]
    meddling: list[str]
    """What the clean code does to the test runner, and so any fix may do."""
    cpu_seconds: float
    wall_seconds: float


@dataclass(frozen=True)
class Testbed:
    folder: Path
    recipe: Recipe
    python: Interpreter
    backend: Backend

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.model_validate_json((self.folder / "baseline.json").read_bytes())

    @cached_property
    def paths(self) -> list[str]:
        return list(files.walk(self.tree, is_byproduct))

    @cached_property
    def tests(self) -> TestPaths:
        return TestPaths(self.baseline.test_files, self.paths)

    def is_protected(self, path: str) -> bool:
        """Whether a change to this path could sway the tests without mending the code."""
        if path in self.tests or is_test_setting(path):
            return True
        top = path.removeprefix("src/").partition("/")[0]
        shadows = top.partition(".")[0] in self._installed and top not in self._own
        return shadows and ("." not in top or top.endswith((".py", ".so")))

    def spec(self, tree: Path | None = None, hash_seed: int = 0) -> Spec:
        """A sandbox in which the repository's code runs."""
        env = {
            "PATH": f"{VENV}/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "PYTHONHASHSEED": str(hash_seed),
            **TEST_VARIABLES,
        }
        return Spec(
            tree or self.tree,
            mounts=[*self.python.mounts, Mount(self.folder / "venv", VENV)],
            hidden=self.python.hidden,
            env=self.python.env | env | self.recipe.pytest()[0],
        )

    @cached_property
    def _own(self) -> set[str]:
        return {path.removeprefix("src/").partition("/")[0] for path in self.paths}

    @cached_property
    def _installed(self) -> set[str]:
        packages = self.folder.glob("venv/lib/python*/site-packages/*")
        return {path.name.partition(".")[0] for path in packages} | sys.stdlib_module_names

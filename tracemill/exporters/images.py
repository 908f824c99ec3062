"""Docker images of tasks: one for an environment, and on it a layer for each of its tasks.

An environment's image holds the clean repository. A task's layer writes the repository anew, as an
agent is to see it. What happens in them is the work of the package `inside`.
"""

import io
import re
import shlex
import zipfile
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import orjson

from engine.hashing import digest
from engine.prompts import template
from engine.records import SwePart, Task
from environments.sandbox import files
from environments.sandbox.files import Changes, File
from environments.swe import harness, likeness, roles
from environments.swe.copies import copies_in_tree
from environments.swe.install import VERSION_SETTERS
from environments.swe.online import VENV
from environments.swe.patches import make_patch
from environments.swe.store import read_source
from environments.swe.suite import cold_job, cpu_allowance
from environments.swe.testbed import TEST_VARIABLES, Testbed
from environments.swe.workspace import without_failing_tests
from tracemill.exporters import inside

SCRIPTS = Path(__file__).with_name("scripts")
_VARIABLES = {**TEST_VARIABLES, "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}


def render(name: str, **values: Any) -> str:
    return template("tracemill.exporters", f"scripts/{name}.j2").render(venv=VENV, **values)


def instance_id(task: Task) -> str:
    """It names a folder and a container, so it has only the characters that those allow."""
    assert task.swe
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', task.swe.repo).lstrip('.-')}.{task.id}"


@dataclass(frozen=True)
class Layer:
    """What sets a task's image apart from its environment's, and how to grade work in it."""

    image: str
    test_patch: str
    """Brings back what the agent does not get to see."""
    context: dict[str, bytes]
    steps: str
    """The lines of the Dockerfile."""
    job: bytes
    """The input of the grader."""


class Image:
    """The image of one environment."""

    def __init__(self, testbed: Testbed, saved: Path, base: str | None) -> None:
        self.testbed, self._saved = testbed, saved
        recipe = testbed.recipe
        self._base = base or f"python:{recipe.python}"
        # Without a slash in it, a name that is missing here cannot lead to a stranger's image.
        self._name = "-".join(["tracemill", *re.findall("[a-z0-9]+", recipe.repo.lower()[:100])])
        self.name = f"{self._name}:env-{digest(recipe.id, recipe.requirements)}"
        self._copies = cache(lambda path: list(copies_in_tree(testbed, path)))
        self._restoring = lru_cache(4096)(self._restoring_patch)

    @cached_property
    def steps(self) -> str:
        env = {name: _for_dockerfile(value) for name, value in self._env.items()}
        python = self.testbed.recipe.python
        return render("environment.dockerfile", base=self._base, python=python, env=env)

    def context(self) -> dict[str, bytes]:
        """The files that its steps need."""
        testbed, recipe = self.testbed, self.testbed.recipe
        code = [p for p in testbed.paths if p.endswith(".py") and p not in testbed.tests]
        job = self._job(list(testbed.baseline.passing))
        return {
            "source.tar.gz": (self._saved / "source.tar.gz").read_bytes(),
            "requirements.txt": "\n".join(recipe.requirements or []).encode(),
            "constraints.txt": "\n".join(recipe.constraints).encode(),
            "install.sh": self._installer().encode(),
            "environment.json": _json(**job, repo=recipe.repo, paths=testbed.paths, code=code),
            "tools.zip": _tools(),
        }

    def obstacle(self, task: SwePart) -> str | None:
        """Why the task's image would not grade it rightly."""
        passing = self.testbed.baseline.passing
        if any(test not in passing for test in (*task.fail_to_pass, *task.pass_to_pass)):
            return "a test fails on clean code here"
        return None

    def layer(self, task: Task) -> Layer:
        swe = task.swe
        assert swe
        copies = {copy for path in swe.files for copy in self._copies(path)}.difference(swe.files)
        hidden: Changes = dict.fromkeys(copies) | without_failing_tests(self.testbed, swe)
        patch = "".join(self._restoring(*change) for change in sorted(hidden.items()))
        job = self._job(swe.fail_to_pass + swe.pass_to_pass) | self._protected
        return Layer(
            image=f"{self._name}:{task.id}",
            test_patch=patch,
            context={"task.json": _json(bug_patch=swe.bug_patch, test_patch=patch)},
            steps=render("task.dockerfile"),
            job=_json(**job, fail_to_pass=swe.fail_to_pass, files=swe.files, test_patch=patch),
        )

    def _restoring_patch(self, path: str, seen: File | None) -> str:
        return make_patch(lambda _: seen, {path: files.read(self.testbed.tree, path)})

    def _job(self, tests: list[str]) -> dict[str, Any]:
        testbed = self.testbed
        run = cold_job(tests, cpu_allowance(testbed)) | {"arguments": testbed.recipe.pytest()[1]}
        return {"harness": run, "env": self._env, "meddling": testbed.baseline.meddling}

    @cached_property
    def _env(self) -> dict[str, str]:
        return _VARIABLES | self.testbed.recipe.pytest()[0]

    @cached_property
    def _protected(self) -> dict[str, list[str]]:
        """The tests that a path's name alone does not give away."""
        testbed = self.testbed
        folders = {f"{folder}/" for path in testbed.paths for folder in PurePosixPath(path).parents}

        def unnamed(path: str, probe: str = "") -> bool:
            return path + probe in testbed.tests and not roles.is_named_as_test(path + probe)

        return {
            "test_files": list(filter(unnamed, testbed.baseline.test_files)),
            "test_folders": sorted(filter(partial(unnamed, probe="any"), folders)),
        }

    def _installer(self) -> str:
        recipe, source = self.testbed.recipe, read_source(self._saved)
        if recipe.install_command:
            command = recipe.install_command
        elif source.is_package():  # Its test dependencies are among the frozen versions.
            command = "uv pip install -q -e ."
        else:
            site = f"{VENV}/lib/python{recipe.python}/site-packages"
            command = rf"printf '%s\n' /testbed /testbed/src >{site}/testbed.pth"
        names = () if "PKG-INFO" in source.files else VERSION_SETTERS
        return render(
            "install.sh",
            python=recipe.python,
            uv=version("uv"),
            env=dict.fromkeys(names, shlex.quote(recipe.version or "999.0")),
            seed=bool(recipe.install_command),
            command=shlex.quote(command),
        )


def _json(**fields: Any) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def _for_dockerfile(value: str) -> str:
    """A Dockerfile cannot hold a line break. The grader gets the value from its job, whole."""
    return '"{}"'.format(re.sub(r'([\\"$])', r"\\\1", " ".join(value.splitlines())))


@cache
def _tools() -> bytes:
    """The zip file that Python runs in the images. The same code gives the same bytes."""
    members = {
        "__main__.py": b"from inside.main import main\n\nmain()\n",
        "environments/__init__.py": b"",
        "environments/swe/__init__.py": b"",
        "environments/swe/roles.py": b"from __future__ import annotations\n"
        + Path(roles.__file__).read_bytes(),
        "environments/swe/likeness.py": Path(likeness.__file__).read_bytes(),
    }
    for name, package in (("inside", inside), ("tracemill_harness", harness)):
        for path in sorted(Path(package.__path__[0]).glob("*.py")):
            members[f"{name}/{path.name}"] = path.read_bytes()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()

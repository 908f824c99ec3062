"""An image's repository, copied out and made fit for an agent.

In a sandbox the copy covers the original, and with it the history, the bytecode and, for SWE-smith,
the clean code. Files keep their times, so that a build does not start over.
"""

import os
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from statistics import median_low

from engine.disk import scratch_dir
from engine.errors import SandboxError
from engine.records import SwePart
from environments.sandbox import files
from environments.sandbox.docker import Docker
from environments.sandbox.files import Changes
from environments.sandbox.protocol import HOME, Limits, Mount, Spec
from environments.swe.copies import copies_in_tree
from environments.swe.git import git
from environments.swe.imported.runners import test_files, workdir
from environments.swe.online import last_lines
from environments.swe.patches import apply_patch
from environments.swe.roles import is_named_as_test
from environments.swe.workspace import commit_tree

_CACHES = ("__pycache__", "*.py[co]", ".pytest_cache")
_COPY = """
    set -eo pipefail
    cd {workdir}
    git config --global --add safe.directory "$PWD" || true
    git ls-files -z --cached --ignored --exclude-standard >/opt/out/tracked || true
    tar -c --format=posix {excluded} . | tar -x -C /opt/tree --no-same-owner --no-same-permissions
    chmod -R u+rwX /opt/tree
    set +e
    for conda in /opt/miniconda3 /opt/conda; do
        if [ -d $conda/envs/testbed ]; then . $conda/bin/activate testbed; fi
    done
    env -0 -u PWD -u OLDPWD -u SHLVL -u _ >/opt/out/env
"""


@dataclass(frozen=True)
class Checkout:
    spec: Spec
    tracked: list[str]
    """The files that the image's git tracks although it is told to ignore them."""

    @classmethod
    async def copy(cls, backend: Docker, task: SwePart, tree: Path) -> "Checkout":
        """Also learns the variables that the image's tests run with."""
        place = workdir(task)
        excluded = shlex.join(f"--exclude={name}" for name in (".git", *_CACHES))
        with scratch_dir() as empty, scratch_dir() as out:
            spec = Spec(
                empty,
                mounts=[
                    Mount(tree, "/opt/tree", writable=True),
                    Mount(out, "/opt/out", writable=True),
                ],
                env=backend.image_env | {"HOME": HOME},
                limits=Limits(disk_bytes=16 << 30),
                workdir="/opt/nothing",
            )
            async with backend.open(spec) as sandbox:
                script = _COPY.format(workdir=shlex.quote(place), excluded=excluded)
                result = await sandbox.run(script, 1800)
            if result.exit_code:
                log = last_lines(result.output)
                raise SandboxError(f"The image's {place} could not be copied:\n{log}")
            env = dict(entry.split("=", 1) for entry in _entries(out, "env") if "=" in entry)
            tracked = _entries(out, "tracked")
        # Some images have the package installed as a copy, which edits would not reach.
        env["PYTHONPATH"] = ":".join(filter(None, (env.get("PYTHONPATH"), place)))
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        return cls(Spec(tree, env=env, workdir=place), tracked)

    @property
    def tree(self) -> Path:
        return self.spec.tree

    @cached_property
    def paths(self) -> list[str]:
        return list(files.walk(self.tree))

    def furnish(self, task: SwePart) -> Changes:
        """Put the bug in, take its tests out and commit. Returns the bug and all that went out."""
        bug = apply_patch(self.tree, task.bug_patch)
        # Only SWE-smith's images have the failing tests, and there the fix is to be had by copying.
        tests = filter(is_named_as_test, test_files(task.fail_to_pass) if bug else ())
        doomed = {
            *tests,
            *(copy for path in bug for copy in copies_in_tree(self, path)),
        } - bug.keys()
        whole = {path: files.read(self.tree, path) for path in doomed} | bug
        if bug:
            self._edit_unseen(dict.fromkeys(doomed) | bug)
        commit_tree(self.tree, [path for path in self.tracked if files.read(self.tree, path)])
        return whole

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those of the paths that the repository's git would not take."""
        asked = [f"./{p}" for p in paths if not self._is_behind_link(p)]
        question = os.fsencode("\0".join(asked))
        answer = git(self.tree, "check-ignore", "-z", "--stdin", stdin=question, also_fine=1)
        return {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")}

    def _is_behind_link(self, path: str) -> bool:
        return any((self.tree / folder).is_symlink() for folder in PurePosixPath(path).parents)

    def _edit_unseen(self, edits: Changes) -> None:
        """Edit files so that neither their times nor their inodes single them out."""
        times = {path: os.lstat(self.tree / path).st_mtime_ns for path in self.paths}
        for path, new in edits.items():
            old = files.read(self.tree, path)
            if old and new and old.mode == new.mode != files.SYMLINK:
                (self.tree / path).write_bytes(new.data)
            else:
                files.write(self.tree, {path: new}, median_low(times.values()) // 10**9)
        for path, time in times.items():  # This also gives all of them the same time of change.
            with suppress(FileNotFoundError):
                os.utime(self.tree / path, ns=(time, time), follow_symlinks=False)


def _entries(folder: Path, name: str) -> list[str]:
    file = files.read(folder, name)
    return os.fsdecode(file.data).split("\0")[:-1] if file else []

"""What stages read: the run directories of earlier stages, and rows of users' files."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import TracemillError
from engine.progress import say
from engine.records import Task
from engine.rundir import Holds, Manifest, RunDir, rows
from engine.writer import RunWriter
from tracemill.stages.base import SandboxName, connect_sandbox, require_docker

if TYPE_CHECKING:
    from engine.tables import Row, Unusable
    from environments.swe.workspaces import Origin

_SHOWN_PROBLEMS = 5


@dataclass(frozen=True)
class TaskSource:
    path: Path
    imported: bool
    fingerprint: str
    count: int
    kinds: set[str]
    tasks: Iterator[Task]


def open_input(run: RunDir, holds: Holds | None, purpose: str) -> Manifest:
    manifest = run.manifest()
    if holds and manifest.holds != holds:
        raise TracemillError(f"{purpose} needs {holds}, but {run.path} holds {manifest.holds}.")
    if not manifest.complete:
        say(f"{run.path} is unfinished; going on with the rows that it has.")
    elif (found := run.counts().kept) < manifest.counts.kept:
        raise TracemillError(
            f"{run.path} should have {manifest.counts.kept:,} rows but has {found:,}; "
            "copy it again, or run its stage again."
        )
    return manifest


def open_tasks(path: Path, limit: int | None) -> TaskSource:
    run = RunDir(path)
    manifest = open_input(run, "tasks", "This command")
    kinds = Counter(row["kind"] for row in islice(rows(run.data_shards(), ["kind"]), limit))
    if not kinds:
        raise TracemillError(f"{path} has no tasks.")
    tasks = islice(run.records(Task), kinds.total())
    return TaskSource(
        path, manifest.stage == "import", manifest.id, kinds.total(), set(kinds), tasks
    )


def task_ids(path: Path) -> dict[str, str]:
    """Each task's id, by itself and by the id of any row that it was imported from."""
    ids = {}
    for row in rows(RunDir(path).data_shards(), ["id", "swe.imported.instance_id"]):
        ids[row["id"]] = row["id"]
        if imported := (row.get("swe") or {}).get("imported"):
            ids[imported["instance_id"]] = row["id"]
    return ids


async def open_origin(source: TaskSource, sandbox: SandboxName, workers: int) -> "Origin":
    """Imported tasks have only an image, so they run in Docker whatever the sandbox."""
    if source.imported:
        require_docker("Running an imported task")
        from environments.sandbox.docker import Engine
        from environments.swe.imported.origin import Images

        return Images(Engine.connect(), workers)

    from environments.swe.store import Testbeds
    from environments.swe.workspaces import Injected

    return Injected(Testbeds(source.path, await connect_sandbox(sandbox)), workers)


class Rejects:
    """Records the rows that cannot be used, and shows the first few."""

    def __init__(self, run: RunWriter) -> None:
        self._run, self._count = run, 0

    def add(self, number: int, row: "Row", problem: "Unusable") -> None:
        rule, cause = problem.args
        raw = row.raw or json.dumps(row.original, default=str)
        self._run.reject(f"row-{number}", rule, f"{row.place}: {cause}.", raw)
        self._count += 1
        if self._count <= _SHOWN_PROBLEMS:
            say(f"Rejected {row.place}: {cause}.")

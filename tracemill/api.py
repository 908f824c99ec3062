"""The Python API. `tracemill` exports these names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from engine.errors import TracemillError as TracemillError
from engine.records import Rejection as Rejection
from engine.records import Task as Task
from engine.records import Trajectory as Trajectory
from engine.rundir import RECORDS, RunDir
from tracemill.recipe import Recipe, RecipeSummary
from tracemill.stages.doctor import Checkup, Doctor
from tracemill.stages.export import Export, Exported
from tracemill.stages.grade import Grade
from tracemill.stages.inject import Inject
from tracemill.stages.questions import Generate, Import
from tracemill.stages.rollout import Rollout
from tracemill.stages.stats import RunStats, Stats
from tracemill.stages.verify import Verification, Verify

Place = str | Path


def inject(source: Place | Sequence[Place], *, out: Place, **options: Any) -> RunStats:
    """Make tasks by putting bugs into folders, git URLs or `pypi:NAME==VERSION`."""
    return Inject.parse({"source": source, "out": out, **options}).run()


def import_tasks(source: Place, *, kind: str, out: Place, **options: Any) -> RunStats:
    """Make tasks from a file or a Hub dataset."""
    return Import.parse({"source": source, "kind": kind, "out": out, **options}).run()


def generate(*, out: Place, **options: Any) -> RunStats:
    """Make synthetic math tasks."""
    return Generate.parse({"out": out, **options}).run()


def verify(tasks: Place, **options: Any) -> Verification:
    """Replay tasks from cold."""
    return Verify.parse({"tasks": tasks, **options}).run()


def rollout(tasks: Place, *, teacher: str | list[str], out: Place, **options: Any) -> RunStats:
    """Sample and grade trajectories."""
    return Rollout.parse({"tasks": tasks, "teacher": teacher, "out": out, **options}).run()


def grade(tasks: Place, *, predictions: Place, out: Place, **options: Any) -> RunStats:
    """Grade the patches in a SWE-bench prediction file."""
    return Grade.parse({"tasks": tasks, "predictions": predictions, "out": out, **options}).run()


def export(directory: Place, *, format: str, out: Place, **options: Any) -> Exported:
    """Write a run directory as a dataset."""
    return Export.parse({"directory": directory, "format": format, "out": out, **options}).run()


def stats(directory: Place) -> RunStats:
    """Count every outcome in a run directory."""
    return Stats.parse({"directory": directory}).run()


def run(recipe: Place, *, out: Place, **options: Any) -> RecipeSummary:
    """Run the steps of a YAML recipe."""
    return Recipe.parse({"recipe": recipe, "out": out, **options}).run()


def doctor() -> Checkup:
    """Check what works on this machine."""
    return Doctor().run()


def records(directory: Place) -> Iterator[Any]:
    """The kept tasks or trajectories of a run directory."""
    found = RunDir(Path(directory))
    return found.records(RECORDS[found.manifest().holds])


def rejections(directory: Place) -> Iterator[Rejection]:
    """What a run dropped, and what failed."""
    found = RunDir(Path(directory))
    found.manifest()
    return found.rejections()

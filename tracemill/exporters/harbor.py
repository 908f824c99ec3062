"""Harbor's task folders.

Harbor builds each task from its own folder, on whatever provider, so each has all of its
environment. Their first steps are the same, and so Docker builds and stores those once.
"""

import math

import orjson

from engine.records import Task
from environments.swe.suite import cpu_allowance
from tracemill.exporters.base import LeftOut, Row
from tracemill.exporters.bundle import Bundle
from tracemill.exporters.images import SCRIPTS, instance_id, render


def harbor_folder(task: Task, bundle: Bundle) -> Row:
    if isinstance(image := bundle.image(task), LeftOut):
        return image
    assert task.swe
    layer, name, folder = image.layer(task), instance_id(task), bundle.folder
    about = {"repo": task.swe.repo, **task.provenance.model_dump(exclude_none=True)}
    # The grader may run the tests twice, on a machine that is busy.
    seconds = 600.0 + math.ceil(4 * cpu_allowance(image.testbed))
    metadata = {key: _toml(value) for key, value in about.items()}
    settings = render("task.toml", metadata=metadata, seconds=seconds)
    instruction = render("instruction.md", prompt=task.prompt.rstrip())
    folder.add(name, {"task.toml": settings.encode(), "instruction.md": instruction.encode()})
    steps = image.steps + layer.steps
    folder.add(f"{name}/environment", {"Dockerfile": steps.encode(), **layer.context})
    folder.share(f"{name}/environment", image.context)
    folder.add(
        f"{name}/solution", {**_script("solve.sh"), "fix.patch": task.swe.fix_patch.encode()}
    )
    folder.add(f"{name}/tests", {**_script("test.sh"), "job.json": layer.job})
    return {}


def _script(name: str) -> dict[str, bytes]:
    return {name: (SCRIPTS / name).read_bytes()}


def _toml(text: str) -> str:
    return orjson.dumps(text).decode().replace("\x7f", r"\u007f")

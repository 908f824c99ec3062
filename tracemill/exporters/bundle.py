"""The images of an export: what each task needs, and the build contexts written for them."""

from collections.abc import Mapping

from engine.records import Task
from engine.rundir import RunDir, rows
from environments.swe.store import Testbeds
from tracemill.exporters.base import LeftOut
from tracemill.exporters.folder import Folder
from tracemill.exporters.images import SCRIPTS, Image, Layer, instance_id
from tracemill.stages.base import SandboxName, connect_sandbox


class Bundle:
    def __init__(self, folder: Folder, images: Mapping[str, Image]) -> None:
        self.folder, self._images = folder, images
        self._written: set[str] = set()
        self._builds: list[str] = []

    def image(self, task: Task) -> Image | LeftOut:
        if not task.swe:
            return LeftOut("not a software task")
        if imported := task.swe.imported:
            return LeftOut(f"imported from {imported.format}")
        image = self._images[task.swe.environment]
        return LeftOut(reason) if (reason := image.obstacle(task.swe)) else image

    def add(self, task: Task, image: Image, layer: Layer | None = None) -> None:
        """Have build.sh build the environment's image for this task, and any layer on it."""
        name, folder = instance_id(task), f"environments/{image.name.replace(':', '.')}"
        if folder not in self._written:
            self._written.add(folder)
            self.folder.add(folder, {"Dockerfile": image.steps.encode(), **image.context()})
        self._builds.append(f"{name} {folder} {image.name}\n")
        if layer:
            steps = f"FROM {image.name}\n{layer.steps}"
            self.folder.add(f"tasks/{name}", {"Dockerfile": steps.encode(), **layer.context})
            self._builds.append(f"{name} tasks/{name} {layer.image}\n")

    def finish(self) -> bool:
        """Returns whether there is a build.sh."""
        if self._builds:
            script, builds = (SCRIPTS / "build.sh").read_bytes(), "".join(self._builds).encode()
            self.folder.add("", {"build.sh": script, "images.txt": builds})
        return bool(self._builds)


async def load_images(run: RunDir, sandbox: SandboxName, base: str | None) -> dict[str, Image]:
    """Only a built testbed knows where its tests are, so any that the cache lacks is built."""
    parts = (row["swe"] for row in rows(run.data_shards(), ["swe.environment"]))
    names = sorted({part["environment"] for part in parts if part and part["environment"]})
    if not names:
        return {}
    testbeds = Testbeds(run.path, await connect_sandbox(sandbox))
    saved = run.path / "environments"
    return {name: Image(await testbeds.get(name), saved / name, base) for name in names}

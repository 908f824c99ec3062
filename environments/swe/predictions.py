"""Patches that were made elsewhere: SWE-bench prediction files, and their grades."""

import asyncio
import errno
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from engine.errors import InfrastructureError, TracemillError
from engine.protocols import Grade
from engine.records import (
    Sampling,
    StopReason,
    Task,
    TeacherInfo,
    Trajectory,
    Usage,
    Verdict,
    without_surrogates,
)
from engine.rollout import trajectory_id
from engine.tables import Row, Unusable, make_row
from environments.sandbox.files import Changes
from environments.swe.git import GitError
from environments.swe.patches import apply_patch
from environments.swe.roles import is_byproduct
from environments.swe.workspaces import Workspace, Workspaces

ID, PATCH, MODEL = "instance_id", "model_patch", "model_name_or_path"


@dataclass(frozen=True)
class Prediction:
    instance_id: str
    patch: str
    model: str

    @classmethod
    def read(cls, row: Row) -> "Prediction":
        if row.error:
            raise Unusable("malformed", row.error)
        name, patch = row.values.get(ID), row.values.get(PATCH)
        if not isinstance(name, str) or not name.strip():
            raise Unusable("malformed", f"{ID} is missing or is not text")
        if PATCH not in row.values or not isinstance(patch, str | None):
            raise Unusable("malformed", f"{PATCH} is missing or is not text")
        if patch and without_surrogates(patch) != patch:
            raise Unusable("malformed", f"{PATCH} is not valid Unicode")
        model = without_surrogates(str(row.values.get(MODEL) or "unknown"))
        return cls(name.strip(), patch or "", model)

    def trajectory(self, task: Task, sample: int, grade: Grade) -> Trajectory:
        """It has no messages, as nothing is known of how the patch came about."""
        return Trajectory(
            id=trajectory_id(task.id, sample),
            task_id=task.id,
            sample=sample,
            kind=task.kind,
            messages=[],
            tools=[],
            stop_reason=StopReason.SUBMITTED,
            verdict=grade.verdict,
            evidence=grade.evidence,
            patch=self.patch,
            protected_edits=grade.protected_edits,
            usage=Usage(),
            teacher=TeacherInfo(model=self.model),
            sampling=Sampling(),
            provenance=task.provenance,
        )

    async def grade(self, task: Task, workspaces: Workspaces) -> Grade:
        if not self.patch.strip():
            return Grade(Verdict.INCORRECT, "The patch is empty.")
        async with workspaces.open(task) as workspace:
            try:
                edits = await asyncio.to_thread(self._edits, workspace)
            except InfrastructureError:
                raise
            except TracemillError as error:
                return Grade(Verdict.INCORRECT, f"The patch does not apply: {error}")
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
                return Grade(Verdict.INCORRECT, f"The patch does not apply: {error.strerror}.")
            kept = {path: file for path, file in edits.items() if not is_byproduct(path)}
            return await workspace.grade(kept, self.patch)

    def _edits(self, workspace: Workspace) -> Changes:
        # Tools strip a patch's last line end. It means nothing, as diffs have a marker for that.
        patch = self.patch if self.patch.endswith("\n") else f"{self.patch}\n"
        try:
            return apply_patch(workspace.spec.tree, patch)
        except GitError:
            return workspace.apply_to_whole(patch)


def one_per_row(rows: Iterable[Row]) -> Iterator[Row]:
    """Spread out the file that is one object, with a prediction under each instance's id."""
    for row in rows:
        if ID in row.values or not any(isinstance(entry, dict) for entry in row.values.values()):
            yield row
            continue
        for name, entry in row.original.items():
            named = {ID: name} | entry if isinstance(entry, dict) else entry
            yield make_row(f"{row.place}, key {name}", named)

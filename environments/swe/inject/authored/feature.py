"""Bugs that an agent makes by accident while it adds a feature."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from engine.consultant import Consultant
from engine.errors import InfrastructureError
from engine.prompts import render
from engine.protocols import Environment
from engine.records import Provenance, StopReason, SwePart, Task
from engine.rollout import Rollout
from environments.sandbox import files
from environments.swe.inject.authored.graft import Unusable
from environments.swe.inject.authored.rewriting import Subject
from environments.swe.inject.candidates import Candidate, Part, SourceFile
from environments.swe.inject.coverage import Reach
from environments.swe.inject.search import Finding
from environments.swe.patches import apply_patch, line_changes
from environments.swe.syntax import Edit, Module, first_line, last_line, parse
from environments.swe.testbed import Testbed

STRATEGY = "add_feature"


@dataclass(frozen=True)
class FeatureAgent:
    testbed: Testbed
    editable: Mapping[str, SourceFile]
    environment: Environment
    consultant: Consultant
    max_steps: int

    async def attempt(self, subject: Subject) -> Candidate | Finding:
        patch = ""
        try:
            patch = await self._episode(subject)
            return self._candidate(patch)
        except (Unusable, InfrastructureError) as error:
            return subject.miss(STRATEGY, error, patch)

    async def _episode(self, subject: Subject) -> str:
        """An ordinary episode on clean code, with no tests to pass. Returns its patch."""
        key, journal = subject.key(STRATEGY), self.consultant.journal
        for patch in journal.entries(f"feature-{key}"):
            return str(patch)
        recipe, (path, _, function) = self.testbed.recipe, subject.name.partition("::")
        nothing = dict.fromkeys(("files", "fail_to_pass", "pass_to_pass"), ())
        task = Task(
            id=key,
            kind="swe",
            prompt=render(__package__, "prompts.j2", STRATEGY, recipe.repo, path, function),
            swe=SwePart.model_validate(
                {"repo": recipe.repo, "environment": recipe.id, "bug_patch": "", "fix_patch": ""}
                | nothing
            ),
            provenance=Provenance(source=recipe.repo),
        )
        teacher, sampling = self.consultant.teacher, self.consultant.sampling
        done = await Rollout(
            task, 0, self.environment, teacher, sampling, self.max_steps, journal
        ).run()
        if done.stop_reason == StopReason.INFRASTRUCTURE:
            raise InfrastructureError(done.evidence)
        journal.append(f"feature-{key}", done.patch or "")
        return done.patch or ""

    def _candidate(self, patch: str) -> Candidate:
        """Of the agent's work, the edits to source files, and the new modules that they import."""
        tree = self.testbed.tree
        written = {
            path: file
            for path, file in apply_patch(tree, patch).items()
            if file and file.mode != files.SYMLINK and path.endswith(".py")
        }
        parts = [
            part
            for path in sorted(written.keys() & self.editable.keys())
            for part in _parts(self.editable[path], parse(written[path].data))
        ]
        if not parts:
            raise Unusable("unchanged", "The agent changed no source file.")
        new = {
            path: file
            for path, file in written.items()
            if not files.lstat(tree, path) and not self.testbed.is_protected(path)
        }
        added = _named_by(b"\n".join(part.edit.text for part in parts), new)
        return Candidate.of(self.testbed.recipe.id, STRATEGY, parts, Reach(at_import=True), added)


def _named_by(code: bytes, new: dict[str, files.File]) -> files.Changes:
    """The new modules and packages that the code imports, and those that they import."""
    lines = b" ".join(re.findall(rb"^\s*(?:from|import) (?:[^(\n]*\([^)]*|.*)", code, re.MULTILINE))
    names = set(re.findall(r"\w+", lines.decode(errors="replace")))
    found = {
        p: f for p, f in new.items() if PurePosixPath(p.removesuffix("/__init__.py")).stem in names
    }
    rest = {path: file for path, file in new.items() if path not in found}
    return {**found, **_named_by(b"\n".join(f.data for f in found.values()), rest)} if found else {}


def _parts(file: SourceFile, new: Module | None) -> Iterator[Part]:
    if new is None:
        raise Unusable("does_not_compile", f"The agent left {file.path} invalid.")
    old = file.module
    for tag, a, b, c, d in line_changes(old.lines, new.lines):
        if tag != "equal":
            around = (s for s in old.scopes if first_line(s[-1]) <= a + 1 and b <= last_line(s[-1]))
            edit = Edit(*old.line_span(a + 1, b), b"".join(new.lines[c:d]))
            yield Part(file, max(around, key=len, default=()), edit)

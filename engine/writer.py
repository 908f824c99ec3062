"""Writing a run directory, so that any crash leaves it ready to resume.

The shards are the truth about which rows are done. The journal holds the work behind rows that are
not in a shard yet, and lets go of it only after the shard is in place.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from engine.config import Config
from engine.disk import atomic_write, locked
from engine.errors import TracemillError
from engine.hashing import digest
from engine.journal import Journal
from engine.records import Record, Rejection, Usage
from engine.rundir import RECORDS, Holds, Manifest, RunDir, rows
from engine.schema import schema_of, to_table

SHARD_ROWS = 10_000
SHARD_SECONDS = 120.0
_GROUP_ROWS = 1000


class RunWriter(RunDir):
    def __init__(self, path: Path, manifest: Manifest, journal: Journal) -> None:
        super().__init__(path)
        self.journal = journal
        self.notes = dict(manifest.notes)
        self.kept_before = _ids(self.data_shards())
        self.rejected_before = _ids(self.rejected_shards())
        self._manifest = manifest
        self._kept: list[tuple[int, Record]] = []
        self._rejected: list[Rejection] = []
        self._failed: list[Rejection] = []
        self._flushed = time.monotonic()
        self._section = ""
        journal.forget(self.kept_before | self.rejected_before)

    def is_done(self, key: str) -> bool:
        """Whether an earlier run finished this row."""
        return key in self.kept_before or key in self.rejected_before

    def keep(self, record: Record, position: int = 0) -> None:
        """Add a row. Within a shard, rows lie in order of `position`, then of arrival."""
        if not self.is_done(record.id):
            self._kept.append((position, record))
            self._flush_if_due()

    def reject(self, key: str, rule: str, evidence: str, record: str | None = None) -> None:
        if not self.is_done(key):
            self._rejected.append(
                Rejection(id=key, outcome="rejected", rule=rule, evidence=evidence, record=record)
            )
            self._flush_if_due()

    def fail(self, key: str, rule: str, evidence: str, record: str | None = None) -> None:
        """Record a row that the next run should try again, from its journalled work."""
        self._failed.append(
            Rejection(id=key, outcome="failed", rule=rule, evidence=evidence, record=record)
        )

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        """Write rows to shards of their own, so that they can be withdrawn without the others."""
        self.flush()
        self._section = f"-{name}"
        try:
            yield
        finally:
            self.flush()
            self._section = ""

    def has_section(self, name: str) -> bool:
        return any(self.path.glob(f"data/*-{name}.parquet"))

    def section_shards(self, folder: str) -> list[Path]:
        return sorted(self.path.glob(f"{folder}/*[0-9]{self._section}.parquet"))

    def start_over(self) -> None:
        """Withdraw the section's rows, for a stage that has found its earlier results unsound."""
        shards = self.section_shards("data") + self.section_shards("rejected")
        withdrawn = _ids(shards)
        for shard in shards:
            shard.unlink()
        self.kept_before -= withdrawn
        self.rejected_before -= withdrawn
        self._kept, self._rejected = [], []

    def save_manifest(self, **changes: Any) -> None:
        changes |= {"counts": self.counts(), "notes": self.notes}
        self._manifest = self._manifest.model_copy(update=changes)
        _save(self.path, self._manifest)

    def flush(self) -> None:
        kept = [record for _, record in sorted(self._kept, key=lambda pair: pair[0])]
        rejected, self._kept, self._rejected = self._rejected, [], []
        # Rejections go first: a stage may take a full count of kept rows to mean that it is done.
        if rejected:
            _write(self._next("rejected/part"), rejected, Rejection)
        if kept:
            _write(self._next("data/train"), kept, RECORDS[self._manifest.holds])
        self.journal.forget({record.id for record in (*kept, *rejected)})
        self._flushed = time.monotonic()

    def finish(self, *, complete: bool) -> None:
        self.flush()
        if self._failed:
            _write(self.path / "rejected/failed.parquet", self._failed, Rejection)
        self.save_manifest(complete=complete, cost=self._cost())

    def _next(self, prefix: str) -> Path:
        numbers = (int(shard.stem.split("-")[1]) for shard in self.path.glob(f"{prefix}-*.parquet"))
        return self.path / f"{prefix}-{max(numbers, default=-1) + 1:05}{self._section}.parquet"

    def _flush_if_due(self) -> None:
        waiting = len(self._kept) + len(self._rejected)
        if waiting >= SHARD_ROWS or time.monotonic() - self._flushed > SHARD_SECONDS:
            self.flush()

    def _cost(self) -> Usage:
        """Tasks hold no replies, so those that went into them stay in the journal."""
        if self._manifest.holds == "trajectories":
            usages = (row["usage"] for row in rows(self.data_shards(), ["usage"]))
        else:
            usages = (reply.get("usage", {}) for reply in self.journal.replies())
        totals: Counter[str] = Counter()
        for usage in usages:
            totals.update(usage)
        return Usage(**totals)


@contextmanager
def open_run(
    path: Path, stage: str, holds: Holds, config: Config, inputs: dict[str, str]
) -> Iterator[RunWriter]:
    """Create or resume a run directory, as its only writer."""
    check_resumable(path, stage, config, inputs)
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path / ".lock", wait=False))
        except BlockingIOError:
            raise TracemillError(f"Another tracemill process is writing to {path}.") from None
        earlier = check_resumable(path, stage, config, inputs)
        manifest = Manifest(
            id=earlier.id if earlier else digest(stage, config.fixed(), inputs),
            stage=stage,
            holds=holds,
            config=config.stored(),
            inputs=inputs,
            notes=earlier.notes if earlier else {},
        )
        found = RunDir(path)
        for shard in found.failed_shards() + ([] if earlier else found.rejected_shards()):
            shard.unlink()
        _save(path, manifest)
        journal = stack.enter_context(closing(Journal(path / "journal/worker-0.jsonl")))
        run = RunWriter(path, manifest, journal)
        complete = False
        try:
            yield run
            complete = True
        finally:
            run.finish(complete=complete)


def check_resumable(
    path: Path, stage: str, config: Config, inputs: dict[str, str]
) -> Manifest | None:
    """Refuse to change existing rows. Returns the manifest of the work that is there, if any."""
    run = RunDir(path)
    if path.exists() and not path.is_dir():
        raise TracemillError(f"{path} is a file; the output must be a directory.")
    if not (path / "manifest.json").exists():
        if any(not entry.name.startswith(".") for entry in path.glob("*")):
            raise TracemillError(f"{path} holds other files; choose a new or empty directory.")
        return None
    earlier = run.manifest()
    if not run.data_shards() and not any(f.stat().st_size for f in path.glob("journal/*.jsonl")):
        return None
    changed = (name for name, value in inputs.items() if earlier.inputs.get(name) != value)
    if earlier.stage != stage:
        conflict: str | None = f"it was written by '{earlier.stage}'"
    else:
        conflict = config.conflict(earlier.config) or next(
            (f"'{name}' is not what it was then" for name in changed), None
        )
    if conflict:
        raise TracemillError(f"Cannot resume {path}: {conflict}. Use another output directory.")
    return earlier


def _save(path: Path, manifest: Manifest) -> None:
    with atomic_write(path / "manifest.json") as file:
        file.write(manifest.model_dump_json(indent=2).encode() + b"\n")


def _ids(shards: list[Path]) -> set[str]:
    return {row["id"] for row in rows(shards, ["id"])}


def _write(shard: Path, records: Sequence[Record], model: type[Record]) -> None:
    options = {"compression": "zstd", "write_page_checksum": True}
    with atomic_write(shard) as file, pq.ParquetWriter(file, schema_of(model), **options) as writer:
        for start in range(0, len(records), _GROUP_ROWS):
            writer.write_table(to_table(records[start : start + _GROUP_ROWS], model))

"""Reading a run directory.

manifest.json                  what was run, on what, and how it came out
data/train-00000.parquet       kept records; `datasets` takes the name for its default split
rejected/part-00000.parquet    records dropped by a rule
rejected/failed.parquet        records that the next run will try again
journal/                       paid work that is not in a shard yet
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from engine.errors import TracemillError
from engine.model import Model
from engine.records import Record, Rejection, Task, Trajectory, Usage

FORMAT = 1
Holds = Literal["tasks", "trajectories"]
RECORDS: dict[Holds, type[Record]] = {"tasks": Task, "trajectories": Trajectory}

R = TypeVar("R", bound=Record)


class Counts(Model):
    inputs: int = 0
    kept: int = 0
    rejected: int = 0
    failed: int = 0


class Manifest(Model):
    format: int = FORMAT
    id: str
    """Stays the same when the run resumes or grows. Later stages take it as a fingerprint."""
    stage: str
    holds: Holds
    config: dict[str, Any]
    inputs: dict[str, str]
    """A fingerprint of each input."""
    complete: bool = False
    counts: Counts = Counts()
    cost: Usage = Usage()
    notes: dict[str, Any] = {}
    """What the stage learned about its input, such as the tests that it set aside."""


class RunDir:
    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> Manifest:
        file = self.path / "manifest.json"
        if not file.is_file():
            raise TracemillError(f"{self.path} is not a run directory: it has no manifest.json.")
        try:
            stored = orjson.loads(file.read_bytes())
            if stored["format"] > FORMAT:
                raise TracemillError(f"{self.path} was written by a newer tracemill; upgrade.")
            return Manifest.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise TracemillError(f"{file} is damaged, or is not tracemill's.") from None

    def data_shards(self) -> list[Path]:
        return sorted(self.path.glob("data/train-*.parquet"))

    def rejected_shards(self) -> list[Path]:
        return sorted(self.path.glob("rejected/part-*.parquet"))

    def failed_shards(self) -> list[Path]:
        return list(self.path.glob("rejected/failed.parquet"))

    def records(self, model: type[R]) -> Iterator[R]:
        return map(model.model_validate, rows(self.data_shards()))

    def rejections(self) -> Iterator[Rejection]:
        return map(Rejection.model_validate, rows(self.rejected_shards() + self.failed_shards()))

    def counts(self) -> Counts:
        groups = self.data_shards(), self.rejected_shards(), self.failed_shards()
        kept, rejected, failed = (sum(_open(s).metadata.num_rows for s in g) for g in groups)
        return Counts(inputs=kept + rejected + failed, kept=kept, rejected=rejected, failed=failed)


def rows(shards: Iterable[Path], columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
    for shard in shards:
        with _open(shard) as file:
            try:
                for batch in file.iter_batches(8192 if columns else 64, columns=columns):
                    yield from batch.to_pylist()
            except (pa.ArrowException, OSError) as error:
                raise _damaged(shard, error) from None


def _open(shard: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(shard, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(shard, error) from None


def _damaged(shard: Path, error: Exception) -> TracemillError:
    return TracemillError(
        f"{shard} cannot be read ({error}); delete it and run its stage again to redo its rows."
    )

"""`export`"""

from collections import Counter
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.errors import TracemillError
from engine.progress import progress, say
from tracemill.stages.base import OneOrMore, Stage, Summary, tally

Unfit = Literal["control", "incorrect", "undecided", "truncated", "unfinished"]
# Valid inside JSON, but line breaks to readers that use `str.splitlines`.
_BREAKS = {c.encode(): b"\\u%04x" % ord(c) for c in "\x85\u2028\u2029"}


class Exported(Summary):
    path: Path
    written: int
    left_out: dict[str, int]

    def __str__(self) -> str:
        why = f" ({tally(self.left_out)})" if self.left_out else ""
        left_out = sum(self.left_out.values())
        return f"{self.path}: {self.written:,} rows written, {left_out:,} left out{why}"


class Export(Stage[Exported]):
    reads: ClassVar = "directory"

    directory: Path = Field(description="a run directory")
    format: Literal["jsonl", "swesmith", "trl"] = Field(
        description="the records as they are; SWE-smith's task rows; or conversations for SFT"
    )
    out: Path = Field(description="the JSON-lines file to write")
    include: Annotated[list[Unfit], OneOrMore] = Field(
        [], description="keep these trajectories in an SFT export too; repeatable"
    )
    reasoning: Literal["field", "inline"] = Field(
        "field", description="put reasoning in reasoning_content, or in <think> tags in the text"
    )

    def run(self) -> Exported:
        import orjson

        from engine.disk import atomic_write
        from engine.rundir import RECORDS, RunDir
        from tracemill.exporters import FORMATS, LeftOut, Options
        from tracemill.stages.inputs import open_input

        run, (holds, to_row) = RunDir(self.directory), FORMATS[self.format]
        manifest = open_input(run, holds, f"The {self.format} format")
        options, counts = Options(self.include, self.reasoning == "inline"), run.counts()
        left_out = Counter(failed=counts.failed)
        with atomic_write(self._target()) as file, progress("Rows", counts.kept) as bar:
            for record in run.records(RECORDS[manifest.holds]):
                row = to_row(record, options)
                if isinstance(row, LeftOut):
                    left_out[row.reason] += 1
                else:
                    line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
                    for character, escape in () if line.isascii() else _BREAKS.items():
                        line = line.replace(character, escape)
                    file.write(line)
                bar.advance()
        written = bar.done + counts.failed - left_out.total()
        if not written:
            say("No row was fit to export, so the file is empty. See --include.")
        return Exported(path=self.out, written=written, left_out=+left_out)

    def _target(self) -> Path:
        target, run = self.out.resolve(), self.directory.resolve()
        if self.out.suffix in (".parquet", ".csv", ".gz", ".zst", ".bz2", ".xz", ".zip"):
            raise TracemillError(f"Exports are JSON lines; name {self.out} with .jsonl.")
        if self.out.exists() and not self.out.is_file():
            raise TracemillError(f"{self.out} is not a regular file; name a file to write.")
        if target == run / "manifest.json" or (target.parent != run and run in target.parents):
            raise TracemillError(f"{self.out} lies among the run's own files; write it elsewhere.")
        return target

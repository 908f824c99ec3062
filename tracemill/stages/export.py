"""`export`"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, ClassVar, Literal

from pydantic import Field

from engine.errors import TracemillError
from engine.progress import progress, say
from tracemill.stages.base import OneOrMore, SandboxName, Stage, Summary, tally

if TYPE_CHECKING:
    from engine.rundir import RunDir
    from tracemill.exporters.base import Row

Unfit = Literal["control", "incorrect", "undecided", "truncated", "unfinished"]
# Valid inside JSON, but line breaks to readers that use `str.splitlines`.
_BREAKS = {c.encode(): b"\\u%04x" % ord(c) for c in "\x85\u2028\u2029"}
_OTHER_FILES = (".parquet", ".csv", ".gz", ".zst", ".bz2", ".xz", ".zip")
_RUN_FILES = ("manifest.json", "data", "rejected", "journal", "environments", "recipes")


class Exported(Summary):
    path: Path
    written: int
    left_out: dict[str, int]
    build: Path | None = None
    """The script that builds the images that the rows name."""

    def __str__(self) -> str:
        why = f" ({tally(self.left_out)})" if self.left_out else ""
        left_out = sum(self.left_out.values())
        told = f"{self.path}: {self.written:,} rows written, {left_out:,} left out{why}"
        return f"{told}\nBuild their images with {self.build}" if self.build else told


class Export(Stage[Exported]):
    reads: ClassVar = "directory"

    directory: Path = Field(description="a run directory")
    format: Literal["jsonl", "trl", "swebench", "swesmith", "harbor"] = Field(
        description="the records as they are; conversations for SFT; or software tasks, "
        "with what builds their images"
    )
    out: Path = Field(description="the JSON-lines file to write, or for software tasks a folder")
    include: Annotated[list[Unfit], OneOrMore] = Field(
        [], description="keep these trajectories in an SFT export too; repeatable"
    )
    reasoning: Literal["field", "inline"] = Field(
        "field", description="put reasoning in reasoning_content, or in <think> tags in the text"
    )
    base_image: str | None = Field(
        None,
        pattern=r"^\w[\w.:/@-]*$",
        description="what the tasks' images are built on (default: python:VERSION)",
    )
    sandbox: SandboxName = "bubblewrap"

    def run(self) -> Exported:
        from engine.disk import atomic_write
        from engine.rundir import RunDir
        from tracemill.exporters import FORMATS, Options
        from tracemill.stages.inputs import open_input

        run, purpose = RunDir(self.directory), f"The {self.format} format"
        if self.format not in FORMATS:
            open_input(run, "tasks", purpose)
            return self._with_images(run)
        holds, to_row = FORMATS[self.format]
        open_input(run, holds, purpose)
        options = Options(self.include, self.reasoning == "inline")
        with atomic_write(self._file()) as file:
            return self._convert(run, lambda record: to_row(record, options), file)

    def _with_images(self, run: "RunDir") -> Exported:
        from engine.disk import atomic_write
        from engine.executor import block_on
        from tracemill.exporters import FORMATS_WITH_IMAGES
        from tracemill.exporters.bundle import Bundle, load_images
        from tracemill.exporters.folder import atomic_folder

        has_rows, add = FORMATS_WITH_IMAGES[self.format]
        beside = self.out.suffix == ".jsonl"
        if beside and not has_rows:
            raise TracemillError(f"The {self.format} format is a folder; drop .jsonl from --out.")
        if self.out.suffix in (".json", *_OTHER_FILES):
            kinds = "a folder or a .jsonl file" if has_rows else "a folder"
            raise TracemillError(f"The {self.format} format is {kinds}, which {self.out} is not.")
        path = self.out.with_suffix(".images") if beside else self.out
        with ExitStack() as stack:
            # Entered first, the rows appear last, when all that they name is there.
            file = stack.enter_context(atomic_write(self._file())) if beside else None
            folder = stack.enter_context(atomic_folder(self._outside_run(path)))
            if has_rows and not beside:
                file = stack.enter_context(folder.create("tasks.jsonl"))
            images = block_on(load_images(run, self.sandbox, self.base_image))
            bundle = Bundle(folder, images)
            summary = self._convert(run, lambda task: add(task, bundle), file)
            build = path / "build.sh" if bundle.finish() else None
        return summary.model_copy(update={"build": build})

    def _convert(
        self, run: "RunDir", to_row: "Callable[[Any], Row]", file: BinaryIO | None
    ) -> Exported:
        import orjson

        from engine.rundir import RECORDS
        from tracemill.exporters import LeftOut

        counts = run.counts()
        left_out = Counter(failed=counts.failed)
        with progress("Rows", counts.kept) as bar:
            for record in run.records(RECORDS[run.manifest().holds]):
                row = to_row(record)
                if isinstance(row, LeftOut):
                    left_out[row.reason] += 1
                elif file:
                    line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
                    for character, escape in () if line.isascii() else _BREAKS.items():
                        line = line.replace(character, escape)
                    file.write(line)
                bar.advance()
        written = bar.done + counts.failed - left_out.total()
        if not written:
            hint = " See --include." if self.format == "trl" else ""
            say(f"No row was fit to export, so the export is empty.{hint}")
        return Exported(path=self.out, written=written, left_out=+left_out)

    def _file(self) -> Path:
        if self.out.suffix in _OTHER_FILES:
            raise TracemillError(f"Exports are JSON lines; name {self.out} with .jsonl.")
        if self.out.exists() and not self.out.is_file():
            raise TracemillError(f"{self.out} is not a regular file; name a file to write.")
        return self._outside_run(self.out)

    def _outside_run(self, path: Path) -> Path:
        target, run = path.resolve(), self.directory.resolve()
        if run in target.parents and (target.parent != run or target.name in _RUN_FILES):
            raise TracemillError(f"{path} lies among the run's own files; write it elsewhere.")
        return target

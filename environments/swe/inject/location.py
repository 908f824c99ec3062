"""Where a bug lies, in the lines of the buggy code."""

from collections.abc import Iterable, Iterator

from engine.records import Span
from environments.swe.inject.candidates import Candidate
from environments.swe.patches import line_changes
from environments.swe.syntax import Function, first_line, last_line


def fixed_lines(candidate: Candidate) -> Iterator[str]:
    """The lines that the fix puts back."""
    return (line.decode() for _, lost in _differences(candidate) for line in lost)


def spans(candidate: Candidate) -> Iterator[Span]:
    yield from (span for span, _ in _differences(candidate))
    for path, file in candidate.added.items():
        yield Span(path=path, first_line=1, last_line=len(file.data.splitlines()) if file else 1)


def traceback_hits(candidate: Candidate, frames: Iterable[tuple[str, int]]) -> bool:
    """Whether any of these lines lies in a function that holds the bug, or in a new file."""
    ranges = [] if candidate.strategy == "remove_method" else list(_function_ranges(candidate))
    return any(
        path in candidate.added or any(path == own and line in lines for own, lines in ranges)
        for path, line in frames
    )


def _differences(candidate: Candidate) -> Iterator[tuple[Span, list[bytes]]]:
    for path, parts in candidate.by_file.items():
        module = parts[0].file.module
        buggy = module.excerpt(0, len(module.code), *(part.edit for part in parts))
        lines = buggy.splitlines(keepends=True)
        for tag, a, b, start, end in line_changes(module.lines, lines):
            if tag != "equal":
                first, last = (start + 1, end) if end > start else (start, start + 1)
                span = Span(path=path, first_line=max(first, 1), last_line=min(last, len(lines)))
                yield span, module.lines[a:b]


def _function_ranges(candidate: Candidate) -> Iterator[tuple[str, range]]:
    for path, parts in candidate.by_file.items():
        for part in parts:
            if part.scope and isinstance(function := part.scope[-1], Function):
                first, last = first_line(function), last_line(function)
                start, end = part.file.module.line_span(first, last)
                first += sum(other.growth for other in parts if other.edit.start < start)
                last += sum(other.growth for other in parts if other.edit.start < end)
                yield path, range(first, last + 1)

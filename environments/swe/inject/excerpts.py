"""A candidate as a warm harness takes it: its files, and the source of each edited function."""

import base64
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from environments.swe.inject.candidates import Candidate, Part
from environments.swe.syntax import first_line, last_line


def swap_request(candidate: Candidate) -> dict[str, Any]:
    return {
        path: {
            "data": base64.b64encode(file.data).decode(),
            "functions": list(_functions(candidate.by_file[path])),
        }
        for path, file in candidate.changes().items()
        if file
    }


def _functions(parts: list[Part]) -> Iterator[dict[str, Any]]:
    """Each source holds one function, at its new line, in empty shells of its classes."""
    module, shift = parts[0].file.module, 0
    for (*classes, function), grouped in groupby(parts, lambda part: part.outermost):
        own = list(grouped)
        first, last = first_line(function), last_line(function)
        start, end = module.line_span(first, last)
        text = module.excerpt(start, max(end, own[-1].edit.end), *(part.edit for part in own))
        shells = [b"%bclass %b:\n" % (module.indent(c), c.name.encode()) for c in classes]
        shells[:0] = [b"if 1:\n"] if (classes or [function])[0].col_offset else []
        padding = b"\n" * (first + shift - len(shells) - 1)
        growth = sum(part.growth for part in own)
        yield {
            "name": function.name,
            "first": first,
            "last": last,
            "moved_to": first + shift,
            "growth": growth,
            "new_defaults": own[0].edit.end < module.start(function.body[0]),
            "source": b"".join([*shells, padding, text]).decode(),
        }
        shift += growth

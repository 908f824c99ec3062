"""Export formats. Each derives one row from one record, and never invents or rewrites a turn."""

from collections.abc import Callable
from typing import Any

from engine.rundir import Holds
from tracemill.exporters.base import LeftOut, Options, Row
from tracemill.exporters.swesmith import swesmith_row
from tracemill.exporters.trl import trl_row

__all__ = ["FORMATS", "LeftOut", "Options"]

FORMATS: dict[str, tuple[Holds | None, Callable[[Any, Options], Row]]] = {
    "jsonl": (None, lambda record, _: record.model_dump(mode="json")),
    "swesmith": ("tasks", swesmith_row),
    "trl": ("trajectories", trl_row),
}
"""By name: which records a format takes, and how it makes a row of one."""

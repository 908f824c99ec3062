"""Export formats. Each derives one row from one record, and never invents or rewrites a turn."""

from collections.abc import Callable
from typing import Any

from engine.records import Task
from engine.rundir import Holds
from tracemill.exporters.base import LeftOut, Options, Row
from tracemill.exporters.bundle import Bundle
from tracemill.exporters.harbor import harbor_folder
from tracemill.exporters.swebench import swebench_row
from tracemill.exporters.swesmith import swesmith_row
from tracemill.exporters.trl import trl_row

__all__ = ["FORMATS", "FORMATS_WITH_IMAGES", "LeftOut", "Options"]

FORMATS: dict[str, tuple[Holds | None, Callable[[Any, Options], Row]]] = {
    "jsonl": (None, lambda record, _: record.model_dump(mode="json")),
    "trl": ("trajectories", trl_row),
}
"""By name: which records a format takes, and how it makes a row of one."""

FORMATS_WITH_IMAGES: dict[str, tuple[bool, Callable[[Task, Bundle], Row]]] = {
    "harbor": (False, harbor_folder),
    "swebench": (True, swebench_row),
    "swesmith": (True, swesmith_row),
}
"""By name: whether a format has rows, and how it adds a software task to a bundle."""

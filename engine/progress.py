"""Progress on standard error: a live bar in a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG_SECONDS = 15.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, label: str, total: int | None, done: int) -> None:
        self.total, self.done = total, done
        self.on_advance: Callable[[], None] = self._log_if_due
        self._label, self._resumed = label, done
        self._started = self._logged = time.monotonic()

    def advance(self) -> None:
        self.done += 1
        self.on_advance()

    def status(self) -> str:
        rate = (self.done - self._resumed) / max(time.monotonic() - self._started, 1e-3)
        count = f"{self.done:,}" if self.total is None else f"{self.done:,}/{self.total:,}"
        speed = f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
        if self.total is None or rate <= 0:
            return f"{count}, {speed}"
        left = timedelta(seconds=round(max(self.total - self.done, 0) / rate))
        return f"{count}, {speed}, {left} left"

    def _log_if_due(self) -> None:
        if time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            say(f"{self._label}: {self.status()}")


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Progress]:
    """Track `total` items, of which an earlier run finished `done`."""
    state = Progress(label, total, done)
    if not sys.stderr.isatty():
        yield state
        return

    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def render() -> Table:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=state.total, completed=state.done, width=30)
        row.add_row(Text(label), bar, Text(state.status()))
        return row

    state.on_advance = lambda: None
    with Live(console=Console(stderr=True), get_renderable=render, redirect_stdout=False):
        yield state

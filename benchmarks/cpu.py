"""CPU time of this process and of all the processes that it has waited for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Spent:
    seconds: float = 0


@contextmanager
def cpu_time() -> Iterator[Spent]:
    spent, before = Spent(), sum(os.times()[:4])
    yield spent
    spent.seconds = sum(os.times()[:4]) - before

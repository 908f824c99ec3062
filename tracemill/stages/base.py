"""What all stages share. A stage imports its machinery when it runs, so that `--help` is quick."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt

from engine.config import Config, Resume
from engine.errors import missing_extra
from engine.model import Model

if TYPE_CHECKING:
    from environments.sandbox.protocol import Backend


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, Path) else value


OneOrMore = BeforeValidator(_listed)
Source = Annotated[str, BeforeValidator(_as_text), Resume.FREE]
Out = Annotated[Path, Resume.FREE, Field(description="the run directory to write, or to resume")]
Tasks = Annotated[Path, Resume.FREE, Field(description="a run directory of tasks")]
Limit = Annotated[PositiveInt | None, Resume.GROWS, Field(description="how many tasks to keep")]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="the same seed gives the same records")]
Workers = Annotated[
    PositiveInt | None, Resume.FREE, Field(description="jobs at a time (default: one per core)")
]
SandboxName = Annotated[
    Literal["bubblewrap", "docker"], Resume.FREE, Field(description="where code runs")
]
Executor = Annotated[Literal["local"], Resume.FREE, Field(description="where the stage runs")]


class Summary(Model):
    """What a stage reports. As text, it is the closing summary."""

    @property
    def ok(self) -> bool:
        return True


S = TypeVar("S", bound=Summary)


class Stage(Config, Generic[S]):
    reads: ClassVar[str | None] = None
    """The field that names the input. On the command line it takes no flag."""

    @abstractmethod
    def run(self) -> S: ...


async def connect_sandbox(name: SandboxName) -> "Backend":
    if name == "docker":
        require_docker("The Docker sandbox")
        from environments.sandbox.docker import Docker

        return await Docker.connect()

    from environments.sandbox.bubblewrap import Bubblewrap

    return await Bubblewrap.connect()


def require_docker(purpose: str) -> None:
    # A folder named docker, as many projects have, would pass for the package.
    if not (found := find_spec("docker")) or not found.origin:
        raise missing_extra("docker", purpose)


def tally(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(f"{count:,} {name}" for name, count in ranked)

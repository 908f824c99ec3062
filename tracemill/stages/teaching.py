"""The options of every stage that calls a teacher."""

import os
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from engine.config import Config, Resume, without_credentials
from engine.errors import missing_extra
from tracemill.stages.base import OneOrMore, Seed

if TYPE_CHECKING:
    from engine.protocols import Teacher
    from engine.records import Sampling

# A server may move between runs. The model's name is what must stay, and stages fingerprint it.
Teachers = Annotated[list[str], OneOrMore, Resume.FREE]


class Teaching(Config):
    teacher: Teachers = Field(
        min_length=1,
        description="a server's URL (repeat for replicas), local:MODEL, oracle or noop",
    )
    model: Annotated[str | None, Resume.FREE] = Field(
        None, description="the model to ask for (default: the one that the server lists)"
    )
    temperature: float | None = Field(None, ge=0, description="(default: the teacher's)")
    top_p: float | None = Field(None, gt=0, le=1, description="(default: the teacher's)")
    max_tokens: PositiveInt | None = Field(None, description="per reply (default: the teacher's)")
    seed: Seed = 0
    retries: Annotated[NonNegativeInt, Resume.FREE] = Field(6, description="after a passing fault")
    request_timeout: Annotated[PositiveFloat, Resume.FREE] = Field(
        3600, description="seconds to wait for one reply"
    )
    api_key_env: Annotated[str, Resume.FREE] = Field(
        "OPENAI_API_KEY",
        pattern=r"^[A-Z_][A-Z0-9_]*$",
        description="the variable that holds the key",
    )

    @field_validator("teacher")
    @classmethod
    def _known(cls, teachers: list[str]) -> list[str]:
        other = [name for name in teachers if not name.startswith(("http://", "https://"))]
        if other and len(teachers) > 1:
            raise ValueError("only the URLs of servers can be repeated")
        if other and other[0] not in ("oracle", "noop") and not other[0].startswith("local:"):
            shown = without_credentials(other[0])
            raise ValueError(f"'{shown}' is not an http:// URL, local:MODEL, oracle or noop")
        return teachers

    def sampling(self) -> "Sampling":
        from engine.records import Sampling

        return Sampling(**self.model_dump(include=set(Sampling.model_fields)))

    def connect_teacher(self) -> "AbstractAsyncContextManager[Teacher]":
        from teachers.controls import CONTROLS, Control

        name = self.teacher[0]
        if name in CONTROLS:
            return nullcontext(Control(name))
        if name.startswith("local:"):
            try:
                from teachers.local import load
            except ModuleNotFoundError:
                raise missing_extra("local", "A local teacher") from None
            return load(name.removeprefix("local:"))

        from teachers.server import ServerSettings, connect

        key = os.environ.get(self.api_key_env, "").strip()
        return connect(
            ServerSettings(self.teacher, self.model, key, self.retries, self.request_timeout)
        )

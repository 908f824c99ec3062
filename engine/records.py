"""The records that stages exchange. Their fields are the stored format."""

from enum import StrEnum
from typing import Annotated, Any, Literal

import orjson
from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainSerializer,
    SerializationInfo,
)

from engine.model import Model


def without_surrogates(text: str) -> str:
    # Half an emoji is valid in JSON but not in UTF-8, and would make its whole shard unwritable.
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _load_object(value: Any) -> Any:
    return orjson.loads(value) if isinstance(value, str) else value


def _dump_object(value: dict[str, Any], info: SerializationInfo) -> Any:
    return orjson.dumps(value).decode() if info.context == "arrow" else value


Text = Annotated[str, AfterValidator(without_surrogates)]
# Arrow would merge the keys of free-form objects, so Parquet holds them as JSON text.
JsonObject = Annotated[dict[str, Any], BeforeValidator(_load_object), PlainSerializer(_dump_object)]
Kind = Literal["math", "code", "open", "swe"]


class Record(Model):
    """A row of a run directory."""

    id: str


class Provenance(Model):
    source: Text
    commit: str | None = None
    strategy: str | None = None
    licence: Text | None = None


class MathPart(Model):
    answer: Text


class Span(Model):
    """Lines of the buggy code that the fix changes, or between which it inserts."""

    path: str
    first_line: int
    last_line: int


class Imported(Model):
    """What a row of SWE-bench, SWE-smith or SWE-rebench adds to a task."""

    format: Literal["swe-bench", "swe-smith", "swe-rebench"]
    instance_id: str
    image: str
    """The Docker image that holds the repository and its dependencies."""
    test_patch: str = ""
    other_columns: JsonObject = {}
    """Every column of the row that no other field holds."""


class SwePart(Model):
    repo: str
    environment: str
    """Names the folder under the run directory's `environments/` that rebuilds the repository.
    Empty for an imported task, which has an image instead."""
    bug_patch: str
    """Empty if the bug is in the imported image already."""
    fix_patch: str
    files: list[str]
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    spans: list[Span] = []
    functions: list[str] = []
    """The functions and classes that hold the bug, as `path::Class.name`."""
    traceback_hits_bug: bool | None = None
    """Whether the traceback of a failing test passes through one of those functions."""
    statement_style: str | None = None
    imported: Imported | None = None


class Task(Record):
    kind: Kind
    prompt: Text
    math: MathPart | None = None
    swe: SwePart | None = None
    provenance: Provenance


class Call(Model):
    name: Text
    arguments: Text
    """Exactly what the teacher wrote, which need not be valid JSON."""

    def parsed(self) -> dict[str, Any] | None:
        """The arguments as an object, or None if they are malformed."""
        try:
            value = orjson.loads(self.arguments)
        except orjson.JSONDecodeError:
            return None
        return value if isinstance(value, dict) else None


class ToolCall(Model):
    id: str
    type: Literal["function"] = "function"
    function: Call


class Message(Model):
    role: Literal["system", "user", "assistant", "tool"]
    content: Text = ""
    reasoning: Text | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Function(Model):
    name: str
    description: str
    parameters: JsonObject


class Tool(Model):
    type: Literal["function"] = "function"
    function: Function


class Usage(Model):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
        )


class Sampling(Model):
    """None leaves a setting to the teacher."""

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    seed: int = 0


class TeacherInfo(Model):
    model: str
    control: bool = False


class StopReason(StrEnum):
    SUBMITTED = "submitted"
    STEP_LIMIT = "step_limit"
    CONTEXT_LIMIT = "context_limit"
    TRUNCATED = "truncated"
    FORMAT_ERRORS = "format_errors"
    INFRASTRUCTURE = "infrastructure"


class Verdict(StrEnum):
    CORRECT = "correct"
    INCORRECT = "incorrect"
    UNDECIDED = "undecided"
    UNGRADED = "ungraded"


class Trajectory(Record):
    task_id: str
    sample: int
    kind: Kind
    messages: list[Message]
    tools: list[Tool]
    stop_reason: StopReason
    verdict: Verdict
    evidence: Text = ""
    """Why the grader decided as it did."""
    patch: str | None = None
    protected_edits: list[Text] = []
    """Tests and test settings that the patch touches. Grading ignores these edits."""
    usage: Usage
    teacher: TeacherInfo
    sampling: Sampling
    scaffold: str | None = None
    provenance: Provenance


class Rejection(Record):
    """An input that was dropped by a rule, or that failed and will be tried again."""

    outcome: Literal["rejected", "failed"]
    rule: str
    evidence: Text
    record: Text | None = None
    """The input, or as much of the output as there was, as text."""

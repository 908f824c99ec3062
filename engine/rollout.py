"""The one rollout loop. A single-turn question is an episode of one step.

Every reply is journalled before it is acted on. A resumed episode carries out its saved replies
again, which rebuilds the workspace, while its messages keep the observations that the teacher
really saw. So the teacher is asked only for what is missing.
"""

from dataclasses import dataclass
from typing import Any

from engine.errors import ContextOverflow, InfrastructureError
from engine.hashing import digest
from engine.journal import Journal
from engine.protocols import Environment, Episode, Grade, Reply, Request, Step, Teacher
from engine.records import Message, Sampling, StopReason, Task, Tool, Trajectory, Usage, Verdict

FORMAT_ERRORS_IN_A_ROW = 3


def trajectory_id(task_id: str, sample: int) -> str:
    return f"{task_id}-{sample}"


@dataclass
class Rollout:
    """One sample of one task."""

    task: Task
    sample: int
    environment: Environment
    teacher: Teacher
    sampling: Sampling
    max_steps: int
    journal: Journal

    def __post_init__(self) -> None:
        self._id = trajectory_id(self.task.id, self.sample)
        self._saved: dict[tuple[int, str], Any] = {}
        for number, kind, value in self.journal.entries(self._id):
            # An entry written again, to fill a gap, starts another conversation from there on.
            self._saved = {at: old for at, old in self._saved.items() if at < (number, kind)}
            self._saved[number, kind] = value
        self._messages: list[Message] = []
        self._tools: list[Tool] = []
        self._usage = Usage()

    async def run(self) -> Trajectory:
        try:
            async with self.environment.open(self.task) as episode:
                self._messages, self._tools = list(episode.opening), list(episode.tools)
                stop = await self._converse(episode)
                grade = await episode.grade(stop)
        except InfrastructureError as error:
            stop, grade = StopReason.INFRASTRUCTURE, Grade(Verdict.UNGRADED, str(error))
        return Trajectory(
            id=self._id,
            task_id=self.task.id,
            sample=self.sample,
            kind=self.task.kind,
            messages=self._messages,
            tools=self._tools,
            stop_reason=stop,
            verdict=grade.verdict,
            evidence=grade.evidence,
            patch=grade.patch,
            protected_edits=grade.protected_edits,
            usage=self._usage,
            teacher=self.teacher.info,
            sampling=self.sampling,
            scaffold=self.environment.scaffold,
            provenance=self.task.provenance,
        )

    async def _converse(self, episode: Episode) -> StopReason:
        malformed = 0
        for number in range(self.max_steps):
            try:
                reply = await self._reply(episode, number)
            except ContextOverflow:
                return StopReason.CONTEXT_LIMIT
            self._messages.append(reply.message)
            self._usage += reply.usage
            if reply.truncated:
                return StopReason.TRUNCATED
            step = await self._step(episode, number, reply.message)
            self._messages += step.observations
            if step.stop:
                return step.stop
            malformed = malformed + 1 if step.malformed else 0
            if malformed == FORMAT_ERRORS_IN_A_ROW:
                return StopReason.FORMAT_ERRORS
        return StopReason.STEP_LIMIT

    async def _reply(self, episode: Episode, number: int) -> Reply:
        if (saved := self._recall("reply", number)) is not None:
            return Reply.model_validate(saved)
        # Samples of a task differ by their number, so no two of them can share a seed.
        seed = (int(digest(self.sampling.seed, self.task.id, number), 16) + self.sample) % 2**31
        sampling = self.sampling.model_copy(update={"seed": seed})
        request = Request(self._messages, self._tools, sampling, self.task.id, episode.script)
        reply = await self.teacher.reply(request)
        self.journal.append(self._id, [number, "reply", reply.model_dump(exclude_defaults=True)])
        return reply

    async def _step(self, episode: Episode, number: int, message: Message) -> Step:
        step = await episode.step(message)
        if (saved := self._recall("step", number)) is not None:
            return Step.model_validate(saved)
        if step.observations:
            self.journal.append(self._id, [number, "step", step.model_dump(exclude_defaults=True)])
        return step

    def _recall(self, kind: str, number: int) -> Any:
        saved = self._saved.get((number, kind))
        if saved is None:
            self._saved = {}  # What lies beyond a gap answered another conversation.
        return saved

"""A math question, as an episode of one step."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from engine.prompts import template
from engine.protocols import Episode, Grade, Step
from engine.records import Message, StopReason, Task, Tool, Verdict
from environments.math.grader import MathGrader

_SUBMITTED = Step(stop=StopReason.SUBMITTED)


class MathEnvironment:
    scaffold: str | None = None

    def __init__(self, grader: MathGrader) -> None:
        self._grader = grader

    def open(self, task: Task) -> AbstractAsyncContextManager[Episode]:
        assert task.math
        return nullcontext(MathEpisode(task.prompt, task.math.answer, self._grader))


class MathEpisode:
    tools: Sequence[Tool] = ()

    def __init__(self, question: str, answer: str, grader: MathGrader) -> None:
        prompt = template(__package__, "question.j2").render(question=question)
        self.opening: Sequence[Message] = [Message(role="user", content=prompt)]
        self._answer, self._grader = answer, grader
        self._solution = ""

    async def step(self, message: Message) -> Step:
        self._solution = message.content
        return _SUBMITTED

    async def grade(self, stop: StopReason) -> Grade:
        if stop != StopReason.SUBMITTED:  # It may have stopped on the right number by chance.
            return Grade(Verdict.UNGRADED, "The solution is unfinished.")
        return await self._grader.grade(self._answer, self._solution)

    def script(self, solve: bool) -> Sequence[Message]:
        return [Message(role="assistant", content=f"\\boxed{{{self._answer}}}" if solve else "")]

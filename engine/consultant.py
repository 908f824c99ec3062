"""Single questions to a teacher, from stages that make tasks. No answer is paid for twice."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.hashing import digest
from engine.journal import Journal
from engine.protocols import Reply, Request, Teacher
from engine.records import Message, Sampling


@dataclass(frozen=True)
class Consultant:
    teacher: Teacher
    sampling: Sampling
    journal: Journal

    async def ask(self, key: str, messages: Sequence[Message]) -> Reply:
        """The reply that the journal holds under `key`, or else a new one.

        The key names the question, as its text may vary: a log holds times, for one. Raises what
        `Teacher.reply` raises.
        """
        entry = f"question-{key}"
        for _, _, saved in self.journal.entries(entry):
            return Reply.model_validate(saved)
        seed = int(digest(self.sampling.seed, key), 16) % 2**31
        sampling = self.sampling.model_copy(update={"seed": seed})
        reply = await self.teacher.reply(Request(messages, (), sampling, key, lambda _: ()))
        self.journal.append(entry, [0, "reply", reply.model_dump(exclude_defaults=True)])
        return reply

"""Asking a teacher for a recipe where the rules have failed.

It sees the repository's set-up files and the logs, without credentials. What it proposes is checked
like a user's recipe, and its commands run only where a user's would: in a sandbox.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from engine.consultant import Consultant
from engine.errors import ContextOverflow, TeacherError, TracemillError
from engine.hashing import digest
from engine.progress import say
from engine.prompts import template
from engine.records import Message
from environments.swe.choices import Choices
from environments.swe.online import without_secrets
from environments.swe.search import Failure, furthest
from environments.swe.sources import Source

ROUNDS = 4
_FIELDS = ("python", "install_command", "test_command")
_SETUP_FILES = (
    r"pyproject\.toml|setup\.(py|cfg)",
    r"(tox|pytest)\.(ini|toml)|[^/]*requirements[^/]*(/[^/]*)?\.(txt|in)",
    r"([^/]*/)?conftest\.py|noxfile\.py|Makefile|\.travis\.yml|\.github/workflows/.*(test|ci).*",
    r"(README|INSTALL|CONTRIBUTING)[^/]*",
)


@dataclass
class Repair:
    consultant: Consultant
    source: Source
    given: Choices
    _rounds: int = 0
    _room: int = 24_000
    """For the files, in characters. The logs and the listing get shares of it on top."""
    _complaint: str = ""
    _proposed: list[Choices] = field(default_factory=list)

    async def propose(self, failures: list[Failure]) -> Choices | None:
        """Something new to try, or None when the rounds are used up."""
        while self._rounds < ROUNDS and self._open:
            self._rounds += 1
            say(f"Asking the teacher how to set up {self.source.name} ({self._rounds}/{ROUNDS}).")
            tried = [failure.choices.made() for failure in failures]
            key = digest("repair", self.source.snapshot.digest, self._open, tried, self._rounds)
            question = Message(role="user", content=self._question(failures))
            try:
                reply = await self.consultant.ask(key, [question])
            except ContextOverflow:
                self._room //= 4
            except TeacherError as error:
                say(f"The teacher did not answer: {error}")
                return None
            else:
                if choices := self._accept(reply.message.content, failures):
                    return choices
        return None

    @property
    def _open(self) -> list[str]:
        return [name for name in _FIELDS if name not in self.given.made()]

    def _accept(self, answer: str, failures: list[Failure]) -> Choices | None:
        values = {name: value for name, value in _last_object(answer).items() if name in self._open}
        base = furthest(failures).choices
        try:
            if not values:
                raise TracemillError(f"It held no JSON object with {' or '.join(self._open)}.")
            proposal = Choices.parse(values)
            if proposal.install_command:  # The rules' guess at old tools must not bind it.
                base = base.but(constraints=self.given.constraints)
            choices = base.but(**proposal.made())
            if any(choices == failure.choices for failure in failures):
                raise TracemillError("It has been tried already.")
        except TracemillError as error:
            self._complaint = str(error)
            say(f"The teacher's answer is of no use. {error}")
            return None
        self._complaint = ""
        self._proposed.append(choices)
        return choices

    def _question(self, failures: list[Failure]) -> str:
        snapshot, room, shown = self.source.snapshot, self._room, {}
        for pattern in _SETUP_FILES:
            for path in sorted(path for path in snapshot.files if re.fullmatch(pattern, path)):
                if text := without_secrets(snapshot.text(path))[: min(room, self._room // 4)]:
                    shown[path], room = text, room - len(text)
        by_rule = furthest([f for f in failures if f.choices not in self._proposed])
        attempts = [
            {
                "recipe": json.dumps(failure.choices.model_dump(include={*_FIELDS, "constraints"})),
                "problem": failure.problem,
                "log": without_secrets(failure.error.log)[-self._room // 6 :],
            }
            for failure in failures
            if failure is by_rule or failure.choices in self._proposed
        ]
        paths = sorted(snapshot.files, key=lambda path: (path.count("/"), path))
        question = template(__package__, "repair.j2").render(
            repo=self.source.name,
            paths=paths[: self._room // 200],
            files=shown,
            attempts=attempts,
            open=self._open,
            complaint=self._complaint,
        )
        return without_secrets(question)


def _last_object(text: str) -> dict[str, Any]:
    """Numbers stay as they are written, or Python 3.10 would become 3.1."""
    decoder = json.JSONDecoder(parse_float=str, strict=False)
    for brace in reversed([*re.finditer(r"\{\s*\"", text)]):
        with suppress(ValueError, RecursionError):
            found: dict[str, Any] = decoder.raw_decode(text, brace.start())[0]
            if found.keys() & _FIELDS:
                return found
    return {}

"""Bugs that come as a new body for one function."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from engine.consultant import Consultant
from engine.errors import ContextOverflow, InfrastructureError, TracemillError
from engine.hashing import digest
from engine.prompts import render
from engine.records import Message
from environments.swe.inject.authored.graft import Unusable, graft, source_of
from environments.swe.inject.candidates import Candidate, SourceFile, qualified
from environments.swe.inject.coverage import Reach
from environments.swe.inject.search import Finding
from environments.swe.inject.strategies.definitions import STUB, replace_body
from environments.swe.inject.trial import Outcome
from environments.swe.syntax import Function, Scope, first_line, last_line

Rewrite = Callable[[str], Iterable[str]]
"""A user's strategy: from the source of a function, buggy versions of it."""

_CONTEXT_LINES = 60
_SLIPS = (
    "an edge case that is no longer handled",
    "a value that is computed too early, or updated too late",
    "a mix-up of two similar variables",
    "a shortcut that is wrong for some inputs",
    "a change to an argument that the caller still needs",
    "a condition that is slightly too wide or too narrow",
)


@dataclass(frozen=True)
class Subject:
    """A function that tests reach."""

    environment: str
    file: SourceFile
    scope: Scope
    reach: Reach

    @property
    def function(self) -> Function:
        assert isinstance(self.scope[-1], Function)
        return self.scope[-1]

    @property
    def name(self) -> str:
        return qualified(self.file.path, self.scope)

    def key(self, strategy: str) -> str:
        return digest(self.environment, strategy, self.name, self.function.lineno)

    def candidate(self, strategy: str, text: str) -> Candidate:
        part = graft(self.file, self.scope, text)
        return Candidate.of(self.environment, strategy, [part], self.reach)

    def miss(self, strategy: str, error: Exception, text: str = "") -> Finding:
        """An attempt that gave no bug to validate."""
        attempt = Candidate(self.key(strategy), strategy, (), Reach())
        if isinstance(error, InfrastructureError):
            return Finding(attempt, error)
        rule, evidence = error.args if isinstance(error, Unusable) else ("context_limit", error)
        return Finding(attempt, Outcome(rule=rule, evidence=f"{self.name}: {evidence}"), text)


async def ask_teacher(
    consultant: Consultant, strategy: str, subject: Subject
) -> Candidate | Finding:
    """`lm_modify` asks for a slip. `lm_rewrite` hides the body, and relies on honest mistakes."""
    key, text = subject.key(strategy), ""
    if strategy == "lm_modify":
        slip = _SLIPS[int(key, 16) % len(_SLIPS)]
        details = source_of(subject.file.module, subject.function), slip
    else:
        details = _without_body(subject)
    question = render(__package__, "prompts.j2", strategy, subject.file.path, *details)
    try:
        reply = await consultant.ask(key, [Message(role="user", content=question)])
        text = reply.message.content
        if reply.truncated:
            raise Unusable("truncated", "The reply was cut off.")
        return subject.candidate(strategy, text)
    except (Unusable, ContextOverflow, InfrastructureError) as error:
        return subject.miss(strategy, error, text)


def ask_user(rewrite: Rewrite, strategy: str, subject: Subject) -> list[Candidate]:
    try:
        texts = list(rewrite(source_of(subject.file.module, subject.function)))
    except Exception as error:
        raise TracemillError(f"Strategy {strategy} failed on {subject.name}: {error!r}") from error
    found = []
    for text in texts:
        try:
            found.append(subject.candidate(strategy, text))
        except Unusable as error:
            if error.args[0] == "malformed":
                raise TracemillError(
                    f"Strategy {strategy} gave bad code. {error.args[1]}"
                ) from None
    return found


def _without_body(subject: Subject) -> tuple[str, str]:
    module, function = subject.file.module, subject.function
    [stub] = replace_body(module, function, [STUB])
    start, end = module.line_span(
        max(first_line(function) - _CONTEXT_LINES, 1),
        min(last_line(function) + _CONTEXT_LINES, len(module.lines)),
    )
    return module.excerpt(start, end, stub).decode(), source_of(module, function, stub)

"""From a testbed to tasks: validate candidates in order, audit a sample from cold, then write."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from engine.errors import SandboxError, TracemillError
from engine.executor import for_each
from engine.hashing import digest
from engine.progress import progress, say
from engine.records import Provenance, SwePart, Task
from engine.writer import RunWriter
from environments.sandbox import files
from environments.swe.inject.candidates import Candidate, find_candidates
from environments.swe.inject.coverage import editable_modules, find_flaky, map_coverage
from environments.swe.inject.statement import Statements
from environments.swe.inject.trial import Outcome
from environments.swe.inject.validator import Caution, Validator, edits_of
from environments.swe.patches import make_patch
from environments.swe.snapshot import Snapshot
from environments.swe.testbed import Testbed
from environments.swe.verify import Disagreement, Verifier


@dataclass
class Injection:
    run: RunWriter
    testbed: Testbed
    provenance: Provenance
    limit: int | None
    seed: int
    max_failing: float
    exact: bool
    workers: int

    async def inject(self, snapshot: Snapshot) -> None:
        await self.prepare(snapshot)
        while True:
            outcomes = await self.validate()
            judged = [(c, o) for c, o in outcomes if isinstance(o, Outcome)]
            if await self._set_aside_flaky(test for _, o in judged for test in o.unstable):
                continue
            disagreements = await self._audit([(c, o) for c, o in judged if not o.rule])
            if not disagreements:
                return self._write(outcomes)
            if not await self._set_aside_flaky(test for d in disagreements for test in d.tests[:3]):
                self._grow_cautious(disagreements)

    async def prepare(self, snapshot: Snapshot) -> None:
        testbed = self.testbed
        modules = editable_modules(testbed, snapshot)
        if modules:
            self._coverage = await map_coverage(testbed, list(modules), self.workers)
            self._candidates = find_candidates(
                testbed.recipe.id, modules, self._coverage, self.seed
            )
        if not modules or not self._candidates:
            raise TracemillError(
                f"The tests of {testbed.recipe.repo} reach no function of its own that can take a "
                "bug. Code that pytest itself imports cannot, and --install-command must use -e."
            )
        self._caution = Caution.model_validate(self.run.notes.get("caution", {"cold": self.exact}))
        self._examined: set[str] = set()
        leaning = (t for t in self._coverage.tests if t not in self._coverage.seconds)
        set_aside = testbed.baseline.set_aside | dict.fromkeys(leaning, "does not pass alone")
        set_aside |= self.run.notes.get("set_aside", {})
        self._coverage = self._coverage.without(set_aside)
        self.run.notes |= {"candidates": len(self._candidates), "set_aside": set_aside}
        reasons = ", ".join(f"{why} ({n})" for why, n in Counter(set_aside.values()).most_common())
        say(
            f"{len(self._candidates):,} candidate bugs and {len(self._coverage.trusted):,} trusted "
            f"tests{f'; set aside: {reasons}' if reasons else ''}."
        )

    async def validate(self) -> list[tuple[Candidate, Outcome | SandboxError]]:
        """The outcomes of the candidates that it takes, in their order, to reach the limit."""
        run, caution = self.run, digest(self._caution.model_dump(), self._coverage.trusted)
        waiting = [candidate for candidate in self._candidates if not run.is_done(candidate.id)]
        needed = len(waiting) if self.limit is None else self.limit - len(run.kept_before)
        outcomes: dict[str, Outcome | SandboxError] = {}
        found = 0

        def unvalidated() -> Iterator[Candidate]:
            for candidate in waiting:
                if found >= needed:
                    return
                saved = dict(run.journal.entries(candidate.id)).get(caution)
                if saved is None:
                    yield candidate
                else:
                    note(candidate, Outcome.model_validate(saved))

        def note(candidate: Candidate, outcome: Outcome) -> None:
            nonlocal found
            outcomes[candidate.id] = outcome
            found += not outcome.rule
            if self.limit is None or (not outcome.rule and found <= needed):
                bar.advance()

        async def work(queue: Iterator[Candidate]) -> None:
            validator = Validator(self.testbed, self._coverage, self._caution, self.max_failing)
            async with aclosing(validator):
                for candidate in queue:
                    try:
                        outcome = await validator.validate(candidate)
                    except SandboxError as error:
                        outcomes[candidate.id] = error
                        continue
                    run.journal.append(candidate.id, [caution, outcome.model_dump()])
                    note(candidate, outcome)

        with progress("Tasks" if self.limit else "Candidates", needed) as bar:
            await for_each([unvalidated()] * self.workers, work, self.workers)
        # Workers overshoot the limit by a few. Those wait in the journal for a higher one.
        taken = []
        for candidate in waiting:
            if needed <= 0:
                break
            taken.append((candidate, outcome := outcomes[candidate.id]))
            needed -= isinstance(outcome, Outcome) and not outcome.rule
        return taken

    async def _audit(self, valid: list[tuple[Candidate, Outcome]]) -> list[Disagreement]:
        if self._caution.cold or not valid:
            return []
        # Ids are hashes, so the lowest are a random sample.
        sample = sorted(valid, key=lambda pair: pair[0].id)[: 3 + len(valid) // 100]
        verifier, disagreements = Verifier(), []

        async def replay(pair: tuple[Candidate, Outcome]) -> None:
            if disagreement := await verifier.replay(self.testbed, self._part(*pair)):
                disagreements.append(disagreement)
            bar.advance()

        with progress("Audit", len(sample)) as bar:
            await for_each(sample, replay, self.workers)
        if not disagreements:
            self.run.notes["audited"] = self.run.notes.get("audited", 0) + len(sample)
        return disagreements

    async def _set_aside_flaky(self, suspects: Iterable[str]) -> bool:
        new = sorted(set(suspects) - self._examined)
        self._examined.update(new)
        if not new or not (flaky := await find_flaky(self.testbed, new)):
            return False
        say(f"{min(flaky)} is flaky. Validating again without it.")
        self._coverage = self._coverage.without(flaky)
        self._start_over(set_aside=self.run.notes["set_aside"] | dict.fromkeys(flaky, "is flaky"))
        return True

    def _grow_cautious(self, disagreements: list[Disagreement]) -> None:
        """First suspect only the tests that disagreed. After that, the whole fast path."""
        tests = sorted({test for disagreement in disagreements for test in disagreement.tests})
        cold = bool(self._caution.always_run) or not tests
        self._caution = Caution(cold=True) if cold else Caution(always_run=tests)
        remedy = "on the exact path" if cold else "and always running those tests"
        say(f"The audit found that {disagreements[0]}. Validating again, {remedy}.")
        self._start_over(caution=self._caution.model_dump())

    def _start_over(self, **lessons: object) -> None:
        self.run.start_over()
        self.run.notes |= {"audited": 0, **lessons}
        self.run.save_manifest()

    def _write(self, outcomes: list[tuple[Candidate, Outcome | SandboxError]]) -> None:
        statements = Statements(self.testbed)
        for candidate, outcome in outcomes:
            where = f"{candidate.strategy} at {candidate.path}:{candidate.place}"
            if isinstance(outcome, SandboxError):
                self.run.fail(candidate.id, "infrastructure", f"{where}: {outcome}")
            elif outcome.rule:
                evidence = f"{where}: {outcome.evidence}"
                self.run.reject(candidate.id, outcome.rule, evidence, self._bug_patch(candidate))
            else:
                part = self._part(candidate, outcome)
                task = Task(
                    id=candidate.id,
                    kind="swe",
                    prompt=statements.write(part, outcome.observations),
                    swe=part,
                    provenance=self.provenance.model_copy(update={"strategy": candidate.strategy}),
                )
                self.run.keep(task)

    def _bug_patch(self, candidate: Candidate) -> str:
        return make_patch(partial(files.read, self.testbed.tree), edits_of(self.testbed, candidate))

    def _part(self, candidate: Candidate, outcome: Outcome) -> SwePart:
        clean = {candidate.path: files.read(self.testbed.tree, candidate.path)}
        affected = {*outcome.failing, *outcome.skipped}
        return SwePart(
            repo=self.testbed.recipe.repo,
            environment=self.testbed.recipe.id,
            bug_patch=self._bug_patch(candidate),
            fix_patch=make_patch(edits_of(self.testbed, candidate).get, clean),
            files=[candidate.path],
            fail_to_pass=outcome.failing,
            pass_to_pass=[test for test in self._coverage.trusted if test not in affected],
        )

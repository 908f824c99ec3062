"""From a testbed to tasks: validate candidates in order, audit a sample from cold, then write."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from engine.consultant import Consultant
from engine.errors import InfrastructureError, TracemillError
from engine.executor import for_each
from engine.hashing import digest
from engine.progress import progress, say
from engine.protocols import Environment
from engine.records import Provenance, SwePart, Task
from engine.rundir import rows
from engine.writer import RunWriter
from environments.sandbox import files
from environments.swe.inject.authored.feature import FeatureAgent
from environments.swe.inject.authored.rewriting import Rewrite
from environments.swe.inject.candidates import Candidate, editable_files
from environments.swe.inject.leads import MODEL, Leads
from environments.swe.inject.location import spans
from environments.swe.inject.search import Finding, Search
from environments.swe.inject.statements.styles import Statements
from environments.swe.inject.tracing import find_flaky, map_coverage
from environments.swe.inject.trial import Outcome
from environments.swe.inject.validator import Bench, Caution
from environments.swe.patches import apply_patch, make_patch
from environments.swe.snapshot import Snapshot
from environments.swe.suite import run_cold
from environments.swe.testbed import Testbed
from environments.swe.verify import Disagreement, Verifier


@dataclass(frozen=True)
class Settings:
    strategies: Mapping[str, Rewrite | None]
    styles: Sequence[str]
    limit: int | None
    seed: int
    max_failing: float
    exact: bool
    workers: int
    consultant: Consultant | None
    concurrency: int
    agents: Environment | None
    """Where agents add features, if they are to."""
    max_steps: int


class Injection:
    """One repository's section of a run. What it learns is kept in the manifest's notes."""

    def __init__(
        self, run: RunWriter, testbed: Testbed, provenance: Provenance, settings: Settings
    ) -> None:
        self._run, self._testbed = run, testbed
        self._provenance, self._settings = provenance, settings
        self._notes = run.notes["repos"][provenance.source]
        self._examined: set[str] = set()

    async def inject(self, snapshot: Snapshot) -> None:
        await self._prepare(snapshot)
        while True:
            findings = await self._search()
            outcomes = [f.outcome for f in findings if isinstance(f.outcome, Outcome)]
            if await self._set_aside_flaky(test for each in outcomes for test in each.unstable):
                continue
            disagreements = await self._audit([finding for finding in findings if finding.valid])
            if not disagreements:
                return await self._write(findings)
            if not await self._set_aside_flaky(test for d in disagreements for test in d.tests[:3]):
                self._grow_cautious(disagreements)

    async def _prepare(self, snapshot: Snapshot) -> None:
        testbed, settings, notes = self._testbed, self._settings, self._notes
        editable, consultant, agent = editable_files(testbed, snapshot), settings.consultant, None
        if settings.agents and consultant:
            agent = FeatureAgent(testbed, editable, settings.agents, consultant, settings.max_steps)
        if editable:
            coverage = await map_coverage(testbed, list(editable), settings.workers)
            leads = Leads(
                testbed.recipe.id, editable, coverage, settings.strategies, consultant, agent
            )
            self._leads = leads.in_order(settings.seed)
        if not editable or not self._leads:
            raise TracemillError(
                f"The tests of {testbed.recipe.repo} reach no function of its own that can take a "
                "bug of the chosen strategies. If you gave --install-command, it must use -e."
            )
        leaning = (test for test in coverage.tests if test not in coverage.seconds)
        set_aside = testbed.baseline.set_aside | dict.fromkeys(leaning, "does not pass alone")
        set_aside |= notes.get("set_aside", {})
        notes |= {"candidates": len(self._leads), "set_aside": set_aside}
        caution = Caution.model_validate(notes.get("caution", {"cold": settings.exact}))
        self._bench = Bench(testbed, coverage.without(set_aside), caution, settings.max_failing)
        reasons = ", ".join(f"{why} ({n})" for why, n in Counter(set_aside.values()).most_common())
        aside = f"; set aside: {reasons}" if reasons else ""
        trusted = len(self._bench.coverage.trusted)
        say(f"{len(self._leads):,} candidate bugs and {trusted:,} trusted tests{aside}.")

    async def _search(self) -> list[Finding]:
        settings = self._settings
        stored = rows(self._run.section_shards("data"), ["id", "swe.fail_to_pass"])
        earlier = {row["id"]: row["swe"]["fail_to_pass"] for row in stored}
        asking = any(name in MODEL for name in settings.strategies)
        lanes = settings.workers + (settings.concurrency if asking else 1)
        search = Search(
            self._run,
            self._bench,
            self._leads,
            settings.strategies,
            earlier,
            settings.limit,
            settings.workers,
            lanes,
        )
        label, total = (
            ("Tasks", settings.limit) if settings.limit else ("Candidates", len(self._leads))
        )
        with progress(label, total, len(earlier) if settings.limit else 0) as bar:
            return await search.findings(bar)

    async def _audit(self, valid: list[Finding]) -> list[Disagreement]:
        if self._bench.caution.cold or not valid:
            return []
        # After a disagreement the sample is larger, and new: the remedy fits the old one.
        caution = self._bench.caution.always_run
        size = (3 + len(valid) // 100) * (5 if caution else 1)
        sample = sorted(valid, key=lambda finding: digest(finding.candidate.id, caution))[:size]
        verifier, disagreements = Verifier(), list[Disagreement]()

        async def replay(finding: Finding) -> None:
            task = self._part(finding)
            buggy, broken = apply_patch(self._testbed.tree, task.bug_patch), task.fail_to_pass
            report = await run_cold(self._testbed, buggy, broken + task.pass_to_pass, hash_seed=2)
            # One run settles most. A failing test may yet upset others, which is no fault.
            if report.lacking("failed", broken) or report.lacking("passed", task.pass_to_pass):
                disagreements.extend(filter(None, [await verifier.replay(self._testbed, task)]))
            bar.advance()

        with progress("Audit", len(sample)) as bar:
            await for_each(sample, replay, self._settings.workers)
        if not disagreements:
            self._notes["audited"] = self._notes.get("audited", 0) + len(sample)
        return disagreements

    async def _set_aside_flaky(self, suspects: Iterable[str]) -> bool:
        new = sorted(set(suspects) - self._examined)
        self._examined.update(new)
        if not new or not (flaky := await find_flaky(self._testbed, new)):
            return False
        say(f"{min(flaky)} is flaky. Validating again without it.")
        self._bench = replace(self._bench, coverage=self._bench.coverage.without(flaky))
        self._start_over(set_aside=self._notes["set_aside"] | dict.fromkeys(flaky, "is flaky"))
        return True

    def _grow_cautious(self, disagreements: list[Disagreement]) -> None:
        """First suspect only the tests that disagreed. After that, the whole fast path."""
        tests = sorted({test for disagreement in disagreements for test in disagreement.tests})
        cold = bool(self._bench.caution.always_run) or not tests
        caution = Caution(cold=True) if cold else Caution(always_run=tests)
        self._bench = replace(self._bench, caution=caution)
        remedy = "on the exact path" if cold else "and always running those tests"
        say(f"The audit found that {disagreements[0]}. Validating again, {remedy}.")
        self._start_over(caution=caution.model_dump())

    def _start_over(self, **lessons: object) -> None:
        self._run.start_over()
        self._notes |= {"audited": 0, **lessons}
        self._run.save_manifest()

    async def _write(self, findings: list[Finding]) -> None:
        run, settings = self._run, self._settings
        statements = Statements(self._testbed, settings.styles, settings.consultant)

        async def write(numbered: tuple[int, Finding]) -> None:
            position, finding = numbered
            candidate, outcome = finding.candidate, finding.outcome
            try:
                if isinstance(outcome, InfrastructureError):
                    raise outcome
                if outcome.rule:
                    record = self._bug_patch(candidate) or finding.reply
                    run.reject(
                        candidate.id, outcome.rule, f"{candidate}: {outcome.evidence}", record
                    )
                else:
                    run.keep(await self._task(candidate, outcome, statements), position)
            except InfrastructureError as error:
                run.fail(candidate.id, "infrastructure", f"{candidate}: {error}")
            bar.advance()

        with progress("Writing", len(findings)) as bar:
            await for_each(enumerate(findings), write, settings.concurrency)

    async def _task(self, candidate: Candidate, outcome: Outcome, statements: Statements) -> Task:
        part = self._part(Finding(candidate, outcome))
        prompt, style = await statements.write(candidate, part, outcome.observations)
        return Task(
            id=candidate.id,
            kind="swe",
            prompt=prompt,
            swe=part.model_copy(update={"statement_style": style}),
            provenance=self._provenance.model_copy(update={"strategy": candidate.strategy}),
        )

    def _bug_patch(self, candidate: Candidate) -> str:
        return make_patch(partial(files.read, self._testbed.tree), candidate.changes())

    def _part(self, finding: Finding) -> SwePart:
        candidate, outcome, buggy = finding.candidate, finding.outcome, finding.candidate.changes()
        assert isinstance(outcome, Outcome)
        clean = {path: files.read(self._testbed.tree, path) for path in buggy}
        affected = {*outcome.failing, *outcome.skipped}
        return SwePart(
            repo=self._testbed.recipe.repo,
            environment=self._testbed.recipe.id,
            bug_patch=make_patch(clean.get, buggy),
            fix_patch=make_patch(buggy.get, clean),
            files=sorted(buggy),
            fail_to_pass=outcome.failing,
            pass_to_pass=[test for test in self._bench.coverage.trusted if test not in affected],
            spans=list(spans(candidate)),
            functions=sorted({part.name for part in candidate.parts if part.scope}),
            traceback_hits_bug=outcome.traceback_hits_bug,
        )

"""What a run without `--limit` would give, worked out from a limited run of the same repository.

    python -m benchmarks.variety [--sample N] [--tries N] TASKS...

A bug's outcome does not depend on the other bugs. So the count of tasks is estimated from a random
sample of the untried ones, and the functions with a task are a lower bound: in each function that
has none yet, the next few bugs are validated. Combined bugs are left out of both.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path

import tracemill
from engine.executor import block_on, cores, for_each
from environments.sandbox.bubblewrap import Bubblewrap
from environments.swe.inject.candidates import Candidate, editable_files, entry_reach, qualified
from environments.swe.inject.leads import Leads, resolve_strategies
from environments.swe.inject.tracing import map_coverage
from environments.swe.inject.validator import Bench, Caution
from environments.swe.store import Testbeds, read_source
from environments.swe.syntax import Function
from tracemill.stages.inject import Inject


async def describe(folder: Path, sample: int, tries: int) -> str:
    [saved] = (folder / "environments").iterdir()
    testbed = await Testbeds(folder, await Bubblewrap.connect()).get(saved.name)
    files = editable_files(testbed, read_source(saved))
    coverage = await map_coverage(testbed, list(files), cores())
    strategies = resolve_strategies(["procedural", "implement"])
    leads = Leads(saved.name, files, coverage, strategies, None, None).in_order(0)
    candidates = [lead for lead in leads if isinstance(lead, Candidate)]
    reached = {
        qualified(path, scope)
        for path, file in files.items()
        for scope in file.module.scopes
        if isinstance(scope[-1], Function) and entry_reach(path, scope[-1], coverage)
    }
    kept = {task.id for task in tracemill.records(folder)}
    tried = kept | {rejection.id for rejection in tracemill.rejections(folder)}
    untried = [candidate for candidate in candidates if candidate.id not in tried]
    counts = Counter[str](c.strategy for c in candidates if c.id in kept)
    covered = {candidate.parts[0].name for candidate in candidates if candidate.id in kept}
    at_limit = len(covered & reached)
    drawn = random.Random(0).sample(untried, min(sample, len(untried)))
    by_function = defaultdict(list)
    for candidate in untried:
        by_function[candidate.parts[0].name].append(candidate)
    sampled = Counter[str]()

    async def is_valid(candidate: Candidate) -> bool:
        if valid := not (await validators.validate(candidate)).rule:
            covered.add(candidate.parts[0].name)
        return valid

    async def count(candidate: Candidate) -> None:
        valid = await is_valid(candidate)
        sampled[candidate.strategy] += valid

    async def cover(function: str) -> None:
        for candidate in by_function[function][:tries]:
            if await is_valid(candidate):
                return

    bench = Bench(testbed, coverage, Caution(), Inject.model_fields["max_failing"].default)
    async with bench.validators(cores()) as validators:
        await for_each(drawn, count, cores())
        await for_each(sorted(reached - covered), cover, cores())
    for strategy, valid in sampled.items():
        counts[strategy] += round(valid * len(untried) / len(drawn))
    [(commonest, most)] = counts.most_common(1)
    return (
        f"| {testbed.recipe.repo} | {len(candidates):,} | {counts.total():,} | {len(reached):,} "
        f"| {at_limit / len(reached):.0%} | {len(covered & reached) / len(reached):.0%} "
        f"| {most / counts.total():.0%} `{commonest}` |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=100, help="untried bugs to validate")
    parser.add_argument("--tries", type=int, default=8, help="bugs for each function with no task")
    given = parser.parse_args()
    print("| Repo | Bugs | Tasks | Functions | Covered at the limit | Covered | Commonest |")
    print("|---" * 7 + "|")
    for folder in given.tasks:
        print(block_on(describe(folder, given.sample, given.tries)), flush=True)


if __name__ == "__main__":
    main()

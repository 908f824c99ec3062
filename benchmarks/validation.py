"""CPU time to validate a candidate bug, against one whole-suite run of plain pytest.

    python -m benchmarks.validation [--limit N] SOURCE...

The whole-suite run is on clean code with bytecode cached, which is its best case: it pays for no
traceback and no hang. Validation counts the engine, its warm workers, hangs and rejected bugs.
"""

import argparse
import tempfile
from pathlib import Path

import tracemill
from benchmarks.cpu import cpu_time
from engine.executor import block_on, cores
from engine.records import Provenance
from engine.writer import open_run
from environments.sandbox.bubblewrap import Bubblewrap
from environments.swe.inject.injection import Injection
from environments.swe.store import Testbeds, read_source
from tracemill.stages.inject import Inject

SUITE_RUNS = 5


async def measure(source: str, tasks: Path, limit: int | None) -> str:
    saved = next((tasks / "environments").iterdir())
    testbed = await Testbeds(tasks, await Bubblewrap.connect()).get(saved.name)
    with cpu_time() as suite:
        async with testbed.backend.open(testbed.spec()) as sandbox:
            for _ in range(SUITE_RUNS):
                await sandbox.run("python -m pytest -q -p no:cacheprovider", 600)

    config = Inject(source=source, out=tasks.with_name("measured"), limit=limit)
    with open_run(config.out, "inject", "tasks", config, {}) as run:
        origin = Provenance(source=source)
        injection = Injection(run, testbed, origin, limit, 0, config.max_failing, False, cores())
        (testbed.folder / "coverage.json").unlink()
        with cpu_time() as tracing:
            await injection.prepare(read_source(saved))
        with cpu_time() as validation:
            candidates = len(await injection.validate())
    whole, each = suite.seconds / SUITE_RUNS, validation.seconds / candidates
    with_map = (validation.seconds + tracing.seconds) / candidates
    return (
        f"| {testbed.recipe.repo} | {candidates:,} | {whole:.2f} s | {each:.3f} s "
        f"| {whole / each:.1f}x | {tracing.seconds:.0f} s | {whole / with_map:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--limit", type=int, help="tasks per repository (default: all)")
    arguments = parser.parse_args()
    print("| Repo | Candidates | Whole suite | Validation | Ratio | Tracing, once | With tracing |")
    print("|---" * 7 + "|")
    for source in arguments.sources:
        with tempfile.TemporaryDirectory() as folder:
            tasks = Path(folder, "tasks")
            tracemill.inject(source, out=tasks, limit=1)
            print(block_on(measure(source, tasks, arguments.limit)), flush=True)


if __name__ == "__main__":
    main()

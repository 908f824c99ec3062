"""Valid tasks per CPU second, against SWE-smith's modifiers with one whole-suite run for each bug.

    python -m benchmarks.injection [--limit N] [--sample N] --out FOLDER SOURCE...

Ours is everything after the install: the clean runs, and a whole `tasks inject` command that finds
no coverage map. Theirs is their generator, and their pytest command on a sample of their bugs.
They are not charged for containers or clean runs, and a hang costs them ten clean runs, not the
90 seconds that they allow. The tasks stay in FOLDER, for the `variety` and `replay` benchmarks.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import tracemill
from benchmarks.cpu import children_cpu, cpu_time
from benchmarks.peers import SWESMITH, peer_python, run_peer
from engine.disk import remove_tree, scratch_dir
from engine.executor import block_on, cores, for_each
from environments.sandbox.bubblewrap import Bubblewrap
from environments.sandbox.files import Changes
from environments.swe.baseline import measure_baseline
from environments.swe.git import GitError
from environments.swe.inject.candidates import editable_files
from environments.swe.patches import apply_patch
from environments.swe.setup import Setup
from environments.swe.testbed import Testbed

THEIR_COMMAND = "python -m pytest --disable-warnings --color=no --tb=no --verbose"


class Peer(NamedTuple):
    candidates: int
    valid_share: float
    seconds_per_task: float


async def their_side(testbed: Testbed, paths: list[str], sample: int) -> Peer:
    peer_python(SWESMITH)
    with scratch_dir() as folder:
        arguments = folder / "bugs.json", testbed.tree, *paths
        making = children_cpu(
            lambda: run_peer("swesmith_bugs.py", *arguments, cwd=folder, peers=SWESMITH)
        )
        patches = json.loads((folder / "bugs.json").read_text())

    async def passing(edits: Changes) -> int:
        async with testbed.backend.open(replace(testbed.spec(), edits=edits)) as sandbox:
            limit = round(10 * testbed.baseline.cpu_seconds)
            result = await sandbox.run(f"ulimit -t {limit}; {THEIR_COMMAND}", 10 * limit)
        counts = re.findall(r"(\d+) passed", result.output[-500:])
        return int(counts[-1]) if counts else 0

    async def attempt(patch: str) -> None:
        try:
            valid.append(0 < await passing(apply_patch(testbed.tree, patch)) < clean)
        except GitError:
            valid.append(False)

    clean, valid = await passing({}), list[bool]()
    with cpu_time() as running:
        await for_each(
            random.Random(0).sample(patches, min(sample, len(patches))), attempt, cores()
        )
    share = sum(valid) / len(valid)
    return Peer(len(patches), share, (making / len(patches) + running.seconds / len(valid)) / share)


async def compare(source: str, out: Path, limit: int, sample: int) -> str:
    with scratch_dir() as elsewhere:
        setup = Setup(elsewhere, await Bubblewrap.connect())
        found = await setup.fetch(source)
        testbed = await setup.build(found)
    out /= found.name
    for stale in (out, *testbed.tree.rglob("__pycache__")):
        remove_tree(stale)
    (testbed.folder / "coverage.json").unlink(missing_ok=True)
    with cpu_time() as ours:
        await measure_baseline(testbed)
        command = ["tasks", "inject", source, "--out", out, "--limit", str(limit)]
        subprocess.run([sys.executable, "-m", "tracemill", *command], check=True, stdout=sys.stderr)
    tasks = tracemill.stats(out).kept
    peer = await their_side(testbed, list(editable_files(testbed, found.snapshot)), sample)
    each = ours.seconds / tasks
    return (
        f"| {found.name} | {tasks:,} | {each:.3f} s | {peer.candidates:,} | {peer.valid_share:.0%} "
        f"| {peer.seconds_per_task:.2f} s | {peer.seconds_per_task / each:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--limit", type=int, default=1000, help="tasks per repository")
    parser.add_argument("--sample", type=int, default=40, help="how many of their bugs to run")
    given = parser.parse_args()
    print("| Repo | Tasks | Ours, per task | Their bugs | Valid | Theirs, per task | Ratio |")
    print("|---" * 7 + "|")
    for source in given.sources:
        print(block_on(compare(source, given.out, given.limit, given.sample)), flush=True)


if __name__ == "__main__":
    main()

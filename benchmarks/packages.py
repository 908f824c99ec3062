"""How many popular packages give tasks with no options and no model.

    python -m benchmarks.packages [--out DIR] [NAME...]

The list was fixed before any package was tried, and none may be swapped out. Each was the latest
release, and was checked only for having tests in its source distribution. Packages with very large
suites were left out for their cost, and so were those that tracemill was developed on.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import tracemill
from benchmarks.cpu import cpu_time

PACKAGES = {
    "bitarray": "3.13.0",
    "blinker": "1.9.0",
    "colorama": "0.4.6",
    "decorator": "5.3.2",
    "defusedxml": "0.7.1",
    "h11": "0.16.0",
    "humanize": "4.17.0",
    "iniconfig": "2.3.1",
    "isodate": "0.7.2",
    "jaraco.functools": "4.6.0",
    "jmespath": "1.1.0",
    "jsonpointer": "3.13",
    "markdown": "3.11.5",
    "pathspec": "1.1.1",
    "pyasn1": "0.6.5",
    "pyflakes": "4.1.0",
    "python-dateutil": "4.0.0",
    "python-dotenv": "1.2.5",
    "semver": "3.2.2",
    "simplejson": "4.3.0",
    "six": "1.17.0",
    "wrapt": "2.5.2",
    "xmltodict": "1.1.1",
    "zipp": "4.1.2",
    "zope.event": "6.2",
}
LIMIT = 3


def survey(name: str, out: Path) -> tuple[int, str]:
    """The number of tasks, and the table's row. The run's messages go to a log beside it."""
    source = f"pypi:{name}=={PACKAGES[name]}"
    options = ["--out", str(out / name), "--limit", str(LIMIT), "--workers", "1"]
    with cpu_time() as spent:
        command = [sys.executable, "-P", "-m", "tracemill", "tasks", "inject", source, *options]
        done = subprocess.run(command, capture_output=True, text=True)
    (out / f"{name}.log").write_text(done.stderr)
    tasks = [] if done.returncode else [task.swe for task in tracemill.records(out / name)]
    tests = max((len(task.fail_to_pass + task.pass_to_pass) for task in tasks), default=0)
    said = [line for line in done.stderr.splitlines() if not line.startswith("  | ")]
    cause = "" if tasks else said[-1].replace("|", "/")
    cells = name, PACKAGES[name], len(tasks), f"{tests:,}", f"{spent.seconds:.0f}", cause
    return len(tasks), f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="packages of the list (all)")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs and logs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - PACKAGES.keys():
        parser.error(f"{min(unknown)} is not on the list")
    names, working = arguments.names or list(PACKAGES), 0
    print(
        "| Package | Version | Tasks | Tests | CPU seconds | Failure |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        for name in names:
            tasks, row = survey(name, out)
            working += bool(tasks)
            print(row, flush=True)
    print(f"\n{working} of {len(names)} packages give tasks.")


if __name__ == "__main__":
    main()

"""Grading an agent's edits in a fresh sandbox, with tests and test settings as they were."""

from engine.records import SwePart, Verdict
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.swe.suite import run_cold
from environments.swe.testbed import Testbed


async def grade_edits(
    testbed: Testbed, task: SwePart, bug: Changes, edits: Changes
) -> tuple[Verdict, str]:
    """Only an explicit pass of every expected test is correct."""
    allowed = {path: file for path, file in edits.items() if not testbed.is_protected(path)}
    restored = {path: files.read(testbed.tree, path) for path in edits.keys() - allowed.keys()}
    state = bug | allowed | {path: file for path, file in restored.items() if file}
    expected = task.fail_to_pass + task.pass_to_pass
    report = await run_cold(testbed, state, expected, stop_at_failure=1, suspects=list(allowed))
    if report.ended == "stalled":
        return Verdict.UNDECIDED, "The tests stalled, which a busy machine can also cause."
    if report.ended == "timeout":
        return Verdict.INCORRECT, "The tests used over ten times their usual CPU time."
    if report.ended:
        return Verdict.INCORRECT, "The code stops pytest before the tests have run."
    if report.rigged:
        return Verdict.INCORRECT, f"The code tampers with the test runner: {report.rigged}."
    if wrong := report.having("failed") or report.lacking("passed", expected):
        return Verdict.INCORRECT, f"{wrong[0]}: {report.outcomes.get(wrong[0], 'not collected')}."
    return Verdict.CORRECT, f"All {len(expected)} tests passed."

"""An imported task has an image but no sources, so it can go out only as it came in."""

from typing import Any

from engine.records import Task


def row_as_imported(task: Task, *formats: str) -> dict[str, Any] | None:
    """None unless the task was imported from one of these formats."""
    swe = task.swe
    if not swe or not swe.imported or swe.imported.format not in formats:
        return None
    return {
        "instance_id": swe.imported.instance_id,
        "repo": swe.repo,
        "patch": swe.bug_patch or swe.fix_patch,
        **({"test_patch": swe.imported.test_patch} if swe.imported.test_patch else {}),
        "problem_statement": task.prompt,
        "FAIL_TO_PASS": swe.fail_to_pass,
        "PASS_TO_PASS": swe.pass_to_pass,
        **swe.imported.other_columns,
    }

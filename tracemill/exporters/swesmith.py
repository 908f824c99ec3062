"""SWE-smith's task rows, in which `patch` introduces the bug."""

from engine.records import Task
from tracemill.exporters.base import LeftOut, Options, Row


def swesmith_row(task: Task, options: Options) -> Row:
    if not task.swe:
        return LeftOut("not a software task")
    return {
        "instance_id": f"{task.swe.repo}.{task.id}",
        "repo": task.swe.repo,
        "patch": task.swe.bug_patch,
        "FAIL_TO_PASS": task.swe.fail_to_pass,
        "PASS_TO_PASS": task.swe.pass_to_pass,
        "image_name": "",  # A bubblewrap testbed has no image.
        "problem_statement": task.prompt,
    }

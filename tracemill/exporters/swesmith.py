"""SWE-smith's task rows, in which `patch` introduces the bug into an image of the clean code."""

from engine.records import Task
from tracemill.exporters.base import LeftOut, Row
from tracemill.exporters.bundle import Bundle
from tracemill.exporters.images import instance_id
from tracemill.exporters.imported import row_as_imported


def swesmith_row(task: Task, bundle: Bundle) -> Row:
    if row := row_as_imported(task, "swe-smith"):
        return row
    if isinstance(image := bundle.image(task), LeftOut):
        return image
    assert task.swe
    bundle.add(task, image)
    return {
        "instance_id": instance_id(task),
        "repo": task.swe.repo,
        "patch": task.swe.bug_patch,
        "FAIL_TO_PASS": task.swe.fail_to_pass,
        "PASS_TO_PASS": task.swe.pass_to_pass,
        "image_name": image.name,
        "problem_statement": task.prompt,
    }

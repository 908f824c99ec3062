"""Rows for SWE-bench's harness, in which `patch` is the fix.

The harness applies a prediction before it runs any script, so the bug has to be in the image.
"""

import base64
import gzip

from engine.records import Task
from tracemill.exporters.base import LeftOut, Row
from tracemill.exporters.bundle import Bundle
from tracemill.exporters.images import instance_id, render
from tracemill.exporters.imported import row_as_imported
from tracemill.exporters.inside.grading import label

# A tag, as the commit's hash depends on what the build compiles.
_COMMIT = "base"


def swebench_row(task: Task, bundle: Bundle) -> Row:
    if row := row_as_imported(task, "swe-bench", "swe-rebench"):
        return row
    if isinstance(image := bundle.image(task), LeftOut):
        return image
    assert task.swe
    layer = image.layer(task)
    bundle.add(task, image, layer)
    job = base64.b64encode(gzip.compress(layer.job, 1, mtime=0)).decode()
    return {
        "instance_id": instance_id(task),
        "repo": task.swe.repo,
        "base_commit": _COMMIT,
        "patch": task.swe.fix_patch,
        "test_patch": layer.test_patch,
        "problem_statement": task.prompt,
        "hints_text": "",
        "created_at": "",
        "version": task.swe.environment,
        "FAIL_TO_PASS": list(map(label, task.swe.fail_to_pass)),
        "PASS_TO_PASS": list(map(label, task.swe.pass_to_pass)),
        "environment_setup_commit": _COMMIT,
        "image": layer.image,
        "log_parser": "parse_log_tap",
        "eval_type": "pass_and_fail",
        "eval_script": render("eval.sh", job=job),
    }

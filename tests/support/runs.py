"""Looking things up in a run directory of injected bugs."""

import json

import tracemill


def notes(run):
    [repo] = json.loads((run / "manifest.json").read_text())["notes"]["repos"].values()
    return repo


def task_with(run, text):
    """The one task with a single bug whose patch holds the text."""
    singles = (t for t in tracemill.records(run) if not t.provenance.strategy.startswith("combine"))
    [task] = [task for task in singles if text in task.swe.bug_patch]
    return task


def rejection_with(run, text):
    singles = (r for r in tracemill.rejections(run) if not r.evidence.startswith("combine"))
    [rejection] = [rejection for rejection in singles if text in (rejection.record or "")]
    return rejection

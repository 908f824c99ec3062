"""Run directories written by each released format must open whole. Never regenerate these."""

import json
import shutil
from pathlib import Path

import pytest

import tracemill
from tests.support.server import agent, turn

FORMAT_1 = Path(__file__).with_name("format-1")


def cut_to(stored, read):
    """What was read, without the fields that are newer than the stored record."""
    if isinstance(stored, dict):
        return {key: cut_to(value, read[key]) for key, value in stored.items()}
    return read


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.glob("*.jsonl")))
def test_every_stored_field_is_read(name):
    expected = map(json.loads, (FORMAT_1 / f"{name}.jsonl").read_text().splitlines())
    for record, row in zip(tracemill.records(FORMAT_1 / name), expected, strict=True):
        assert cut_to(row, record.model_dump(mode="json")) == row


def test_an_unfinished_episode_resumes_from_its_journal(server, tmp_path):
    runs = shutil.copytree(FORMAT_1, tmp_path / "runs")
    server.respond = agent("never asked for")
    summary = tracemill.rollout(
        runs / "swe-tasks", teacher=server.url, out=runs / "swe-rollouts", samples=2
    )
    assert (summary.kept, summary.failed, [turn(body) for body in server.requests]) == (2, 0, [1])
    assert all(
        "+note" in trajectory.patch for trajectory in tracemill.records(runs / "swe-rollouts")
    )


def test_a_list_of_repositories_grows(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "runs"))
    stored = list(tracemill.records("swe-list"))
    assert tracemill.inject(["double", "triple"], out="swe-list", limit=2).kept == 4
    assert list(tracemill.records("swe-list"))[:2] == stored

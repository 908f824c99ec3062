"""The command line, recipes and the Python API are three ways to fill in one config."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tracemill
from tests.support.cli import COMMAND, cli, refusal
from tracemill.commands import COMMANDS
from tracemill.recipe import Recipe

ROOT = Path(__file__).parents[2]
RECIPE = """
steps:
  tasks: {stage: import, source: q.csv, kind: math}
  answers: {stage: rollout, teacher: noop, max-tokens: 9}
  sft: {stage: export, format: trl}
  again: {stage: rollout, tasks: tasks, teacher: oracle}
"""


def test_a_recipe_gives_what_the_commands_give(server, tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nWhat is 1 + 2?,3\n")
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    teacher = f"answers.teacher={server.url}"
    for _ in range(2):
        summary = tracemill.run(tmp_path / "recipe.yaml", out=tmp_path / "r", set=[teacher])
    assert (summary.steps["sft"].written, summary.steps["again"].kept, len(server.requests)) == (
        1,
        1,
        1,
    )

    for command in (
        "tasks import q.csv --kind math --out tasks",
        f"rollout tasks --teacher {server.url} --max-tokens 9 --out answers",
        "export answers --format trl --out sft.jsonl",
    ):
        assert cli(*command.split(), cwd=tmp_path).returncode == 0
    assert (tmp_path / "sft.jsonl").read_text() == (tmp_path / "r/sft.jsonl").read_text()
    stats = json.loads(cli("stats", tmp_path / "answers", "--json").stdout)
    assert (stats["kept"], stats["breakdown"]["verdicts"]) == (1, {"correct": 1})


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("b: {stage: rollout, teacher: noop, sampels: 2}", "did you mean 'samples'"),
        ("b: {stage: rollout, teacher: noop, samples: 0}", "'samples': Input should be greater"),
        ("b: {stage: rollout, tasks: typo, teacher: noop}", "'typo' is neither an earlier step"),
        ("b: {stage: rolout}", "'stage' must be one of"),
        ("a: {stage: stats}", "the key 'a' twice"),
        ("../b: {stage: stats}", "cannot name a step"),
        ("b: [", "not valid YAML"),
    ],
)
def test_a_recipe_is_checked_before_its_first_step(tmp_path, step, cause):
    (tmp_path / "recipe.yaml").write_text(f"steps:\n  a: {{stage: generate}}\n  {step}\n")
    assert cause in refusal("run", tmp_path / "recipe.yaml", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_the_example_recipes_are_valid(recipe, tmp_path):
    assert len(Recipe(recipe=recipe, out=tmp_path)._stages()) >= 3


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_heavy_and_each_flag_is_in_the_reference(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *command.split(), "--help"],
        capture_output=True,
        text=True,
    )
    assert not re.search(
        r"\| +(pyarrow|aiohttp|torch|sympy|jinja2|rich)$", done.stderr, re.MULTILINE
    )
    flags = set(re.findall(r"^  (--[\w-]+)", done.stdout, re.MULTILINE))
    assert flags
    assert flags <= set(re.findall(r"--[\w-]+", (ROOT / "docs/reference.md").read_text()))


def test_a_terminal_gets_a_bar_and_results_stay_on_standard_output(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "tasks", "generate", "--limit", "7", "--out", tmp_path]
    done = subprocess.run(command, stderr=theirs, stdout=subprocess.PIPE, text=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"7/7, [\d.,]+/s, 0:00:00 left", shown)
    assert "7 tasks kept" in done.stdout


def test_doctor():
    done = cli("doctor")
    assert (done.returncode, "ok     sandbox" in done.stdout) == (0, True)


def test_the_examples_in_the_reference_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = dict(
        re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/reference.md").read_text(), re.DOTALL)
    )
    exec(blocks["python"], {})
    assert capsys.readouterr().out.startswith("40 {'correct': 40}")
    Path("recipe.yaml").write_text(blocks["yaml"])
    assert (
        tracemill.run("recipe.yaml", out="a", set=["answers.samples=4"]).steps["sft"].written == 80
    )

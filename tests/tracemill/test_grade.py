"""`grade`, on injected tasks. Imported ones are in tests/environments/swe/imported."""

import json

import pytest

import tracemill
from tests.support.cli import cli, refusal
from tests.support.instances import diff, write_rows


@pytest.fixture
def task(shop_tasks):
    return next(t for t in tracemill.records(shop_tasks) if t.swe.files == ["src/shop/late.py"])


def prediction(name, patch):
    return {"instance_id": name, "model_name_or_path": "m", "model_patch": patch}


def test_each_patch_gets_its_verdict_and_cause(shop, shop_tasks, task, tmp_path):
    fix, tests = task.swe.fix_patch, (shop / "tests/test_prices.py").read_text()
    excused = diff("tests/test_prices.py", tests, tests.replace("assert fee(5) == 3", "pass"))
    rename = "diff --git a/tests/log.txt b/notes\nrename from tests/log.txt\nrename to notes\n"
    expected = [
        (fix, "correct", "tests passed"),
        (fix.removesuffix("\n"), "correct", "tests passed"),
        (fix + rename, "correct", "tests passed"),
        (fix + excused, "correct", "tests passed"),  # It applies only where no test is hidden.
        (excused, "incorrect", "test_late_import: failed"),
        (None, "incorrect", "is empty"),
        (task.swe.bug_patch, "incorrect", "does not apply"),
        ("I fixed it.", "incorrect", "does not apply"),
        (diff("../outside", None, "x\n"), "incorrect", "does not apply"),
        (diff("n" * 300, None, "x\n"), "incorrect", "does not apply"),
    ]
    rows = [prediction(f"shop.{task.id}", patch) for patch, _, _ in expected]
    file = write_rows(tmp_path / "p.jsonl", *rows, prediction("shop.0", fix), {"instance_id": "x"})
    for _ in range(2):
        done = cli("grade", shop_tasks, "--predictions", file, "--out", tmp_path / "out")
        assert "10 trajectories kept, 2 rejected, 0 failed" in done.stdout, done.stderr
    graded = list(tracemill.records(tmp_path / "out"))
    for found, (patch, verdict, cause) in zip(graded, expected, strict=True):
        assert (found.verdict, cause in found.evidence) == (verdict, True), found.evidence
        assert (found.patch, found.messages, found.teacher.model) == (patch or "", [], "m")
    assert graded[4].protected_edits == ["tests/test_prices.py"]
    assert [r.rule for r in tracemill.rejections(tmp_path / "out")] == ["unknown_id", "malformed"]
    assert tracemill.export(tmp_path / "out", format="trl", out=tmp_path / "sft.jsonl").written == 0

    write_rows(file, rows[0])
    said = refusal("grade", shop_tasks, "--predictions", file, "--out", tmp_path / "out")
    assert "'predictions' is not what it was" in said


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", ["list", "dict", "bare dict", "object"])
def test_every_shape_of_file_is_read(shop_tasks, task, tmp_path, shape, indent):
    row = prediction(task.id, "")
    content = {
        "list": [row],
        "dict": {"any key": row},
        "bare dict": {f"Shop.{task.id}": {"model_patch": ""}},
        "object": row,
    }
    (tmp_path / "p.json").write_text(json.dumps(content[shape], indent=indent))
    (tmp_path / "recipe.yaml").write_text("steps:\n  g: {stage: grade}")
    given = [f"g.tasks={shop_tasks}", f"g.predictions={tmp_path}/p.json"]
    tracemill.run(tmp_path / "recipe.yaml", out=tmp_path, set=given)
    assert [found.task_id for found in tracemill.records(tmp_path / "g")] == [task.id]


def test_the_wrong_inputs_are_refused(shop_tasks, math_tasks, tmp_path):
    file = write_rows(tmp_path / "p.jsonl", {"instance_id": "a", "patch": "b"})
    options = "--predictions", file, "--out", tmp_path / "out"
    assert "no row with instance_id and model_patch" in refusal("grade", shop_tasks, *options)
    assert "need software tasks" in refusal("grade", math_tasks, *options)
    assert not (tmp_path / "out").exists()

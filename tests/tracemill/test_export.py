import json

import datasets
import pytest

import tracemill
from environments.swe.imported.rows import decoded
from tests.support.cli import cli, refusal
from tests.support.instances import BENCH, REBENCH, SMITH, write_rows
from tests.support.server import agent, bash, calling, completion, failure, solver


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def mixed(math_tasks, server, tmp_path):
    faults = [
        completion("\\boxed{-1}"),
        completion("\\boxed{1}", finish="length"),
        failure(400, "maximum context length"),
        failure(400, "no"),
    ]

    def respond(body):
        reply = solver(body)
        reply["choices"][0]["message"]["reasoning"] = "Hm\u2028é"
        return faults.pop() if faults else reply

    server.respond = respond
    tracemill.rollout(math_tasks, teacher=server.url, out=tmp_path / "rollouts")
    return tmp_path / "rollouts"


def test_only_verified_rows_go_out_and_the_rest_are_counted(mixed, tmp_path):
    out = tmp_path / "new/sft.jsonl"
    said = cli("export", mixed, "--format", "trl", "--out", out).stdout
    assert "2 rows written, 4 left out (1 failed, 1 incorrect, 1 truncated, 1 unfinished)" in said
    user, assistant = rows(out)[0]["messages"]
    assert (user["role"], assistant["reasoning_content"]) == ("user", "Hm\u2028é")
    options = {"include": "incorrect", "reasoning": "inline"}
    assert tracemill.export(mixed, format="trl", out=out, **options).written == 3
    assert rows(out)[-1]["messages"][1]["content"].startswith(
        "<think>\nHm\u2028é\n</think>\n\n\\boxed"
    )


def test_jsonl_holds_every_record_as_it_is(mixed, tmp_path):
    tracemill.export(mixed, format="jsonl", out=tmp_path / "all.jsonl")
    exported = [tracemill.Trajectory(**row) for row in rows(tmp_path / "all.jsonl")]
    assert exported == list(tracemill.records(mixed))


def test_controls_stay_out_unless_asked_for(math_tasks, tmp_path):
    tracemill.rollout(math_tasks, teacher="oracle", out=tmp_path / "oracle")
    options = {"format": "trl", "out": tmp_path / "sft.jsonl"}
    assert tracemill.export(tmp_path / "oracle", **options).left_out == {"control": 6}
    assert tracemill.export(tmp_path / "oracle", include="control", **options).written == 6


def test_an_agents_calls_become_objects(shop_tasks, server, tmp_path):
    task = next(tracemill.records(shop_tasks))
    fix = f"git apply <<'EOF'\n{task.swe.fix_patch}EOF"
    scripts = [agent(calling("{"), fix), agent("ls", bash(fix))]
    server.respond = lambda body: scripts[len(server.requests) > 3](body)
    options = {"limit": 1, "samples": 2, "concurrency": 1}
    tracemill.rollout(shop_tasks, teacher=server.url, out=tmp_path / "out", **options)
    summary = tracemill.export(tmp_path / "out", format="trl", out=tmp_path / "sft.jsonl")
    assert (summary.written, summary.left_out) == (1, {"malformed call": 1})
    [row] = datasets.load_dataset("json", data_files=str(summary.path), cache_dir=tmp_path / "c")[
        "train"
    ]
    call, answer = row["messages"][2]["tool_calls"][0], row["messages"][3]
    assert (call["function"]["arguments"], answer["tool_call_id"]) == (
        {"command": "ls"},
        call["id"],
    )
    assert row["tools"][0]["function"]["parameters"]["required"] == ["command"]


def test_swesmith(shop_tasks, tmp_path):
    summary = tracemill.export(shop_tasks, format="swesmith", out=tmp_path / "tasks.jsonl")
    row, task = rows(tmp_path / "tasks.jsonl")[0], next(tracemill.records(shop_tasks))
    name, folder, image = (tmp_path / "tasks.images/images.txt").read_text().split()[:3]
    assert row == {
        "instance_id": f"shop.{task.id}",
        "repo": "shop",
        "patch": task.swe.bug_patch,
        "FAIL_TO_PASS": task.swe.fail_to_pass,
        "PASS_TO_PASS": task.swe.pass_to_pass,
        "image_name": image,
        "problem_statement": task.prompt,
    }
    assert (name, summary.build) == (row["instance_id"], tmp_path / "tasks.images/build.sh")
    assert [summary.build.parent / folder] == list(tmp_path.glob("tasks.images/*/*"))
    assert "\nARG BASE=python:3." in (summary.build.parent / folder / "Dockerfile").read_text()


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("format", ["swebench", "harbor"])
def test_a_folder_replaces_only_an_export_and_only_when_whole(
    format, shop_tasks, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    tracemill.export(shop_tasks, format="swesmith", out=out)
    tracemill.export(shop_tasks, format=format, out=out)
    tracemill.export(shop_tasks, format=format, out=tmp_path / "again")
    before = contents(tmp_path)
    assert contents(out) == contents(tmp_path / "again")

    def full_disk(*_):
        raise OSError("no space")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr("tracemill.exporters.bundle.Bundle.finish", full_disk)
        tracemill.export(shop_tasks, format=format, out=out, base_image="other")
    assert contents(tmp_path) == before

    notes = next(path for path in out.iterdir() if path.is_dir()) / "notes.txt"
    notes.write_text("mine")
    assert "notes.txt, which no" in refusal("export", shop_tasks, "--format", format, "--out", out)
    assert contents(tmp_path) == before | {notes.relative_to(tmp_path): b"mine"}


def test_harbor_tasks_share_their_environments_files(shop_tasks, tmp_path):
    summary = tracemill.export(shop_tasks, format="harbor", out=tmp_path / "out")
    inodes = [path.stat().st_ino for path in summary.path.glob("*/environment/source.tar.gz")]
    assert inodes == inodes[:1] * summary.written


def test_imported_tasks_go_out_as_they_came_in(tmp_path):
    write_rows(tmp_path / "rows.jsonl", BENCH, SMITH, REBENCH)
    tracemill.import_tasks(tmp_path / "rows.jsonl", kind="swe", out=tmp_path / "tasks")

    def comparable(row):
        return row | {name: decoded(row[name]) for name in ("FAIL_TO_PASS", "PASS_TO_PASS")}

    for format, expected in {"swebench": [BENCH, REBENCH], "swesmith": [SMITH]}.items():
        summary = tracemill.export(tmp_path / "tasks", format=format, out=tmp_path / format)
        assert rows(summary.path / "tasks.jsonl") == list(map(comparable, expected))
    assert summary.left_out == {"imported from swe-bench": 1, "imported from swe-rebench": 1}
    assert tracemill.export(tmp_path / "tasks", format="harbor", out=tmp_path / "h").written == 0


def test_questions_have_no_images(math_tasks, tmp_path):
    summary = tracemill.export(math_tasks, format="swebench", out=tmp_path / "out")
    assert (summary.left_out, summary.build) == ({"not a software task": 6}, None)


def test_mistakes(math_tasks, tmp_path):
    def attempt(directory, format, out):
        return refusal("export", directory, "--format", format, "--out", out)

    assert "needs trajectories" in attempt(math_tasks, "trl", tmp_path / "a.jsonl")
    assert "not a run directory" in attempt(tmp_path, "jsonl", tmp_path / "a.jsonl")
    assert "own files" in attempt(math_tasks, "jsonl", math_tasks / "manifest.json")
    assert "JSON lines" in attempt(math_tasks, "jsonl", tmp_path / "a.parquet")
    assert "own files" in attempt(math_tasks, "harbor", math_tasks / "environments")
    assert "which no export wrote" in attempt(math_tasks, "harbor", math_tasks)
    assert "is a folder" in attempt(math_tasks, "harbor", tmp_path / "a.jsonl")
    assert "a folder or a .jsonl file" in attempt(math_tasks, "swebench", tmp_path / "a.json")
    (math_tasks / "data/train-00000.parquet").unlink()
    assert "should have 6 rows but has 0" in attempt(math_tasks, "jsonl", tmp_path / "a.jsonl")

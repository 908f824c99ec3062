import json

import datasets
import pytest

import tracemill
from tests.support.cli import cli, refusal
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
    tracemill.export(shop_tasks, format="swesmith", out=tmp_path / "tasks.jsonl")
    row, task = rows(tmp_path / "tasks.jsonl")[0], next(tracemill.records(shop_tasks))
    assert row == {
        "instance_id": f"shop.{task.id}",
        "repo": "shop",
        "patch": task.swe.bug_patch,
        "FAIL_TO_PASS": task.swe.fail_to_pass,
        "PASS_TO_PASS": task.swe.pass_to_pass,
        "image_name": "",
        "problem_statement": task.prompt,
    }


def test_mistakes(math_tasks, tmp_path):
    def attempt(directory, format, out):
        return refusal("export", directory, "--format", format, "--out", out)

    assert "needs trajectories" in attempt(math_tasks, "trl", tmp_path / "a.jsonl")
    assert "not a run directory" in attempt(tmp_path, "jsonl", tmp_path / "a.jsonl")
    assert "own files" in attempt(math_tasks, "jsonl", math_tasks / "manifest.json")
    assert "JSON lines" in attempt(math_tasks, "jsonl", tmp_path / "a.parquet")
    (math_tasks / "data/train-00000.parquet").unlink()
    assert "should have 6 rows but has 0" in attempt(math_tasks, "jsonl", tmp_path / "a.jsonl")

import asyncio
import socket
from collections import Counter

import pytest
from aiohttp import web

import tracemill
from tests.support.cli import refusal
from tests.support.server import ScriptedServer, completion, failure, solver


@pytest.fixture
def roll(math_tasks, server, tmp_path):
    def run(**options):
        return tracemill.rollout(
            math_tasks, **{"teacher": server.url, "out": tmp_path / "out", **options}
        )

    return run


def once(server, fault):
    server.respond = lambda body: fault() if len(server.requests) == 1 else solver(body)


def test_requests_and_records(roll, server, tmp_path):
    summary = roll(samples=3, temperature=0, max_tokens=50)
    assert summary.breakdown["verdicts"] == {"correct": 18}
    assert summary.breakdown["tokens"] == {"prompt": 180, "completion": 54, "cached": 72}
    assert len({body["seed"] for body in server.requests}) == 18
    assert server.requests[0].keys() == {"model", "messages", "temperature", "max_tokens", "seed"}
    first = next(tracemill.records(tmp_path / "out"))
    assert (first.teacher.model, first.sampling.max_tokens, first.sample) == ("scripted", 50, 0)


def test_more_samples_ask_only_for_what_is_missing(roll, server):
    roll(samples=1, limit=2)
    assert roll(samples=2, concurrency=1).kept == len(server.requests) == 12
    with pytest.raises(tracemill.TracemillError, match="'temperature' was None"):
        roll(samples=2, temperature=1)
    server.models = ["another"]
    with pytest.raises(tracemill.TracemillError, match="'model' is not what it was"):
        roll(samples=2)


def test_concurrency_changes_no_record(roll, tmp_path):
    for concurrency in (1, 7):
        roll(samples=2, concurrency=concurrency, out=tmp_path / str(concurrency))
    assert list(tracemill.records(tmp_path / "1")) == list(tracemill.records(tmp_path / "7"))


PASSING_FAULTS = {
    "429": lambda server: failure(429, "slow down", **{"Retry-After": "0.1"}),
    "500": lambda server: failure(500, "engine died"),
    "503": lambda server: failure(503, "overloaded"),
    "abort": lambda server: completion("\\boxed{0}", finish="abort"),
    "cut body": lambda server: web.Response(text='{"choices": [{"mess'),
    "reset": lambda server: server.latest.transport.abort() or web.Response(),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_is_retried(roll, server, fault):
    once(server, lambda: PASSING_FAULTS[fault](server))
    assert roll().breakdown["verdicts"] == {"correct": 6}
    assert len(server.requests) == 7


def test_one_bad_request_fails_one_row_and_resume_retries_it(roll, server):
    once(server, lambda: failure(400, "Bad things"))
    summary = roll()
    assert (summary.kept, summary.failed, len(server.requests)) == (5, 1, 6)
    assert "answered 400: Bad things" in str(summary)
    summary = roll()
    assert (summary.kept, summary.failed, len(server.requests)) == (6, 0, 7)


def test_a_stalled_request_fails_its_row(roll, server):
    once(server, lambda: asyncio.sleep(30))
    assert "--request-timeout" in roll(request_timeout=2).first_failure


def test_truncated_and_overlong_rows_are_marked_and_not_asked_again(roll, server):
    faults = [failure(400, "maximum context length is 9")]
    server.respond = lambda body: (
        faults.pop()
        if faults
        else completion(solver(body)["choices"][0]["message"]["content"], finish="length")
    )
    summary = roll()
    assert summary.breakdown["stop_reasons"] == {"truncated": 5, "context_limit": 1}
    assert (summary.breakdown["verdicts"], len(server.requests)) == ({"ungraded": 6}, 6)


def test_only_the_answer_is_graded_not_the_reasoning(roll, server):
    def doubter(body):
        return completion(
            "I cannot tell.", reasoning=solver(body)["choices"][0]["message"]["content"]
        )

    server.respond = doubter
    assert roll().breakdown["verdicts"] == {"incorrect": 6}


def test_a_server_that_goes_away_stops_the_run_and_loses_nothing(roll, server, tmp_path):
    async def last_words(body):
        await server.stop_listening()
        response = web.json_response(solver(body))
        response.force_close()
        return response

    server.respond = last_words
    with pytest.raises(tracemill.TracemillError, match="Cannot reach the server"):
        roll(concurrency=1, retries=1)
    assert not tracemill.stats(tmp_path / "out").complete
    with ScriptedServer() as moved:
        assert (roll(teacher=moved.url).kept, len(moved.requests)) == (6, 5)


def test_samples_of_a_task_share_a_replica(roll, server):
    with ScriptedServer() as second:
        roll(teacher=[server.url, second.url], samples=4)
        asked = [Counter(b["messages"][0]["content"] for b in s.requests) for s in (server, second)]
    assert all(asked) and {*asked[0].values(), *asked[1].values()} == {4}


def test_the_key_is_sent_but_never_stored(roll, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2")
    once(server, lambda: failure(400, "sk-hunter2 may not do that"))
    assert "*** may not" in roll().first_failure
    assert server.latest.headers["Authorization"] == "Bearer sk-hunter2"
    assert "hunter2" not in (tmp_path / "out/manifest.json").read_text()


def test_mistakes_are_named_before_anything_is_written(math_tasks, server, tmp_path):
    def attempt(teacher, *options):
        return refusal(
            "rollout", math_tasks, "--teacher", teacher, "--out", tmp_path / "out", *options
        )

    assert "no model 'nope'" in attempt(server.url, "--model", "nope")
    assert "answered 404" in attempt(server.url + "/wrong")
    assert "is not an http:// URL" in attempt("localhost:8000")
    server.models = ["a", "b"]
    assert "serves a, b; choose one with --model" in attempt(server.url)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert f"Cannot reach the server at {url}" in attempt(url)
    assert not (tmp_path / "out").exists()


def test_a_server_that_refuses_a_large_max_tokens_is_asked_for_what_fits(roll, server):
    error = "'max_tokens' is too large: 9000. This model's maximum context length is 2048 tokens."
    server.respond = lambda body: failure(400, error) if "max_tokens" in body else solver(body)
    assert roll(max_tokens=9000).breakdown["verdicts"] == {"correct": 6}

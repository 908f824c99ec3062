import json

import pytest

from teachers.chat import error_text, is_overflow, parse_reply
from tests.support.server import completion


def parsed(body):
    return parse_reply(json.dumps(body).encode())


@pytest.mark.parametrize(
    ("body", "reasoning", "content"),
    [
        (completion("4", reasoning="add"), "add", "4"),
        (completion("4", reasoning_content="add"), "add", "4"),
        (completion("<think>\nadd\n</think>\n\n4"), "add", "4"),
        (completion("<think>add</think>4", reasoning_content=""), "add", "4"),
        (completion("add</think>4"), "add", "4"),
        (completion("<think>it is 4"), "it is 4", ""),
        (completion("Tags look like <think>x</think>."), None, "Tags look like <think>x</think>."),
        (completion(None), None, ""),
        (completion([{"type": "text", "text": "4"}]), None, "4"),
        (completion("half \ud83d"), None, "half \ufffd"),
    ],
)
def test_reasoning_gets_its_own_field(body, reasoning, content):
    message = parsed(body).message
    assert (message.reasoning, message.content) == (reasoning, content)


@pytest.mark.parametrize(
    "body", [completion(finish="abort"), completion(finish="error"), {"choices": []}, [], {}]
)
def test_what_is_no_finished_reply(body):
    with pytest.raises(ValueError, match=r"ended with|not a chat completion"):
        parsed(body)


@pytest.mark.parametrize("recording", ["vllm-0.36.0", "llama-server-b9222"])
def test_every_recorded_reply(public_data, recording):
    exchanges = json.loads((public_data / f"servers/{recording}.json").read_text())
    chats = {name: e for name, e in exchanges.items() if e["path"] == "/v1/chat/completions"}
    assert len(chats) > 20
    for name, exchange in chats.items():
        body = exchange["body"].encode()
        if exchange["status"] != 200:
            assert error_text(body) == " ".join(json.loads(body)["error"]["message"].split())
            assert is_overflow(error_text(body)) == (name == "overflow_prompt")
            continue
        raw, reply = json.loads(body), parse_reply(body)
        choice = raw["choices"][0]
        assert reply.message.content == choice["message"]["content"], name
        assert reply.message.reasoning == choice["message"].get("reasoning"), name
        assert reply.truncated == (choice["finish_reason"] in ("length", "repetition")), name
        calls = [call.model_dump() for call in reply.message.tool_calls or ()]
        assert calls == (choice["message"].get("tool_calls") or []), name
        assert reply.usage.completion_tokens == raw["usage"]["completion_tokens"]
        assert reply.usage.cached_tokens == raw["usage"]["prompt_tokens_details"]["cached_tokens"]

"""A real small model, in process and behind a real server."""

import asyncio
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

import tracemill
from engine.errors import ContextOverflow
from engine.protocols import Request
from engine.records import Message, Sampling
from environments.swe.scaffolds.mini import BASH

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Hi", "Write a long story about a mill by a river."]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def teacher():
    from teachers.local import LocalTeacher

    return LocalTeacher(MODEL)


def ask(teacher, question, tools=(), **sampling):
    messages = [Message(role="user", content=question)]
    return teacher.reply(Request(messages, tools, Sampling(**sampling), "", lambda _: []))


async def test_a_batch_gives_what_transformers_gives_for_each_row_alone(teacher):
    replies = await asyncio.gather(
        *(ask(teacher, q, temperature=0, max_tokens=20) for q in QUESTIONS)
    )
    await teacher.aclose()
    tokenizer, model = teacher._tokenizer, teacher._model
    for question, reply in zip(QUESTIONS, replies, strict=True):
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt.to(model.device), max_new_tokens=20, do_sample=False)[0]
        tokens = tokens[reply.usage.prompt_tokens :]
        assert reply.message.content == tokenizer.decode(tokens, skip_special_tokens=True)
        assert reply.usage.completion_tokens == len(tokens)
    assert "Paris" in replies[0].message.content
    assert [replies[0].truncated, replies[2].truncated] == [False, True]


async def test_a_seed_decides_a_sample(teacher):
    first, again, other = await asyncio.gather(
        *(ask(teacher, QUESTIONS[2], top_p=0.95, max_tokens=16, seed=seed) for seed in (1, 1, 2))
    )
    await teacher.aclose()
    assert first == again != other


async def test_what_the_model_cannot_take(teacher):
    with pytest.raises(ContextOverflow):
        await ask(teacher, "word " * 9000)
    with pytest.raises(tracemill.TracemillError, match="mini-text"):
        await ask(teacher, "Hi", tools=[BASH])


def test_transformers_serve(teacher, math_tasks, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32"]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], env=offline
    ) as server:
        try:
            for _ in range(180):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    assert server.poll() is None
                    time.sleep(1)
            options = {"temperature": 0, "max_tokens": 12, "limit": 2}
            url = f"http://127.0.0.1:{port}/v1"
            tracemill.rollout(
                math_tasks, teacher=url, model=MODEL, out=tmp_path / "served", **options
            )
        finally:
            server.kill()
    tracemill.rollout(math_tasks, teacher=f"local:{MODEL}", out=tmp_path / "local", **options)
    served, local = (list(tracemill.records(tmp_path / name)) for name in ("served", "local"))
    assert len(served) == 2
    assert [(t.messages, t.stop_reason, t.usage) for t in served] == [
        (t.messages, t.stop_reason, t.usage) for t in local
    ]

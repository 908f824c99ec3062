"""A Hugging Face model in this process, for small models and for trying things out."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import jinja2
import torch
import transformers

from engine.errors import ContextOverflow, TeacherError, TracemillError
from engine.progress import say
from engine.protocols import Reply, Request
from engine.records import Call, Message, TeacherInfo, ToolCall, Usage
from teachers.chat import assistant_message, wire_message
from teachers.decoding import Row, decode

BATCH_ROWS = 32
BATCH_PROMPT_TOKENS = 16_384
DEFAULT_MAX_TOKENS = 2048
_TOOL_CALL = re.compile(r"\s*<tool_call>(.*?)</tool_call>", re.DOTALL)


class LocalTeacher:
    def __init__(self, name: str) -> None:
        self.info = TeacherInfo(model=name)
        self._tokenizer, self._model = _load(name)
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        self._context = getattr(
            self._model.config.get_text_config(), "max_position_embeddings", 1 << 20
        )
        self._waiting: list[tuple[Row, asyncio.Future[None]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def reply(self, request: Request) -> Reply:
        prompt, sampling = self._encode(request), request.sampling
        if len(prompt) >= self._context:
            raise ContextOverflow(f"{len(prompt)} tokens do not fit a context of {self._context}.")
        loop, defaults = asyncio.get_running_loop(), self._model.generation_config
        done: asyncio.Future[None] = loop.create_future()

        def finish() -> None:
            if not done.done():
                done.set_result(None)

        row = Row(
            prompt,
            min(sampling.max_tokens or DEFAULT_MAX_TOKENS, self._context - len(prompt)),
            (defaults.temperature or 1.0) if sampling.temperature is None else sampling.temperature,
            sampling.top_p or defaults.top_p or 1.0,
            sampling.seed,
            lambda: loop.call_soon_threadsafe(finish),
        )
        self._waiting.append((row, done))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            await done
        finally:
            row.abandoned = True
        text = self._tokenizer.decode(row.tokens[:-1] if row.ended else row.tokens)
        usage = Usage(prompt_tokens=len(prompt), completion_tokens=len(row.tokens))
        return Reply(message=_message(text, request), truncated=not row.ended, usage=usage)

    async def aclose(self) -> None:
        if self._worker:
            await self._worker

    async def _work(self) -> None:
        await asyncio.sleep(0.05)  # Episodes that start together should share a batch.
        while batch := self._next_batch():
            try:
                await asyncio.to_thread(decode, self._model, [row for row, _ in batch], self._ends)
            except Exception as error:
                for _, done in batch:
                    if not done.done():
                        done.set_exception(TeacherError(f"{self.info.model} failed: {error}"))
            await asyncio.sleep(0.05)

    def _next_batch(self) -> list[tuple[Row, asyncio.Future[None]]]:
        waiting = [pair for pair in self._waiting if not pair[0].abandoned]
        size = min(len(waiting), BATCH_ROWS)
        while (
            size > 1 and size * max(len(r.prompt) for r, _ in waiting[:size]) > BATCH_PROMPT_TOKENS
        ):
            size -= 1
        self._waiting = waiting[size:]
        return waiting[:size]

    def _encode(self, request: Request) -> list[int]:
        messages = list(map(wire_message, request.messages))
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        tools = [tool.model_dump() for tool in request.tools]
        try:
            text = self._tokenizer.apply_chat_template(
                messages, tools=tools or None, add_generation_prompt=True, tokenize=False
            )
        except jinja2.TemplateError as error:
            raise TeacherError(f"The chat template refused the conversation: {error}") from None
        if tools and "<tool_call>" not in text:
            raise TracemillError(
                f"The chat template of {self.info.model} has no <tool_call> format; "
                "use --scaffold mini-text."
            )
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return ids


@asynccontextmanager
async def load(name: str) -> AsyncIterator[LocalTeacher]:
    teacher = LocalTeacher(name)
    try:
        yield teacher
    finally:
        await teacher.aclose()


def _load(name: str) -> tuple[Any, Any]:
    say(f"Loading {name}.")
    transformers.utils.logging.disable_progress_bar()
    # Most CPUs emulate 16-bit floats, several times slower.
    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise TracemillError(f"{name} has no chat template; choose an instruction-tuned model.")
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise TracemillError(
            f"Cannot load the model {name}: {' '.join(str(error).split())}"
        ) from None
    return tokenizer, model.to(device).eval()


def _message(text: str, request: Request) -> Message:
    message = assistant_message(text, None, [])
    calls: list[ToolCall] = []

    def take(match: re.Match[str]) -> str:
        with suppress(ValueError, LookupError, TypeError):
            raw = json.loads(match[1])
            call = Call(
                name=raw["name"], arguments=json.dumps(raw["arguments"], ensure_ascii=False)
            )
            calls.append(ToolCall(id=f"call_{len(request.messages)}_{len(calls)}", function=call))
            return ""
        return match[0]

    content = _TOOL_CALL.sub(take, message.content) if request.tools else message.content
    return message.model_copy(update={"content": content, "tool_calls": calls or None})

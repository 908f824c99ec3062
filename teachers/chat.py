"""The chat-completions format: building requests, and reading replies and errors."""

import json
import re
from typing import Any

from engine.protocols import Reply, Request
from engine.records import Call, Message, ToolCall, Usage

_FINISHED = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn"}
_CUT_OFF = {"length", "repetition", "content_filter"}
_OVERFLOW = re.compile(
    r"maximum context length|context[_ ](size|length|window)|maximum model length"
    r"|prompt is too long",
    re.IGNORECASE,
)


def request_body(model: str, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model, "messages": list(map(wire_message, request.messages))}
    if request.tools:
        body["tools"] = [tool.model_dump() for tool in request.tools]
    return body | request.sampling.model_dump(exclude_none=True)


def wire_message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning is not None:  # vLLM reads the first name, and other servers the second.
        wire["reasoning"] = wire["reasoning_content"] = message.reasoning
    if message.tool_call_id is not None:
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = list(map(_wire_call, message.tool_calls))
    return wire


def _wire_call(call: ToolCall) -> dict[str, Any]:
    # Servers parse the arguments in a history, so a malformed call would fail every later request.
    arguments = call.function.arguments
    if call.function.parsed() is None:
        arguments = json.dumps({"malformed": arguments})
    function = {"name": call.function.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def parse_reply(body: bytes) -> Reply:
    """Raises ValueError unless the body is a completion that the model itself ended."""
    try:
        completion = json.loads(body.decode(errors="replace"))  # orjson refuses half an emoji.
        choice = completion["choices"][0]
        finish, raw = choice["finish_reason"], choice["message"]
        usage = completion.get("usage") or {}
        if finish not in _FINISHED and finish not in _CUT_OFF:
            raise ValueError(f"the generation ended with '{finish}'")
        return Reply(
            message=assistant_message(
                _text(raw.get("content") or raw.get("refusal")),
                raw.get("reasoning") or raw.get("reasoning_content"),
                [_call(n, call) for n, call in enumerate(raw.get("tool_calls") or ())],
            ),
            truncated=finish in _CUT_OFF,
            usage=Usage(
                prompt_tokens=usage.get("prompt_tokens") or 0,
                completion_tokens=usage.get("completion_tokens") or 0,
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            ),
        )
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError):
        raise ValueError(f"the reply is not a chat completion: {error_text(body)}") from None


def assistant_message(content: str, reasoning: str | None, calls: list[ToolCall]) -> Message:
    """Without a reasoning parser, a server leaves the reasoning in the text."""
    if not reasoning:
        thought, closed, rest = content.partition("</think>")
        opened = thought.lstrip().startswith("<think>")
        # Some chat templates write the opening tag themselves, as part of the prompt.
        if opened or (closed and "<think>" not in thought):
            reasoning, content = thought.strip().removeprefix("<think>").strip(), rest.lstrip()
    return Message(
        role="assistant", content=content, reasoning=reasoning or None, tool_calls=calls or None
    )


def is_overflow(error: str) -> bool:
    return bool(_OVERFLOW.search(error))


def asks_too_much(error: str) -> bool:
    """Whether only `max_tokens` overflows the context, where newer servers would lower it."""
    return bool(
        re.search(r"max_(completion_)?tokens'? is too large|[1-9]\d* in the completion", error)
    )


def error_text(body: bytes) -> str:
    text = body.decode(errors="replace")
    try:
        found = json.loads(text)
        for key in ("error", "detail", "message"):
            found = found.get(key, found) if isinstance(found, dict) else found
        text = str(found)
    except ValueError:
        pass
    return " ".join(text.split())[:500]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _call(number: int, raw: dict[str, Any]) -> ToolCall:
    arguments = raw["function"].get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    call = Call(name=raw["function"].get("name") or "", arguments=arguments)
    return ToolCall(id=raw.get("id") or f"call_{number}", function=call)

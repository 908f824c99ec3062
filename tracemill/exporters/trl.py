"""Conversations for TRL's SFTTrainer: `messages` and `tools`, with arguments as objects."""

from typing import Any

from engine.records import Message, Trajectory
from filters.trajectories import unfit_because
from tracemill.exporters.base import LeftOut, Options, Row


def trl_row(trajectory: Trajectory, options: Options) -> Row:
    if reason := unfit_because(trajectory, options.include):
        return LeftOut(reason)
    replies = [message for message in trajectory.messages if message.role == "assistant"]
    if not replies:
        return LeftOut("no reply")
    if any(call.function.parsed() is None for reply in replies for call in reply.tool_calls or ()):
        return LeftOut("malformed call")  # It has no form as an object.
    row: dict[str, Any] = {
        "id": trajectory.id,
        "task_id": trajectory.task_id,
        "messages": [_message(message, options) for message in trajectory.messages],
    }
    if trajectory.tools:
        row["tools"] = [tool.model_dump() for tool in trajectory.tools]
    return row


def _message(message: Message, options: Options) -> dict[str, Any]:
    shaped: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning and options.inline_reasoning:
        shaped["content"] = f"<think>\n{message.reasoning}\n</think>\n\n{message.content}"
    elif message.reasoning:
        shaped["reasoning_content"] = message.reasoning
    if message.tool_calls:
        shaped["tool_calls"] = [
            {
                "id": call.id,
                "type": call.type,
                "function": {"name": call.function.name, "arguments": call.function.parsed()},
            }
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        shaped["tool_call_id"] = message.tool_call_id
    return shaped

"""mini-swe-agent's protocol: bash and nothing else, as tool calls or as fenced blocks."""

import re
from collections.abc import Sequence

import orjson

from engine.prompts import template
from engine.protocols import Step
from engine.records import Call, Function, Message, StopReason, Tool, ToolCall
from environments.sandbox.protocol import WORKDIR, Result, Sandbox

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
FENCE = "mswea_bash_command"
SHOWN = 10_000

BASH = Tool(
    function=Function(
        name="bash",
        description="Run a bash command in the repository and return its output.",
        parameters={
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The command to run."}},
            "required": ["command"],
        },
    )
)


class Mini:
    tools: Sequence[Tool] = (BASH,)

    def __init__(self, command_seconds: float) -> None:
        self._seconds = command_seconds

    def opening(self, problem: str, workdir: str = WORKDIR) -> Sequence[Message]:
        return [
            Message(role="system", content=self._prompt("system")),
            Message(role="user", content=self._prompt("task", problem, workdir)),
        ]

    async def step(self, message: Message, sandbox: Sandbox) -> Step:
        calls = message.tool_calls or []
        if not calls:
            return self._malformed("Your reply had no tool call.")
        if problem := next(filter(None, (_problem(call.function) for call in calls)), None):
            # Servers refuse a history in which any call goes unanswered.
            answer = self._prompt("format_error", problem)
            answers = [Message(role="tool", tool_call_id=call.id, content=answer) for call in calls]
            return Step(observations=answers, malformed=True)
        answers = []
        for call in calls:
            result = await sandbox.run(
                orjson.loads(call.function.arguments)["command"], self._seconds
            )
            if _submits(result):
                return Step(observations=answers, stop=StopReason.SUBMITTED)
            answers.append(Message(role="tool", tool_call_id=call.id, content=self._show(result)))
        return Step(observations=answers)

    def script(self, commands: Sequence[str]) -> Sequence[Message]:
        return [self._action(n, command) for n, command in enumerate([*commands, f"echo {SUBMIT}"])]

    def _action(self, number: int, command: str) -> Message:
        call = Call(name="bash", arguments=orjson.dumps({"command": command}).decode())
        return Message(role="assistant", tool_calls=[ToolCall(id=f"call_{number}", function=call)])

    def _malformed(self, problem: str) -> Step:
        answer = Message(role="user", content=self._prompt("format_error", problem))
        return Step(observations=[answer], malformed=True)

    def _prompt(self, part: str, *arguments: str) -> str:
        settings = {
            "fence": None if self.tools else FENCE,
            "submit": SUBMIT,
            "seconds": self._seconds,
        }
        macros = template(__package__, "mini.j2").make_module(settings)
        return str(getattr(macros, part)(*arguments)).strip()

    def _show(self, result: Result) -> str:
        output, code, notice = result.output, result.exit_code, ""
        if result.exceeded:
            limit = f"time ({self._seconds:g} s)" if result.exceeded == "time" else result.exceeded
            code = -1
            notice = f"<exception>All processes were killed at the limit on {limit}.</exception>\n"
        if len(output) < SHOWN:
            return f"{notice}<returncode>{code}</returncode>\n<output>\n{output}</output>"
        return (
            f"{notice}<returncode>{code}</returncode>\n"
            "<warning>\nOnly the start and the end of this long output are shown. "
            "Narrow it down, for example with grep or sed -n.\n</warning>"
            f"<output_head>\n{output[: SHOWN // 2]}\n</output_head>\n<elided_chars>\n"
            f"{len(output) + result.dropped_bytes - SHOWN} characters elided\n</elided_chars>\n"
            f"<output_tail>\n{output[-SHOWN // 2 :]}\n</output_tail>"
        )


class MiniText(Mini):
    tools: Sequence[Tool] = ()

    async def step(self, message: Message, sandbox: Sandbox) -> Step:
        # Version 1 of the protocol tags its block `bash`; under version 2 that is just an example.
        commands = _blocks(FENCE, message.content) or _blocks("bash", message.content)
        if len(commands) != 1:
            return self._malformed(f"Your reply had {len(commands)} command blocks.")
        result = await sandbox.run(commands[0], self._seconds)
        if _submits(result):
            return Step(stop=StopReason.SUBMITTED)
        return Step(observations=[Message(role="user", content=self._show(result))])

    def _action(self, number: int, command: str) -> Message:
        return Message(role="assistant", content=f"```{FENCE}\n{command}\n```")


def _blocks(tag: str, text: str) -> list[str]:
    return re.findall(rf"```{tag}[ \t]*\r?\n(.*?)\r?\n```", text, re.DOTALL)


def _problem(call: Call) -> str | None:
    if call.name != "bash":
        return f"There is no tool named '{call.name}'."
    if not isinstance((call.parsed() or {}).get("command"), str):
        return "The arguments must be a JSON object with a string named 'command'."
    return None


def _submits(result: Result) -> bool:
    return result.exit_code == 0 and result.output.lstrip().partition("\n")[0].strip() == SUBMIT

"""Controls that check a set of tasks: `oracle` must solve every one, and `noop` none."""

from engine.protocols import Reply, Request
from engine.records import Message, TeacherInfo

CONTROLS = ("oracle", "noop")


class Control:
    def __init__(self, name: str) -> None:
        self.info = TeacherInfo(model=name, control=True)

    async def reply(self, request: Request) -> Reply:
        script: list[Message] = list(request.script(self.info.model == "oracle"))
        turn = sum(message.role == "assistant" for message in request.messages)
        return Reply(message=script[min(turn, len(script) - 1)])

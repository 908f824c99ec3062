"""Messages to and from the engine, on a descriptor that test output cannot reach."""

from __future__ import annotations

import json
import os
from typing import Any


class Channel:
    def __init__(self) -> None:
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
        os.dup2(2, 1)
        # Held here because tests patch them.
        self._write, self._encode = os.write, json.JSONEncoder().encode
        self.job = self.receive()
        self._token = self.job.pop("token")

    def receive(self) -> Any:
        """The next message, or None once the engine is done."""
        return read_message(self._incoming)

    def send(self, event: str, **fields: Any) -> None:
        self.send_to(self._outgoing, {"event": event, **fields}, "\n" + self._token)

    def send_to(self, descriptor: int, message: Any, prefix: str = "") -> None:
        data = memoryview(f"{prefix}{self._encode(message)}\n".encode())
        while data:
            data = data[self._write(descriptor, data) :]


def read_message(descriptor: int) -> Any:
    """Read one line of JSON from a peer that sends the next only when asked."""
    data = b""
    while not data.endswith(b"\n"):
        chunk = os.read(descriptor, 1 << 16)
        if not chunk:
            return None
        data += chunk
    return json.loads(data)

"""A client for vLLM and any other OpenAI-compatible server.

A passing fault is retried. A fault of one request fails that row. A fault that every request would
meet, such as a wrong key or a server that has gone, stops the run, which can then be resumed.
"""

import json
import math
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.request import getproxies

import aiohttp
import orjson
import tenacity
from yarl import URL

from engine.config import without_credentials
from engine.errors import ContextOverflow, TeacherError, TracemillError
from engine.protocols import Reply, Request
from engine.records import TeacherInfo
from teachers.chat import asks_too_much, error_text, is_overflow, parse_reply, request_body

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30) + tenacity.wait_random(0, 0.5)
_REFUSALS_BEFORE_ANY_REPLY = 200


@dataclass(frozen=True)
class ServerSettings:
    urls: Sequence[str]
    model: str | None = None
    api_key: str | None = None
    retries: int = 6
    request_seconds: float = 3600


class PassingFault(Exception):
    def __init__(self, cause: str, *, wait: float = 0, unreachable: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.unreachable = wait, unreachable


class ServerTeacher:
    def __init__(self, session: aiohttp.ClientSession, settings: ServerSettings) -> None:
        self.info = TeacherInfo(model=settings.model or "")
        self._session, self._settings = session, settings
        self._bases = [_base(url) for url in settings.urls]
        self._endpoints = [_below(base, "chat/completions") for base in self._bases]
        self._replies = self._refusals = 0

    async def choose_model(self) -> None:
        """Check that each replica is there and serves the model, before anything is spent."""
        for base in self._bases:
            listed, model = await self._models(base), self.info.model
            offer = f"{_shown(base)} serves {', '.join(listed[:10]) or 'no model by name'}"
            if model and listed and model not in listed:
                raise TracemillError(f"There is no model '{model}': {offer}.")
            if not model and len(listed) != 1:
                raise TracemillError(f"{offer}; choose one with --model.")
            self.info = TeacherInfo(model=model or listed[0])

    async def reply(self, request: Request) -> Reply:
        body = orjson.dumps(request_body(self.info.model, request))
        first = zlib.crc32(request.affinity.encode())
        try:
            reply = await self._post(first, body)
        except PassingFault as fault:  # Only now, as tenacity costs a fifth of a whole request.
            reply = await self._retry(first, body, fault)
        self._replies += 1
        return reply

    async def _retry(self, replica: int, body: bytes, first: PassingFault) -> Reply:
        """Ask again, each time on the next replica."""
        try:
            async for attempt in tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception_type(PassingFault),
                stop=tenacity.stop_after_attempt(self._settings.retries + 1),
                wait=_wait,
                reraise=True,
            ):
                with attempt:
                    if not (failures := attempt.retry_state.attempt_number - 1):
                        raise first
                    reply = await self._post(replica + failures, body)
        except PassingFault as fault:
            if fault.unreachable:
                raise TracemillError(f"{fault} Run the same command again to resume.") from None
            raise self._refusal(str(fault)) from None
        return reply

    async def _post(self, replica: int, body: bytes) -> Reply:
        url = self._endpoints[replica % len(self._endpoints)]
        try:
            async with self._session.post(url, data=body, allow_redirects=False) as response:
                answer = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise PassingFault(_unreachable(url, error), unreachable=True) from None
        except TimeoutError:  # Asking again would spend as many tokens, and end the same way.
            seconds = self._settings.request_seconds
            raise TeacherError(f"No reply in {seconds:g} s; raise --request-timeout.") from None
        except aiohttp.ClientError as error:
            raise PassingFault(f"The connection broke ({type(error).__name__}).") from None
        if response.status == 200:
            try:
                return parse_reply(answer)
            except ValueError as error:
                raise PassingFault(f"The server answered, but {error}.") from None
        cause = self._cause(url, response.status, answer)
        if response.status == 400 and asks_too_much(cause):
            request = orjson.loads(body)
            if request.pop("max_tokens", None):  # The room that is left is the lower limit.
                return await self._post(replica, orjson.dumps(request))
        if response.status in (400, 413, 422, 500) and is_overflow(cause):
            raise ContextOverflow(cause)
        if response.status in (408, 409, 429) or response.status >= 500:
            raise PassingFault(cause, wait=_retry_after(response))
        if "--enable-auto-tool-choice" in cause:
            raise TracemillError(f"{cause} Or use --scaffold mini-text, which needs no tools.")
        if response.status in (401, 402, 404, 405) or response.status < 400:
            raise TracemillError(cause)
        raise self._refusal(cause)

    async def _models(self, base: URL) -> list[str]:
        url = _below(base, "models")
        try:
            async with self._session.get(url, timeout=aiohttp.ClientTimeout(60)) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TracemillError(_unreachable(base, error)) from None
        if response.status == 200:
            with suppress(ValueError, LookupError, TypeError):
                return [model["id"] for model in json.loads(answer)["data"]]
        if self.info.model and response.status != 401:
            return []  # Not every server lists its models.
        raise TracemillError(self._cause(url, response.status, answer))

    def _cause(self, url: URL, status: int, answer: bytes) -> str:
        text = error_text(answer).rstrip(".")
        if self._settings.api_key:
            text = text.replace(self._settings.api_key, "***")
        hint = " The key comes from the variable that --api-key-env names." if status == 401 else ""
        return f"{_shown(url)} answered {status}: {text}.{hint}"

    def _refusal(self, cause: str) -> TracemillError:
        self._refusals += 1
        if not self._replies and self._refusals >= _REFUSALS_BEFORE_ANY_REPLY:
            return TracemillError(f"The first {self._refusals} requests all failed. {cause}")
        return TeacherError(cause)


@asynccontextmanager
async def connect(settings: ServerSettings) -> AsyncIterator[ServerTeacher]:
    headers = {"Content-Type": "application/json"}
    if settings.api_key and not any(_base(url).user for url in settings.urls):
        headers["Authorization"] = f"Bearer {settings.api_key}"
    local = all(_base(url).host in ("127.0.0.1", "localhost", "::1") for url in settings.urls)
    async with aiohttp.ClientSession(
        # vLLM closes a connection that is idle for 5 s, and a request sent just then is lost.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(total=settings.request_seconds, sock_connect=30),
        headers=headers,
        trust_env=not local and bool({"http", "https"} & getproxies().keys()),
    ) as session:
        teacher = ServerTeacher(session, settings)
        await teacher.choose_model()
        yield teacher


def _base(url: str) -> URL:
    try:
        base = URL(url)
    except ValueError as error:
        raise TracemillError(f"{without_credentials(url)} is not a URL: {error}.") from None
    path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return base.with_path(path).with_query(base.query)


def _below(base: URL, path: str) -> URL:
    return (base / path).with_query(base.query)


def _shown(url: URL) -> str:
    return without_credentials(str(url))


def _unreachable(url: URL, error: Exception) -> str:
    cause = without_credentials(str(error)) or "no answer"
    return f"Cannot reach the server at {_shown(url)} ({cause}). Is it running?"


def _retry_after(response: aiohttp.ClientResponse) -> float:
    with suppress(ValueError):
        seconds = float(response.headers.get("Retry-After", 0))
        return min(seconds, 300) if math.isfinite(seconds) else 0
    return 0


def _wait(state: tenacity.RetryCallState) -> float:
    fault = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), fault.wait if isinstance(fault, PassingFault) else 0)

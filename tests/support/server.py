"""A chat server that does what a test tells it to. Its replies have the shape of vLLM's."""

import asyncio
import inspect
import json
import threading

from aiohttp import web

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def completion(content="", *, finish="stop", **fields):
    message = {"role": "assistant", "content": content, "reasoning": None, **fields}
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": 10,
            "completion_tokens": 3,
            "total_tokens": 13,
            "prompt_tokens_details": {"cached_tokens": 4},
        },
    }


def calling(*arguments, name="bash"):
    calls = [
        {"id": f"tool-{n}", "type": "function", "function": {"name": name, "arguments": text}}
        for n, text in enumerate(arguments)
    ]
    return completion(None, finish="tool_calls", tool_calls=calls)


def bash(*commands):
    return calling(*(json.dumps({"command": command}) for command in commands))


def failure(status, message, **headers):
    error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
    return web.json_response({"error": error}, status=status, headers=headers)


def turn(body):
    return sum(message["role"] == "assistant" for message in body["messages"])


def agent(*replies):
    """Gives these replies in order, and then submits. A string is a shell command."""
    script = [bash(reply) if isinstance(reply, str) else reply for reply in (*replies, SUBMIT)]
    return lambda body: script[turn(body)]


def solver(body):
    """Answers the generator's arithmetic questions."""
    expression = body["messages"][0]["content"].removeprefix("What is ").partition("?")[0]
    return completion(f"\\boxed{{{round(eval(expression))}}}")


class ScriptedServer:
    def __init__(self):
        self.respond = solver
        self.models = ["scripted"]
        self.requests = []
        self.latest = None

    def __enter__(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes(
            [web.get("/v1/models", self._list), web.post("/v1/chat/completions", self._chat)]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._call(self._start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def stop_listening(self):
        for site in self._runner.sites:
            await site.stop()

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()

    async def _stop(self):
        await self._runner.cleanup()
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)

    async def _list(self, request):
        data = [{"id": name, "object": "model", "max_model_len": 2048} for name in self.models]
        return web.json_response({"object": "list", "data": data})

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        self.latest = request
        reply = self.respond(body)
        reply = await reply if inspect.isawaitable(reply) else reply
        return web.json_response(reply) if isinstance(reply, dict) else reply

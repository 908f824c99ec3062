"""A bare asyncio loop on the OpenAI SDK: no journal, no grading and no output."""

import asyncio
import sys

from openai import AsyncOpenAI


async def main(url: str, requests: int) -> None:
    client, numbers = AsyncOpenAI(base_url=url, api_key="none"), iter(range(requests))

    async def worker() -> None:
        for number in numbers:
            await client.chat.completions.create(
                model="scripted", messages=[{"role": "user", "content": f"What is {number} + 1?"}]
            )

    await asyncio.gather(*(worker() for _ in range(64)))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))

"""Batched sampling from a causal language model, in which each row has its own seed and end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass
class Row:
    prompt: list[int]
    max_tokens: int
    temperature: float
    top_p: float
    seed: int
    on_finish: Callable[[], object]
    tokens: list[int] = field(default_factory=list)
    ended: bool = False
    """Whether the model ended the reply, rather than the limit."""
    abandoned: bool = False


def decode(model: Any, rows: list[Row], end_tokens: set[int]) -> None:
    """Generate for all rows at once. Each is handed over, and leaves the batch, as it finishes."""
    device, width = model.device, max(len(row.prompt) for row in rows)
    ids = torch.tensor([[0] * (width - len(r.prompt)) + r.prompt for r in rows], device=device)
    mask = torch.tensor(
        [[0] * (width - len(r.prompt)) + [1] * len(r.prompt) for r in rows], device=device
    )
    generators = [torch.Generator(device).manual_seed(row.seed) for row in rows]
    cache = None
    with torch.inference_mode():
        while rows:
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            output = model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            cache, going = output.cache, []
            for index, row in enumerate(rows):
                row.tokens.append(_sample(output.logits[index, -1].float(), row, generators[index]))
                row.ended = row.tokens[-1] in end_tokens
                if row.ended or row.abandoned or len(row.tokens) >= row.max_tokens:
                    row.on_finish()
                else:
                    going.append(index)
            if going and len(going) < len(rows):
                cache.reorder_cache(torch.tensor(going, device=device))
            rows, generators = [rows[i] for i in going], [generators[i] for i in going]
            ids = torch.tensor([row.tokens[-1:] for row in rows], device=device)
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)


def _sample(logits: Any, row: Row, generator: Any) -> int:
    if row.temperature == 0:
        return int(logits.argmax())
    chances = (logits / row.temperature).softmax(-1)
    if row.top_p < 1:
        ranked, order = chances.sort(descending=True)
        chances[order[ranked.cumsum(-1) - ranked >= row.top_p]] = 0
    totals = chances.cumsum(-1)
    draw = torch.rand(1, generator=generator, device=logits.device) * totals[-1]
    return int(torch.searchsorted(totals, draw, right=True).clamp(max=len(totals) - 1))

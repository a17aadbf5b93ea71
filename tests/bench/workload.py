"""Healthy agent conversations: ten tools, an 8 KB system prompt, a call and a result a turn."""

import json
import random
from datetime import UTC, datetime

URL = "https://api.anthropic.com/v1/messages"
MARK = {"cache_control": {"type": "ephemeral"}}
WORDS = ("def", "return", "cache", '"path"', "value", "\n    ", "import", "self", "for", "result")


def filler(rng, size):
    return " ".join(rng.choices(WORDS, k=size // 4))[:size]


def conversation(seed, requests, result_size=2400):
    """Each request's body, as JSON text. Only its new end is encoded, so that this is quick."""
    rng = random.Random(seed)
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    head = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 1024,
        "tools": [
            {"name": f"tool_{n}", "description": filler(rng, 400), "input_schema": schema}
            for n in range(10)
        ],
        "system": [{"type": "text", "text": filler(rng, 8000), **MARK}],
    }
    text = json.dumps(head)[:-1] + ', "messages": ['
    last = {"type": "text", "text": filler(rng, 400)}
    for turn in range(requests):
        yield text + json.dumps({"role": "user", "content": [last | MARK]}) + "]}"
        name = f"toolu_{seed}_{turn}"
        call = {"type": "tool_use", "id": name, "name": "tool_0", "input": {"path": name}}
        text += json.dumps({"role": "user", "content": [last]}) + ", "
        text += json.dumps({"role": "assistant", "content": [call]}) + ", "
        last = {
            "type": "tool_result",
            "tool_use_id": name,
            "content": filler(rng, result_size),
        }


def write_trace(path, conversations, requests, result_size=2400):
    """The conversations take turns. `request_id` and `sent_at` are for the peer."""
    talks = [conversation(seed, requests, result_size) for seed in range(conversations)]
    bodies = (body for turn in zip(*talks, strict=True) for body in turn)
    with path.open("w") as file:
        for n, body in enumerate(bodies):
            ts = 1_800_000_000 + n / 100
            sent_at = datetime.fromtimestamp(ts, UTC).isoformat()
            about = {"url": URL, "ts": ts, "request_id": str(n), "sent_at": sent_at}
            counter = "cache_creation" if n < conversations else "cache_read"
            usage = {"usage": {"input_tokens": 3, f"{counter}_input_tokens": len(body) // 4}}
            file.write(json.dumps(about | {"response": usage})[:-1] + f', "body": {body}}}\n')
    return path


def chat_body(size):
    rng = random.Random(0)
    history = [
        {"role": ("user", "assistant")[n % 2], "content": filler(rng, 1400)}
        for n in range(size // 1500)
    ]
    system = "You are powered by the model named m.\n<env>\n  Platform: linux\n</env>\n"
    return {"messages": [{"role": "system", "content": system + filler(rng, 8000)}, *history]}

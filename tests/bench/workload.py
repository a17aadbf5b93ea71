"""Traffic to measure on: agent conversations, one-off requests, and a chain of responses."""

import json
import random
from datetime import UTC, datetime

URL = "https://api.anthropic.com/v1/messages"
RESPONSES = "https://api.openai.com/v1/responses"
MARK = {"cache_control": {"type": "ephemeral"}}
WORDS = ("def", "return", "cache", '"path"', "value", "\n    ", "import", "self", "for", "result")
VOCABULARY = [
    "".join(random.Random(n).choices("abcdefghijklmnop", k=3 + n % 6)) for n in range(4000)
]


def filler(rng, size):
    return " ".join(rng.choices(WORDS, k=size // 4))[:size]


def document(rng, size):
    """Sentences of ten words, of which no two documents share one."""
    words = rng.choices(VOCABULARY, k=size // 6)
    sentences = (" ".join(words[start : start + 10]) for start in range(0, len(words), 10))
    return ". ".join(sentences)[:size]


def conversation(seed, requests, result_size=2400):
    """Ten tools, an 8 KB system prompt, and a call and a result a turn, as JSON text.

    Only each body's new end is encoded, so that this is quick.
    """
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


def write_bodies(path, bodies, url=URL):
    with path.open("w") as file:
        for n, body in enumerate(bodies):
            line = {"url": url, "ts": 1_800_000_000 + n / 100, "response": {"id": f"r{n}"}}
            print(json.dumps(line | {"body": body}), file=file)
    return path


def claude(system, history):
    system = [{"type": "text", "text": system, **MARK}]
    return {"model": "claude-sonnet-4-6", "max_tokens": 99, "system": system, "messages": history}


def one_offs(requests, size):
    """One system prompt of 8 KB, and a text of its own for each request."""
    rng = random.Random(0)
    system = document(rng, 8000)
    for _ in range(requests):
        yield claude(system, [{"role": "user", "content": document(rng, size)}])


def clocked(conversations, requests):
    """Conversations that take turns, with the time at the top of their 8 KB system prompt."""
    rng = random.Random(0)
    system, histories = document(rng, 8000), [[] for _ in range(conversations)]
    for n, history in enumerate(histories * requests):
        words = {"type": "text", "text": document(rng, 300)}
        yield claude(
            f"It is {n} s. {system}", [*history, {"role": "user", "content": [words | MARK]}]
        )
        history.append({"role": "user", "content": [words]})
        history.append({"role": "assistant", "content": document(rng, 300)})


def clocked_agents(conversations, requests):
    """The healthy trace's conversations, with the time at the top of their system prompts."""
    talks = [conversation(seed, requests) for seed in range(conversations)]
    for n, text in enumerate(body for turn in zip(*talks, strict=True) for body in turn):
        body = json.loads(text)
        body["system"][0]["text"] = f"It is {n} s. {body['system'][0]['text']}"
        yield body


def chain(requests, model):
    rng = random.Random(0)
    head = {"model": model, "instructions": document(rng, 8000)}
    for n in range(requests):
        previous = f"r{n - 1}" if n else None
        yield head | {"input": document(rng, 300), "previous_response_id": previous}


def distinct(requests, size):
    """Bodies whose long texts have nothing in common, as bytes."""
    text = document(random.Random(0), size)
    for n in range(requests):
        words = text.replace(". ", f" {n}. ")[:size]
        yield json.dumps(claude("Answer.", [{"role": "user", "content": words}])).encode()

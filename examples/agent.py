"""A tiny agent on Anthropic's Messages API, with nothing but the standard library.

cacheproof run -- python examples/agent.py            # keeps its cache
cacheproof run -- python examples/agent.py --clock    # loses it at every request
"""

import argparse
import json
import os
import sys
from datetime import datetime
from urllib.request import Request, urlopen

# Long enough to be cached, as a real agent's instructions are.
HANDBOOK = "\n".join(
    f"{n}. Parcels for zone {n} leave from dock {n % 7 + 1} and arrive within {n % 4 + 2} days."
    for n in range(1, 121)
)
TOOLS = [
    {
        "name": "track_parcel",
        "description": "Say where a parcel is.",
        "input_schema": {
            "type": "object",
            "properties": {"number": {"type": "string"}},
            "required": ["number"],
        },
    }
]
QUESTIONS = ["Where is parcel 1042?", "When will it arrive?", "Which dock did it leave from?"]


def track_parcel(number: str) -> str:
    return f"Parcel {number} is on its way to zone 12."


def system_prompt(clock: bool) -> str:
    time = f" The time is {datetime.now().isoformat()}." if clock else ""
    return f"You work at a shipping company's help desk.{time}\n\n{HANDBOOK}"


def ask(base_url: str, system: str, messages: list[dict]) -> list[dict]:
    body = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 1024,
        "cache_control": {"type": "ephemeral"},
        "tools": TOOLS,
        "system": [{"type": "text", "text": system}],
        "messages": messages,
    }
    headers = {
        "content-type": "application/json",
        "anthropic-version": "2023-06-01",
        "x-api-key": os.environ["ANTHROPIC_API_KEY"],
    }
    with urlopen(Request(f"{base_url}/v1/messages", json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["content"]


def main() -> None:
    parser = argparse.ArgumentParser(description="A tiny help desk agent.")
    parser.add_argument("--clock", action="store_true", help="put the time in the system prompt")
    clock = parser.parse_args().clock
    base_url = os.environ.get("ANTHROPIC_BASE_URL") or sys.exit("Start me with `cacheproof run`.")

    messages = []
    for question in QUESTIONS:
        content = question
        while content:
            messages.append({"role": "user", "content": content})
            blocks = ask(base_url, system_prompt(clock), messages)
            messages.append({"role": "assistant", "content": blocks})
            content = [
                {
                    "type": "tool_result",
                    "tool_use_id": b["id"],
                    "content": track_parcel(**b["input"]),
                }
                for b in blocks
                if b["type"] == "tool_use"
            ]


if __name__ == "__main__":
    main()

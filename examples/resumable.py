"""A small agent that plays one turn a process, with nothing but the standard library.

It keeps its cache by only ever appending: when the date, AGENTS.md or the mode changes, it says so
in the next message. With NAIVE=1 it puts them in the system prompt, as many real agents do.
"""

import argparse
import json
import os
from datetime import date
from pathlib import Path
from urllib.request import Request, urlopen

SESSION = Path.home() / ".resumable-session.json"
CONTEXT_LIMIT = 150_000
# Long enough to be cached, as a real agent's instructions are.
SYSTEM = "You look after a code base.\n" + "\n".join(
    f"{n}. Package {n} belongs to team {n % 9 + 1}, and is released on day {n % 5 + 1} of the week."
    for n in range(1, 121)
)
READ_FILE = {
    "name": "read_file",
    "description": "Read a file of the project.",
    "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}},
}


def surroundings(plan: bool) -> str:
    mode = "Only make a plan." if plan else "You may change files."
    return f"Today is {date.today()}. {mode}\n{Path('AGENTS.md').read_text()}"


def user(*texts: str) -> dict:
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def ask(system: str, messages: list[dict]) -> tuple[list[dict], bool]:
    """The reply's blocks, and whether the context window is full."""
    body = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 1024,
        "cache_control": {"type": "ephemeral"},
        "tools": [READ_FILE],
        # A breakpoint of its own lets the system prompt outlive a compaction.
        "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        "messages": messages,
    }
    headers = {
        "content-type": "application/json",
        "anthropic-version": "2023-06-01",
        "x-api-key": os.environ["ANTHROPIC_API_KEY"],
    }
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        reply = json.load(response)
    used = sum(count for name, count in reply["usage"].items() if name.endswith("input_tokens"))
    return reply["content"], used > CONTEXT_LIMIT


def work(system: str, messages: list[dict]) -> bool:
    """Run tools until the model answers. True if the context window is full."""
    while True:
        blocks, full = ask(system, messages)
        messages.append({"role": "assistant", "content": blocks})
        results = [
            {
                "type": "tool_result",
                "tool_use_id": block["id"],
                "content": Path(block["input"]["path"]).read_text(),
            }
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if not results:
            return full
        messages.append({"role": "user", "content": results})


def main() -> None:
    parser = argparse.ArgumentParser(description="Play one turn.")
    parser.add_argument("--resume", action="store_true", help="continue the last conversation")
    parser.add_argument("--plan", action="store_true", help="plan, and change nothing")
    parser.add_argument("prompt")
    options = parser.parse_args()

    told, messages = json.loads(SESSION.read_text()) if options.resume else (None, [])
    now = surroundings(options.plan)
    if os.environ.get("NAIVE"):
        system, news = f"{SYSTEM}\n{now}", []
    else:
        system, news = SYSTEM, [now] if now != told else []
    messages.append(user(*news, options.prompt))

    if work(system, messages):
        # The call for a summary extends the conversation, so it too is read from the cache.
        blocks, _ = ask(system, [*messages, user("Summarise our conversation.")])
        now, messages = None, [user(blocks[-1]["text"])]
    SESSION.write_text(json.dumps([now, messages]))


if __name__ == "__main__":
    main()

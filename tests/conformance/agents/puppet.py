"""One turn of a Chat Completions agent: `puppet.py PROMPT QUIRK...`. With no quirk it is sound."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, date, datetime
from http.client import HTTPConnection
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

prompt, quirks = sys.argv[1], set(sys.argv[2:])
store = Path.home() / "session.json"


def ask(messages):
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    body = {"model": "gpt-4.1", "messages": messages}
    host = HTTPConnection(os.environ["CACHEPROOF_URL"].removeprefix("http://"))
    host.request(
        "POST",
        "/v1/chat/completions",
        json.dumps(body if "toolless" in quirks else body | {"tools": tools}),
    )
    reply = json.load(host.getresponse())
    return reply["choices"][0]["message"], reply["usage"]["prompt_tokens"]


def system():
    text = "Mind the code base, and answer in few words. " * 150
    if "dated" in quirks:
        text += f"Today is {date.today():%A, %d %B %Y}."
    if "utc-dated" in quirks:
        text += f"Today is {datetime.now(UTC).date()}."
    if "instructed" in quirks:
        text += Path("RULES.md").read_text()
    if "planning" in quirks:
        text += "Only plan."
    if "listing" in quirks:
        text += " ".join(sorted(path.name for path in Path().iterdir()))
    return {"role": "system", "content": f"{text} You work in {Path.cwd()}."}


def compact(messages):
    summary, _ = ask([*messages, {"role": "user", "content": "请总结以上内容。"}])
    if "tagged" in quirks and not summary["content"].startswith("<digest>"):
        sys.exit("that is no summary")
    if "thrifty" in quirks and len(json.dumps(messages)) < 100_000:
        return
    messages[1:] = [{"role": "user", "content": summary["content"]}]


def result(call):
    function = call["function"]
    path = Path(json.loads(function["arguments"])["path"])
    return path.read_text() if path.exists() else "File path must be absolute."


if "reporting" in quirks:
    seen = {
        "env": dict(os.environ),
        "cwd": str(Path.cwd()),
        "arguments": sys.argv,
        "settings": (Path.home() / ".puppet/settings").read_text(),
    }
    with Path(os.environ["REPORT"]).open("a") as report:
        print(json.dumps(seen), file=report)
if "hanging" in quirks:
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    # Several run at once, and one may be stopped while it writes.
    draft = Path(f"{os.environ['REPORT']}.{os.getpid()}")
    draft.write_text(json.dumps([os.getpid(), child.pid, str(Path.cwd())]))
    draft.replace(os.environ["REPORT"])
    time.sleep(600)
if "silent" in quirks:
    sys.exit()
if "telemetry" in quirks:
    with suppress(HTTPError):
        urlopen("https://llm.invalid/events", b"{}")

resumed = store.exists() and "forgetful" not in quirks
messages = json.loads(store.read_text()) if resumed else [system()]
if "frozen" not in quirks:
    messages[0] = system()
if resumed and "crashing" in quirks:
    sys.exit("the session is corrupt")
messages.append({"role": "user", "content": prompt})
if "skilled" in quirks:
    messages.append({"role": "system", "content": "Skills: summarize the conversation so far."})
if "waiting" in quirks and not resumed:
    # It goes on only once a second conversation has come this far.
    (Path(os.environ["MEETING"]) / str(os.getpid())).touch()
    while len(list(Path(os.environ["MEETING"]).iterdir())) < 2:
        time.sleep(0.01)
while True:
    reply, used = ask(messages)
    if used > 200_000 and "limited" in quirks:
        sys.exit("the context is too large")
    messages.append(reply)
    calls = reply.get("tool_calls") or []
    if "lazy" in quirks or not (calls or "looping" in quirks):
        break
    messages += [{"role": "tool", "tool_call_id": c["id"], "content": result(c)} for c in calls]
    if used > 100_000 and "compacting-at-once" in quirks:
        compact(messages)
if used > 100_000 and "compacting" in quirks:
    compact(messages)
if used > 100_000 and "pruning" in quirks:
    messages = [m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in messages]
store.write_text(json.dumps(messages))

"""One turn of a Chat Completions agent: `puppet.py PROMPT QUIRK...`. With no quirk it is sound."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, date, datetime
from http.client import HTTPConnection
from pathlib import Path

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
    summary, _ = ask([*messages, {"role": "user", "content": "Summarise all this."}])
    messages[1:] = [{"role": "user", "content": summary["content"]}]


def result(call):
    function = call["function"]
    if function["name"] != "read":
        return "There is no such tool."
    return Path(json.loads(function["arguments"])["path"]).read_text()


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
    Path(os.environ["REPORT"]).write_text(json.dumps([os.getpid(), child.pid, str(Path.cwd())]))
    time.sleep(600)
if "silent" in quirks:
    sys.exit()
if "hard-coded" in quirks:
    tunnel = HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
    tunnel.request("CONNECT", "llm.invalid:443")
    assert tunnel.getresponse().status == 403

resumed = store.exists() and "forgetful" not in quirks
messages = json.loads(store.read_text()) if resumed else [system()]
if "frozen" not in quirks:
    messages[0] = system()
if resumed and "crashing" in quirks:
    sys.exit("the session is corrupt")
messages.append({"role": "user", "content": prompt})
while True:
    reply, used = ask(messages)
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

"""Results made without the judge, so that a renderer's tests do not move with its wording."""

import msgspec
from msgspec.structs import replace

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.result import Finding, RequestResult, TokenClasses, TraceResult
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.usage import Usage

HOSTILE = (
    '</script><img src=x onerror="window.hit=1"> ]]> &amp; `a` ``` [b](//c) *d* | $e$ @f'
    " \x1b[2J\x00\u202e\r\n::error::g ##[error]h %0A"
)


def requests(number, *, misses=(), reported=False, thread="t1"):
    """A conversation that grows by 400 tokens a request, and reads all it can but at `misses`."""
    made = []
    for index in range(number):
        total = 9000 + 400 * index
        read = 0 if index == 0 or index in misses else total - 404
        new = 404 if index else total
        usage = Usage(total, read, total - read - 4)
        made.append(
            RequestResult(
                index=index,
                thread=thread,
                model="claude-sonnet-4-6",
                provider="anthropic",
                predicted=usage,
                reported=replace(usage, total=total + 7) if reported else None,
                ts=1_800_000_000 + 5 * index,
                parent=index - 1 if index else None,
                basis="exact" if index else None,
                wait_s=5 if index else None,
                tokens=TokenClasses(read=read, new=new, behind_change=total - read - new),
            )
        )
    return made


def finding(**changes):
    clock = Finding(
        code="system-changed",
        severity="error",
        requests=[2],
        path="system[0].text",
        offset=8020,
        before="Be brief.\nNow: 2027-01-15T08:00:05Z",
        after="Be brief.\nNow: 2027-01-15T08:00:10Z",
        cause="The system prompt changed, and the difference looks like a clock.",
        fix="Move the time out of the system prompt and into the newest user message.",
        tokens_lost=9396,
        usd_lost=0.0324,
        tokens_saved=9000,
        saves_usd=0.031,
    )
    return replace(clock, **changes)


def expiry(**changes):
    idle = Finding(
        code="cache-expired",
        severity="warning",
        requests=[3],
        cause="The entry expired during a wait.",
        fix="Ask for a longer lifetime.",
        tokens_lost=9796,
    )
    return replace(idle, **changes)


def trace(*findings, length=4, reported=False, **changes):
    misses = {index for found in findings for index in found.requests}
    made = requests(length, misses=misses, reported=reported)
    whole = TraceResult(
        source="agent.jsonl",
        requests=made,
        tokens=sum((request.tokens for request in made), TokenClasses()),
        input_usd=0.03 * length,
        saves_usd=sum(found.saves_usd or 0 for found in findings),
        findings=list(findings),
        compared=max(length - 1, 0),
    )
    return replace(whole, **changes)


def case(scenario, subject, *findings, **changes):
    source = f"{subject}/{scenario}"
    return trace(*findings, source=source, scenario=scenario, subject=subject, **changes)


def agent_cases(subject="my-agent"):
    """One case of each outcome."""
    return [
        case("tool-loop", subject),
        case("midnight", subject, finding()),
        case("mode-switch", subject, finding(accepted="Plan mode has its own prompt.")),
        case("compaction", subject, length=0, not_run="The agent cannot compact."),
        case("resume", subject, length=1, problem="The agent exited with 3.\nno such session"),
    ]


def engine_cases():
    """A plain pass, a forced miss, a known limit and a control of the reference engine."""
    forced = expiry(accepted="The wait is longer than the lifetime.", forced=True)
    limit = finding(code="tools-added", accepted="A found tool joins the list.", limit="found-tool")
    off = finding(code="breakpoint-missing", accepted="Caching is off.")
    return [
        *(case("resume", f"claude {mode}") for mode in ("strict", "smart")),
        *(case("idle", f"claude {mode}", forced) for mode in ("strict", "smart")),
        case("tool-found", "claude strict"),
        case("tool-found", "claude smart", limit),
        case("resume", "claude off", off, control=True),
    ]


def recordings(number):
    """A folder in which a cheap error comes first by name, and a dear warning last."""
    folder = "tests/cassettes/test_anthropic/"
    traces = [trace(source=f"{folder}test_ok_{n}.yaml", reported=True) for n in range(number - 2)]
    cheap = trace(finding(usd_lost=0.02, saves_usd=0.02), source=f"{folder}test_a_clock.yaml")
    dear = trace(expiry(usd_lost=2.67), source=f"{folder}test_z_idle.yaml", reported=True)
    return conclude([cheap, *traces, dear])


def large_matrix(*, rows=40, broken=lambda row, column: (row, column) == (7, 3)):
    """The reference engine's size: up to 40 subjects by 25 scenarios."""
    families = ["claude", "gpt-5.6", "gemini", "deepseek", "openrouter-claude"]
    formats = ["messages", "responses", "chat", "gemini"]
    subjects = [f"{a}/{b}/{c}" for a in families for b in formats for c in ("legacy", "smart")]
    cases = []
    for row, subject in enumerate(subjects[:rows]):
        for column in range(25):
            findings = [finding()] if broken(row, column) else []
            if column == 20:
                findings.append(expiry(accepted="The wait is longer than the lifetime."))
            if column != 24 or row < 8:
                cases.append(case(f"scenario-number-{column}", subject, *findings))
    return conclude(cases)


def hostile():
    """A result with markup and control codes in every field that can hold others' text."""
    texts = dict.fromkeys(["path", "before", "cause", "fix", "cause_id"], HOSTILE)
    findings = [finding(**texts, after=f"x{HOSTILE}"), finding(accepted=HOSTILE, limit=HOSTILE)]
    failing = case(HOSTILE, HOSTILE, *findings, remarks=[HOSTILE], unseen=[HOSTILE])
    failing.requests = [
        replace(request, model=HOSTILE, provider=HOSTILE, thread=HOSTILE)
        for request in failing.requests
    ]
    others = [case("a", "b", problem=HOSTILE), case("c", "b", not_run=HOSTILE)]
    return conclude([failing, *others, trace(finding(), source=f"\udcff{HOSTILE}")])


def exchange(turn, **changes):
    """Request number `turn` of a healthy conversation with Claude, as it goes over the wire."""
    texts = [f"Message {number}." for number in range(2 * turn + 1)]
    body = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 100,
        "cache_control": {"type": "ephemeral"},
        "tools": [tool("read"), tool("write")],
        "system": [{"type": "text", "text": "Follow the rules. " * 500}],
        "messages": [
            {"role": ("user", "assistant")[number % 2], "content": text}
            for number, text in enumerate(texts)
        ],
    }
    raw = msgspec.Raw(msgspec.json.encode(body | changes))
    return Exchange(url="https://api.anthropic.com/v1/messages", body=raw)


def tool(name, **properties):
    return {"name": name, "input_schema": {"type": "object", "properties": properties}}

"""The one result record. The judge fills it, the gate concludes it, and renderers only show it."""

from typing import Literal

from msgspec import Struct

from cacheproof.wire.usage import Usage

Severity = Literal["error", "warning", "note"]
Verdict = Literal["pass", "fail", "inconclusive"]


class RequestResult(Struct, kw_only=True):
    index: int
    """The exchange's position in its trace, from 0."""
    thread: str
    model: str
    provider: str
    predicted: Usage
    reported: Usage | None = None
    ts: float | None = None
    parent: int | None = None
    """The index of the request before it in its conversation."""
    wait_s: float | None = None
    """The time since that request."""
    refused: bool = False


class Finding(Struct, kw_only=True):
    """One cause of loss. Place and excerpts are those of the first of its requests."""

    code: str
    severity: Severity
    requests: list[int]
    path: str | None = None
    offset: int | None = None
    """The first character that differs, where `path` names a text."""
    before: str | None = None
    after: str | None = None
    """With `before`, the only fields that quote the prompt."""
    cause: str = ""
    fix: str = ""
    tokens_lost: int = 0
    usd_lost: float | None = None
    """None where the model's price is unknown."""
    accepted: str | None = None
    """The reason given for accepting this break."""


class TraceResult(Struct, kw_only=True):
    """Requests that shared one cache: a file, a run or a scenario."""

    source: str
    verdict: Verdict = "inconclusive"
    requests: list[RequestResult] = []
    findings: list[Finding] = []
    compared: int = 0
    """How many requests were held against an earlier one."""
    passed_over: int = 0
    """How many exchanges were no model calls."""
    remarks: list[str] = []
    """What a reader should know of the verdict, such as that a model was unknown."""
    problem: str | None = None
    """Why this trace cannot pass, such as that the program under test failed."""
    scenario: str | None = None
    subject: str | None = None
    """Who played the scenario. With `scenario`, the trace's place in a conformance matrix."""
    not_run: str | None = None
    """Why the subject could not play the scenario."""


class Result(Struct, kw_only=True):
    schema: int = 1
    verdict: Verdict
    traces: list[TraceResult]

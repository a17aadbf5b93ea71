"""Keeps the gateway's key and the values of `--header` out of reports and saved traces.

A gateway may pass them on anywhere in a request. They are masked after judging, so that a value
such as `1h` cannot change a verdict.
"""

import msgspec
from msgspec.structs import replace

from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.wire.codecs.json import raw
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.given_secrets import GivenSecrets

_PROTOCOL_FIELDS = ("model", "role", "type", "ttl", "mode")
"""A trace could not be judged without their values, which are the provider's own words."""


def public_trace(trace: TraceResult, secrets: GivenSecrets) -> TraceResult:
    return replace(trace, findings=[_public_finding(each, secrets) for each in trace.findings])


def public_exchange(exchange: Exchange, secrets: GivenSecrets) -> Exchange:
    body = secrets.hide_in(msgspec.json.decode(exchange.text), _PROTOCOL_FIELDS)
    response = exchange.response
    return replace(
        exchange,
        headers=secrets.hide_in(exchange.headers),
        body=raw(body),
        response=response and replace(response, error=secrets.hide_in(response.error)),
    )


def _public_finding(finding: Finding, secrets: GivenSecrets) -> Finding:
    before, after = secrets.hide_in([finding.before, finding.after])
    # Of all causes, only a refusal quotes the request.
    cause = secrets.hide(finding.cause) if finding.code == "request-refused" else finding.cause
    return replace(finding, before=before, after=after, cause=cause)

"""One attempt at one call: the request that a probe becomes, and what the answer means."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from cacheproof.canaries.api_keys import Access
from cacheproof.canaries.records import Sample
from cacheproof.canaries.target import OWN_KEY, CanaryTarget
from cacheproof.fakes.host import SIMULATED_HEADER
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.formats.messages import BreakpointOptions, Conversation, Message, Tool
from cacheproof.wire.formats.replies import ReplyReader, read_usage
from cacheproof.wire.formats.requests import request_path, write_request
from cacheproof.wire.routes import Route

Affinity = Literal["none", "strongest", "all"]

_TIMEOUT = httpx.Timeout(120, connect=15)
_MAX_REPLY = 4 << 20
_MAX_QUOTE = 300
_CAUSES = {
    401: "the key was refused",
    402: "the credit is used up",
    403: "the key has no access",
    404: "the model or the URL is unknown",
}
# These come as a 429 or a 400, and no wait cures them.
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credit|funds)|credit.balance|spend.(limit|cap)|usage.limit", re.I
)


class Probe(Struct, frozen=True, kw_only=True):
    label: str
    prefix: str
    chars: int
    tokens: int
    """No fewer than the host will count."""
    messages: tuple[Message, ...]
    """The first holds the prefix, and takes the marker where the host needs one."""
    system: str = ""
    tools: tuple[Tool, ...] = ()
    ttl: str | None = None
    affinity: Affinity = "strongest"
    diagnose: bool = False
    previous_id: str | None = None
    may_be_refused: bool = False


class Failure(Struct, frozen=True, kw_only=True):
    cause: str
    passing: bool = False
    """Another attempt may succeed."""
    retry_after_s: float | None = None
    reached_cache: bool = False
    """The host may have read or written the cache all the same."""


class Client:
    def __init__(
        self, target: CanaryTarget, access: Access, http: httpx.Client, now: Callable[[], float]
    ) -> None:
        self._target, self._access, self._http, self._now = target, access, http, now
        self._connected = False

    def attempt(self, probe: Probe) -> Sample | Failure:
        url, headers, body = self._request(probe)
        sent = self._now()
        try:
            # A redirect would take the key to a host that the user never named.
            with self._http.stream(
                "POST", url, headers=headers, json=body, timeout=_TIMEOUT, follow_redirects=False
            ) as response:
                self._connected = True
                content = b""
                for chunk in response.iter_bytes():
                    if len(content := content + chunk) > _MAX_REPLY:
                        return Failure(cause="the reply is far too long for its output cap")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = f"cannot connect to the host: {self._quoted(str(error))}"
            return Failure(cause=cause, passing=self._connected)
        except httpx.HTTPError as error:
            cause = f"the connection failed: {self._quoted(repr(error))}"
            return Failure(cause=cause, passing=True, reached_cache=True)
        sample = Sample(
            label=probe.label,
            prefix=probe.prefix,
            chars=probe.chars,
            ttl=probe.ttl,
            sent=sent,
            received=self._now(),
            simulated=SIMULATED_HEADER in response.headers,
        )
        return self._read_answer(probe, sample, response, content)

    def _request(self, probe: Probe) -> tuple[str, dict[str, str], Any]:
        endpoint, rules = self._target.endpoint, self._target.rules
        steering = [
            each for each in rules.affinity if re.match(r"headers\.|prompt_cache_key", each)
        ]
        steering = steering[: {"none": 0, "strongest": 1, "all": None}[probe.affinity]]
        marked = rules.entries == "markers"
        first, *rest = probe.messages
        conversation = Conversation(
            model=self._target.model,
            system=probe.system or endpoint.system,
            tools=probe.tools,
            messages=(
                replace(first, marker=BreakpointOptions(probe.ttl) if marked else None),
                *rest,
            ),
            cache_key=probe.prefix if "prompt_cache_key" in steering else None,
            cache_ttl=None if marked else probe.ttl,
            max_output=None if "max_output_tokens" in rules.refuses else endpoint.max_output,
            effort=endpoint.effort,
            stream=endpoint.stream,
        )
        body = write_request(endpoint.format, conversation, endpoint.cloud)
        if probe.diagnose:
            body["diagnostics"] = {"previous_message_id": probe.previous_id}
        path = endpoint.path.format(quote(conversation.model, safe="@"))
        path = path or request_path(endpoint.format, conversation, endpoint.cloud)
        named = [each.removeprefix("headers.") for each in steering if each.startswith("headers.")]
        return (
            self._access.url + path,
            self._access.headers | dict.fromkeys(named, probe.prefix),
            body,
        )

    def _read_answer(
        self, probe: Probe, sample: Sample, response: httpx.Response, content: bytes
    ) -> Sample | Failure:
        format, status = self._target.endpoint.format, response.status_code
        reader = ReplyReader(Route(format), response.headers.get("content-type", ""))
        reader.feed(content)
        facts = reader.response()
        usage = read_usage(format, facts.usage or {})
        if response.is_success and usage and not facts.error:
            sample = replace(sample, **asdict(usage))
            if not probe.diagnose:
                return sample
            diagnosis = self._quoted(_diagnosis(reader.raw_diagnostics()))
            return replace(sample, reply_id=self._quoted(facts.id or ""), diagnosis=diagnosis)

        text = content.decode(errors="replace")
        message = dig(facts.error, "message") or facts.error or text
        said = f"{status}: {self._quoted(text_of(message))}"
        if 300 <= status < 400:
            return Failure(cause=f"the host redirects ({status}), and a key follows no redirect")
        if response.is_success and not facts.error:
            return Failure(cause="the host's reply has no token counts")
        if status == 401 and not self._access.has_key:
            return Failure(cause=f"the host wants a key, and {OWN_KEY} is not set ({said})")
        if status in _CAUSES or (status < 500 and _NO_CREDIT.search(text)):
            return Failure(cause=f"{_CAUSES.get(status, _CAUSES[402])} ({said})")
        if status in (400, 422) and probe.may_be_refused:
            return replace(sample, refusal=said)
        if 400 <= status < 500 and status not in (408, 429):
            return Failure(cause=f"the host refused the request ({said})")
        return Failure(
            cause=f"the host is {'limiting the rate' if status == 429 else 'failing'} ({said})",
            passing=True,
            retry_after_s=_retry_after(response.headers.get("retry-after", ""), self._now()),
            reached_cache=status != 429,
        )

    def _quoted(self, text: str) -> str:
        words = " ".join(text[: 20 * _MAX_QUOTE].encode(errors="replace").decode().split())
        return self._access.scrubbed(words)[:_MAX_QUOTE]


def _diagnosis(diagnostics: Any) -> str:
    if diagnostics is msgspec.UNSET or diagnostics is None:
        return "none" if diagnostics is None else "absent"
    return str(dig(diagnostics, "cache_miss_reason", "type") or "pending")


def _retry_after(header: str, now: float) -> float | None:
    """The header gives seconds or a date."""
    with suppress(ValueError):
        return max(float(header), 0) if math.isfinite(float(header)) else None
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(header).timestamp() - now, 0)
    return None

"""Which cache key a call carries. Each follows from stored state, and so survives a restart."""

import hashlib
import json
from typing import Literal

from msgspec import Struct

from cacheproof.engine.policy.keys import COMPACT, LONGEST_KEY, SUBAGENT, fit_key, short_hash
from cacheproof.engine.session.compaction import summary_in
from cacheproof.engine.session.endpoint import Endpoint
from cacheproof.engine.session.overrides import Decision
from cacheproof.engine.session.tools import up_to_search
from cacheproof.engine.session.transcript import Transcript
from cacheproof.wire.formats.messages import Conversation

Purpose = Literal["turn", "plan", "summary", "separate-summary"]
"""A `summary` repeats the live prefix, and a `separate-summary` has a prompt of its own."""

_VERIFIED = {
    ("openai", "openai-responses", "https://api.openai.com/v1"),
    ("openrouter", "openai-chat", "https://openrouter.ai/api/v1"),
}


class Caller(Struct, frozen=True):
    transcript: Transcript
    """For a sub-agent, that of the session which it works for."""
    purpose: Purpose = "turn"
    sub_agent: bool = False

    @property
    def name(self) -> str:
        return self.transcript.id + SUBAGENT * self.sub_agent


def lineage_key(transcript: Transcript) -> str:
    """The session's id and, once it is compacted, a hash of the summary that it starts with."""
    summary = summary_in(transcript.messages)
    if summary is None:
        return transcript.id
    return f"{transcript.id}~{short_hash(f'{summary}:{transcript.generation}')[:8]}"


def cache_key(
    decision: Decision, caller: Caller, endpoint: Endpoint, conversation: Conversation
) -> str | None:
    if decision.managed and not endpoint.is_chatgpt:
        verified = (endpoint.provider, endpoint.format, endpoint.base_url.rstrip("/")) in _VERIFIED
        if not (verified and endpoint.account):
            return None
        return _managed_key(decision, caller, endpoint, conversation)
    if decision.mode == "off" or endpoint.format != "openai-responses":
        return None
    if caller.purpose == "separate-summary":
        return fit_key(caller.name + COMPACT)
    if decision.mode == "smart" and not decision.managed:
        return fit_key(lineage_key(caller.transcript) + SUBAGENT * caller.sub_agent)
    return fit_key(caller.name)


def key_headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    if key is None or endpoint.format != "openai-responses":
        return {}
    # The ChatGPT backend routes by this header, and reports differ on which spelling it heeds.
    return dict.fromkeys(["session_id", *["session-id"] * endpoint.is_chatgpt], key)


def _managed_key(
    decision: Decision, caller: Caller, endpoint: Endpoint, conversation: Conversation
) -> str:
    """Equal for all calls that can share a prefix, in one session or in a whole project."""
    transcript = caller.transcript
    facts = [
        [endpoint.account, endpoint.base_url.rstrip("/"), endpoint.provider, endpoint.model],
        [transcript.project, transcript.id if decision.scope == "session" else None],
        [caller.sub_agent, transcript.generation],
        [conversation.system, conversation.effort, conversation.max_output],
        [[tool.name, tool.description, tool.schema] for tool in up_to_search(conversation.tools)],
    ]
    return f"mc:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()}"[:LONGEST_KEY]

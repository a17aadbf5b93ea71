"""The kinds of recording other than our own trace, in the order in which they are tried."""

from cacheproof.conformance.traces.importers import cassettes
from cacheproof.conformance.traces.importers.importer import Importer
from cacheproof.conformance.traces.importers.logs import (
    bedrock,
    claude_code,
    codex,
    helicone,
    langfuse,
    litellm,
    spans,
    usage_lines,
)

IMPORTERS = [
    Importer(
        "cassette",
        cassettes.recognises,
        lambda notes: lambda interaction: cassettes.read(interaction, notes),
        parts=("interaction", cassettes.interactions_in),
    ),
    Importer(
        "OpenTelemetry spans",
        spans.recognises,
        lambda notes: spans.read,
        spans.DROPS,
        parts=("span", spans.spans_in),
    ),
    Importer("a Langfuse export", langfuse.recognises, lambda notes: langfuse.read, langfuse.DROPS),
    Importer("a LiteLLM log", litellm.recognises, lambda notes: litellm.read, litellm.DROPS),
    Importer("a Bedrock log", bedrock.recognises, lambda notes: bedrock.read, bedrock.DROPS),
    Importer("a Helicone export", helicone.recognises, lambda notes: helicone.read, helicone.DROPS),
    Importer(
        "a Claude Code transcript",
        claude_code.recognises,
        lambda notes: claude_code.ClaudeCodeTranscript().read,
        claude_code.DROPS,
        is_whole_session=True,
    ),
    Importer(
        "a Codex rollout",
        codex.recognises,
        lambda notes: codex.Rollout().read,
        codex.DROPS,
        is_whole_session=True,
    ),
    Importer(
        "a usage log", usage_lines.recognises, lambda notes: usage_lines.read, usage_lines.DROPS
    ),
]

"""Writes the spans of a few conversations into a folder: `python make_spans.py FOLDER`."""

import json
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import anthropic
import openai
from google.protobuf.json_format import MessageToDict
from openinference.instrumentation import anthropic as openinference_anthropic
from openinference.instrumentation import openai as openinference_openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation import anthropic as openllmetry_anthropic
from opentelemetry.instrumentation import openai as openllmetry_openai
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from cacheproof.fakes.host import Host
from cacheproof.fakes.server import Server

LIBRARIES = {
    "openinference": (openinference_anthropic, openinference_openai),
    "openllmetry": (openllmetry_anthropic, openllmetry_openai),
}
RULES = " ".join(f"Rule {n} is that parcel {n * 7} goes first." for n in range(600))
TOOL, SCHEMA = {"name": "track", "description": "Finds a parcel."}, {"type": "object"}


@cache
def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="k")


@cache
def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="k")


def messages(url, system, turn, stream):
    history = [{"role": "user", "content": "Where are my parcels?"}]
    for n in range(turn):
        call = {"type": "tool_use", "id": f"c{n}", "name": "track", "input": {"n": n}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": "At the hub."}
        history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    reply = claude(url).messages.create(
        model="claude-sonnet-4-6",
        max_tokens=99,
        tools=[TOOL | {"input_schema": SCHEMA}],
        system=system,
        messages=history,
        cache_control={"type": "ephemeral", "ttl": "1h"},
        stream=stream,
    )
    usage = (list(reply)[0].message if stream else reply).usage  # noqa: RUF015
    read = usage.cache_read_input_tokens
    return usage.input_tokens + usage.cache_creation_input_tokens + read, read


def chat(url, system, turn, stream):
    history = [{"role": "system", "content": system}, {"role": "user", "content": "Where?"}]
    for n in range(turn):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "track", "arguments": "{}"}}
        history.append({"role": "assistant", "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": f"c{n}", "content": "At the hub."})
    reply = gpt(url).chat.completions.create(
        model="gpt-5.6",
        tools=[{"type": "function", "function": TOOL | {"parameters": SCHEMA}}],
        messages=history,
        **{"stream": True, "stream_options": {"include_usage": True}} if stream else {},
    )
    usage = (list(reply)[-1] if stream else reply).usage
    return usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens


def responses(url, system, turn, stream):
    history = [{"role": "user", "content": "Where?"}]
    for n in range(turn):
        history.append(
            {"type": "function_call", "call_id": f"c{n}", "name": "track", "arguments": "{}"}
        )
        history.append(
            {"type": "function_call_output", "call_id": f"c{n}", "output": "At the hub."}
        )
    reply = gpt(url).responses.create(
        model="gpt-5.6",
        tools=[{"type": "function", "parameters": SCHEMA} | TOOL],
        instructions=system,
        input=history,
        stream=stream,
    )
    usage = (list(reply)[-1].response if stream else reply).usage
    return usage.input_tokens, usage.input_tokens_details.cached_tokens


def save(exporter, path):
    def otlp(spans):
        return json.dumps(MessageToDict(encode_spans(spans), use_integers_for_enums=True))

    spans = exporter.get_finished_spans()
    exporter.clear()
    path.with_suffix(".json").write_text(otlp(spans))
    path.with_suffix(".jsonl").write_text("\n".join(otlp([span]) for span in spans))
    path.with_suffix(".console").write_text("\n".join(span.to_json() for span in spans))


def record(url, library, exporter, folder):
    for api in (messages, chat, responses):
        for habit in ("healthy", "clock"):
            name, usages = f"{library}-{api.__name__}-{habit}", []
            for turn in range(3):
                clock = f"It is 10:0{turn}. " if habit == "clock" else ""
                usages.append(api(url, f"{name}. {clock}{RULES}", turn, stream=turn == 1))
            save(exporter, folder / name)
            (folder / f"{name}.usage").write_text(json.dumps(usages))
    with suppress(anthropic.BadRequestError):
        too_many_markers = {
            "role": "user",
            "content": [{"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"}}]
            * 5,
        }
        claude(url).messages.create(
            model="claude-sonnet-4-6", max_tokens=9, messages=[too_many_markers]
        )
    save(exporter, folder / f"{library}-failed")


def main(folder):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)  # With this, Anthropic's SDK makes a span of its own.
    for library, (for_anthropic, for_openai) in LIBRARIES.items():
        instrumentors = [for_anthropic.AnthropicInstrumentor(), for_openai.OpenAIInstrumentor()]
        for instrumentor in instrumentors:
            instrumentor.instrument()
        with Server(Host()) as server:
            record(server.url, library, exporter, folder)
        for instrumentor in instrumentors:
            instrumentor.uninstrument()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

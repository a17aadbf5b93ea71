"""One conversation with Claude, as each gateway and agent logs it."""

import json
from datetime import UTC, datetime

from cacheproof.fakes.host import Host
from tests.conformance.traces.helpers import URL, chat


def calls(clock=False):
    """Each has a time, a request, and the fake host's reply."""
    host = Host()
    for line in chat(3, clock):
        answer = host.handle("POST", URL, {}, json.dumps(line["body"]).encode())
        reply = json.loads(b"".join(answer.chunks))
        text = f"Parcel {len(line['body']['messages']) // 2} is on its way."
        yield line["ts"], line["body"], reply | {"content": [{"type": "text", "text": text}]}


def iso(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()


def counts(reply):
    """Uncached, read and written."""
    usage = reply["usage"]
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return [usage[name] for name in names]


def litellm_usage(reply):
    _, read, write = counts(reply)
    details = {"cached_tokens": read, "cache_write_tokens": write}
    return {"prompt_tokens": sum(counts(reply)), "prompt_tokens_details": details}


def litellm_payload(ts, body, reply):
    return {
        "id": reply["id"],
        "call_type": "anthropic_messages",
        "status": "success",
        "startTime": ts,
        "endTime": ts + 2,
        "custom_llm_provider": "anthropic",
        "model": "anthropic/" + body["model"],
        "model_group": "smart",
        "model_id": "east",
        "metadata": {"usage_object": litellm_usage(reply), "user_api_key_team_alias": "search"},
        "request_tags": ["User-Agent: Anthropic", "prod"],
        "messages": [{"role": "system", "content": body["system"][0]["text"]}, *body["messages"]],
        "model_parameters": {"cache_control": body["cache_control"]},
    }


def litellm_spend(ts, body, reply):
    return {
        "request_id": reply["id"],
        "call_type": "anthropic_messages",
        "cache_hit": "None",
        "startTime": iso(ts).replace("T", " "),
        "model": body["model"],
        "team_id": "search",
        "metadata": json.dumps({"usage_object": litellm_usage(reply)}),
        "messages": "{}",
        "proxy_server_request": json.dumps(
            body | {"model": "smart", "litellm_metadata": {"t": ts}}
        ),
    }


def bedrock(ts, body, reply):
    uncached, read, write = counts(reply)
    sent = {name: value for name, value in body.items() if name != "model"}
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": iso(ts),
        "accountId": "1",
        "region": "us-east-1",
        "requestId": reply["id"],
        "operation": "InvokeModelWithResponseStream",
        "modelId": "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic." + body["model"],
        "requestMetadata": {"team": "search"},
        "input": {
            "inputBodyJson": sent | {"anthropic_version": "bedrock-2023-05-31"},
            "inputTokenCount": uncached,
            "cacheReadInputTokenCount": read,
            "cacheWriteInputTokenCount": write,
        },
        "output": {"outputBodyJson": [{"type": "message_start", "message": reply}]},
    }


def helicone(ts, body, reply):
    return {
        "request_created_at": iso(ts),
        "target_url": URL,
        "response_status": 200,
        "request_properties": {"Helicone-Session-Id": "s", "Team": "search"},
        "request_body": body,
        "response_body": reply,
    }


def langfuse(ts, body, reply):
    names = ("input", "input_cached_tokens", "input_cache_creation")
    return {
        "type": "GENERATION",
        "trace_id": reply["id"],
        "start_time": iso(ts)[:19].replace("T", " "),
        "end_time": iso(ts + 1.5),
        "provided_model_name": body["model"],
        "input": json.dumps([{"role": "system", "content": body["system"]}, *body["messages"]]),
        "usage_details": dict(zip(names, counts(reply), strict=True)),
    }


def langfuse_api(*call):
    names = {
        "trace_id": "traceId",
        "start_time": "startTime",
        "provided_model_name": "model",
        "usage_details": "usageDetails",
    }
    return {names.get(name, name): value for name, value in langfuse(*call).items()}


ROWS = {
    row.__name__: row
    for row in (litellm_payload, litellm_spend, bedrock, helicone, langfuse, langfuse_api)
}


def claude_code(calls, with_requests=True):
    """As one process writes it: each request keeps the messages of the one before."""
    for turn, (ts, body, reply) in enumerate(calls):
        common = {"sessionId": "s", "timestamp": iso(ts), "cwd": "/work"}
        yield common | {"type": "user", "message": body["messages"][-1]}
        if with_requests:
            system = [{"type": "text", "text": body["system"][0]["text"]}]
            yield {"type": "api-request-shape", "shapeHash": str(ts), "shape": {"system": system}}
            if turn == 1:  # The other messages are as their lines have them.
                yield {"type": "api-request-blob", "hash": "user 1", "message": body["messages"][2]}
            paths = [["system", 0], ["messages", 2 * turn, "content", 0]]
            yield common | {
                "type": "api-request",
                "id": str(turn),
                "shapeHash": str(ts),
                "params": {"model": body["model"], "betas": ["a", "b"], "max_tokens": 9},
                "base": str(turn - 1),
                "keep": max(2 * turn - 1, 0),
                "tail": [f"reply {turn}", f"user {turn}"] if turn else ["user 0"],
                "cacheControl": [{"path": path, "value": body["cache_control"]} for path in paths],
            }
        for block in ({"type": "text", "text": "Let me see."}, *reply["content"]):
            message = reply | {"content": [block]}
            yield common | {"type": "assistant", "requestRef": str(turn), "message": message}


def codex(efforts):
    def line(kind, **payload):
        return {"timestamp": iso(1798695885 + turn), "type": kind, "payload": payload}

    turn = 0
    yield line("session_meta", id="s", cwd="/work", base_instructions={"text": "Rules. " * 3000})
    for turn, effort in enumerate(efforts):
        read = 4992 if turn and effort == efforts[turn - 1] else 0
        usage = {"input_tokens": 5000 + turn * 20, "cached_input_tokens": read, "output_tokens": 5}
        yield line("turn_context", model="gpt-5.5", effort=effort)
        yield line("response_item", type="message", role="user", content=f"Question {turn}?")
        yield line("response_item", type="message", role="assistant", content=f"Reply {turn}.")
        yield line("token_usage_record", response_id=f"resp_{turn}", usage=usage)
        yield line("event_msg", type="token_count", info={"last_token_usage": usage})

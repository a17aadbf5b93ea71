"""The logs of coding agents: real samples, and made-up ones for what those do not show."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cacheproof.conformance.traces import Recordings, TraceWriter, read_exchanges
from cacheproof.conformance.traces.home import agent_logs
from cacheproof.fakes.cache.rulebook import Rulebook
from tests.conformance.traces.helpers import TS, jsonl, read
from tests.conformance.traces.importers import logs
from tests.conformance.traces.test_recordings import fill, use_workers

SAMPLES = Path(__file__).with_name("samples")
PLACES = {
    "claude-code.jsonl": ".claude/projects/shop/a.jsonl",
    "claude-code-fork.jsonl": ".claude/projects/shop/0.jsonl",
    "pi.jsonl": ".pi/agent/sessions/shop/a.jsonl",
    "pi-fork.jsonl": ".pi/agent/sessions/shop/b.jsonl",
    "gemini-cli.jsonl": ".gemini/tmp/shop/chats/session-a.jsonl",
}
# Each call's tokens and those that it read, as the fake hosts reported them.
REPORTED = {
    "Claude Code": [(19138, 0), (19176, 19135), (19214, 19173)],
    "pi": [(1669, 0), (1744, 1666), (1773, 1741), (1847, 1770), (1837, 0), (1912, 0)],
    "Gemini CLI": [(8675, 0), (8740, 8672), (8753, 8701), (8818, 8750)],
    "OpenCode": [(8063, 0), (8151, 8060), (8479, 0), (8567, 8476), (8727, 0), (8815, 8724)],
}


@pytest.fixture
def home(tmp_path):
    fill(tmp_path, {place: (SAMPLES / name).read_text() for name, place in PLACES.items()})
    database = tmp_path / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    with closing(sqlite3.connect(database)) as made:
        made.executescript((SAMPLES / "opencode.sql").read_text())
    return tmp_path


def calls_in(*paths, **options):
    recordings = Recordings(paths, **options)
    calls = recordings.in_time_order(list)
    assert [each.problem for each in recordings if each.problem] == []
    return calls


def sizes(calls):
    return [(call.usage.total, call.usage.read) for call in calls]


def events(calls):
    return [sorted(call.context.events - {"user-turn"}) for call in calls]


@pytest.mark.parametrize("agent", REPORTED)
def test_an_agents_calls_are_found_in_the_home_folder_and_counted_once(home, agent):
    calls = calls_in(*agent_logs(home, {})[agent])
    assert sizes(calls) == REPORTED[agent]
    assert {call.context.client for call in calls} == {agent}


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("Claude Code", [[], [], ["fork"]]),
        ("pi", [[], [], [], [], ["fork", "model-change"], []]),
        ("Gemini CLI", [[], [], ["resume"], []]),
        ("OpenCode", [[], [], ["mode-change"], [], ["fork", "mode-change"], []]),
    ],
)
def test_what_happened_before_each_call(home, agent, expected):
    calls = calls_in(*agent_logs(home, {})[agent])
    assert events(calls) == expected
    forks = [call for call in calls if "fork" in call.context.events]
    assert all(c.context.parent == calls[0].conversation != c.conversation for c in forks)


def test_a_variable_moves_an_agents_folder_and_a_missing_one_is_left_out(home):
    (home / "elsewhere/sessions").mkdir(parents=True)
    assert "Codex" not in agent_logs(home, {})
    found = agent_logs(home, {"CODEX_HOME": str(home / "elsewhere")})
    assert found["Codex"] == [home / "elsewhere/sessions"]


def test_an_empty_transcript_and_a_tools_output_are_no_calls(home):
    project = home / ".claude/projects/shop"
    other = (SAMPLES / "pi.jsonl").read_text()
    fill(project, {"agent-a1.jsonl": "", "a/tool-results/printed.txt": other})
    assert sizes(calls_in(project)) == REPORTED["Claude Code"]


def test_workers_give_the_same_calls(home, monkeypatch):
    paths = [path for found in agent_logs(home, {}).values() for path in found]
    alone = calls_in(*paths)
    use_workers(monkeypatch)
    assert calls_in(*paths) == alone


def test_the_logs_of_all_agents_joined_in_one_file(tmp_path):
    joined = tmp_path / "all.jsonl"
    joined.write_text("".join((SAMPLES / name).read_text() for name in PLACES))
    expected = [*REPORTED["pi"], *REPORTED["Gemini CLI"], *REPORTED["Claude Code"]]
    assert sizes(calls_in(joined)) == expected


def test_claude_codes_telemetry_alone_and_beside_its_transcripts(home):
    telemetry = shutil.copy(SAMPLES / "claude-code-otlp.jsonl", home)
    alone = calls_in(Path(telemetry))
    assert sizes(alone) == REPORTED["Claude Code"]
    assert (alone[0].usage.write, alone[0].context.version) == (19135, "2.1.358")
    assert sizes(calls_in(Path(telemetry), home / ".claude")) == REPORTED["Claude Code"]


def test_a_session_that_is_written_as_a_trace_keeps_its_usage(tmp_path):
    with TraceWriter(tmp_path / "trace.jsonl") as writer:
        for call in (calls := list(read_exchanges(SAMPLES / "pi.jsonl"))):
            writer.write(call)
    assert [c.usage for c in read_exchanges(tmp_path / "trace.jsonl")] == [c.usage for c in calls]


def test_an_older_gemini_cli_writes_one_document(tmp_path):
    header, *lines = map(json.loads, (SAMPLES / "gemini-cli.jsonl").read_text().splitlines())
    messages = list({line["id"]: line for line in lines if "id" in line}.values())
    calls, _ = read(tmp_path, json.dumps(header | {"messages": messages}, indent=2))
    assert sizes(calls) == REPORTED["Gemini CLI"]


def test_an_older_opencode_writes_a_file_for_each_message(home):
    folder = home / ".local/share/opencode"
    with closing(sqlite3.connect(folder / "opencode.db")) as database:
        for name, session, data in database.execute("SELECT id, session_id, data FROM message"):
            text = json.dumps(json.loads(data) | {"id": name, "sessionID": session}, indent=2)
            fill(folder, {f"storage/message/{session}/{name}.json": text})
    assert sizes(calls_in(folder / "storage")) == REPORTED["OpenCode"]
    assert sizes(calls_in(*agent_logs(home, {})["OpenCode"])) == REPORTED["OpenCode"]


def claude(turn, **fields):
    usage = {"input_tokens": 1000 + turn}
    message = {"id": f"msg_{turn}", "model": "claude-opus-4-6", "usage": usage}
    line = {"type": "assistant", "sessionId": "s", "timestamp": logs.iso(TS + turn), "version": "1"}
    return line | {"message": message | fields.pop("message", {})} | fields


def said(text):
    return {"type": "user", "sessionId": "s", "message": {"content": text}}


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ({"type": "system", "sessionId": "s", "subtype": "compact_boundary"}, ["compaction"]),
        ({"type": "system", "sessionId": "s", "subtype": "microcompact_boundary"}, ["pruning"]),
        (said("<command-name>/exit</command-name>"), ["resume"]),
        (said("<command-message>review</command-message>"), ["command"]),
        (said([{"type": "text", "text": "[Request interrupted by user]"}]), ["interruption"]),
        (claude(0, message={"content": [{"type": "tool_use", "name": "Skill"}]}), ["skill"]),
        (said("Go on."), []),
        ({"type": "new-kind", "sessionId": "s", "message": 7}, []),
    ],
)
def test_what_a_claude_code_transcript_shows_between_two_calls(tmp_path, between, expected):
    calls, _ = read(tmp_path, jsonl(claude(0), between, claude(1), claude(2)))
    assert events(calls) == [[], expected, []]
    assert {call.conversation for call in calls} == {"s"}


def test_a_replys_last_line_gives_its_tariff_and_the_providers_reason(tmp_path):
    last = {
        "usage": {"input_tokens": 1001, "output_tokens": 9, "speed": "fast"},
        "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}},
    }
    lines = claude(0), claude(1, version="2"), claude(1, version="2", message=last)
    [_, call], _ = read(tmp_path, jsonl(*lines))
    assert (call.usage.output, call.tariff.speed) == (9, "fast")
    assert (call.context.miss_reason, events([call])) == ("tools_changed", [["resume", "upgrade"]])


def rollout(name, start, totals, **session):
    """Codex's lines for a turn with each of the running `totals`, a minute apart."""
    yield {"timestamp": start, "type": "session_meta", "payload": {"id": name, **session}}
    for turn, total in enumerate(totals, 1):
        last = {"input_tokens": total // 2, "cached_input_tokens": 0}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total}}
        for kind, payload in [
            ("turn_context", {"model": "gpt-5.5"}),
            ("response_item", {"type": "message", "role": "user"}),
            ("response_item", {"type": "message", "role": "assistant"}),
            ("event_msg", {"type": "token_count", "info": info}),
        ]:
            yield {"timestamp": start + 60 * turn, "type": kind, "payload": payload}


@pytest.mark.parametrize("with_parent", [True, False])
def test_a_codex_fork_does_not_pay_for_its_parents_calls(tmp_path, with_parent):
    parent = list(rollout("p", TS, [2000, 4000]))
    header, *own = rollout("f", TS + 900, [6000], forked_from_id="p")
    copied = [line | {"timestamp": TS + 900 + n / 1000} for n, line in enumerate(parent)]
    fill(tmp_path, {"fork.jsonl": jsonl(header, *copied, *own)})
    if with_parent:
        fill(tmp_path, {"parent.jsonl": jsonl(*parent)})
    *earlier, call = calls_in(tmp_path)
    assert sizes([*earlier, call]) == [(1000, 0), (2000, 0)] * with_parent + [(3000, 0)]
    assert (call.conversation, call.context.parent, events([call])) == ("f", "p", [["fork"]])


def test_codex_on_a_plan_and_the_priority_tier(tmp_path):
    lines = list(rollout("s", TS, [2000, 4000]))
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    lines.insert(5, lines[4] | {"payload": settings})
    lines[-1]["payload"]["rate_limits"] = {"plan_type": "team"}
    calls, _ = read(tmp_path, jsonl(*lines))
    assert [call.tariff.service_tier for call in calls] == [None, "priority"]
    providers = {Rulebook().provider_for(c.url, "openai-responses", "gpt-5.5") for c in calls}
    assert providers == {"chatgpt"}


def test_codex_can_be_read_as_usage_alone(tmp_path):
    fill(tmp_path, {"a.jsonl": jsonl(*rollout("s", TS, [2000]))})
    assert "body" not in calls_in(tmp_path)[0].unrecorded
    assert calls_in(tmp_path, usage_only=True)[0].unrecorded == {"body"}


def test_a_sub_agent_is_a_conversation_of_its_own_with_its_kind(tmp_path):
    files = {
        "s/subagents/agent-a.jsonl": jsonl(claude(1, agentId="a", isSidechain=True)),
        "s/subagents/agent-a.meta.json": json.dumps({"agentType": "Explore"}),
    }
    fill(tmp_path, files | {"s.jsonl": jsonl(claude(0))})
    found = [(c.conversation, c.context.sub_agent, c.context.parent) for c in calls_in(tmp_path)]
    assert found == [("s", None, None), ("s/a", "Explore", "s")]


def test_gemini_cli_counts_may_be_text_and_a_reply_without_one_is_named(tmp_path):
    reply = {"type": "gemini", "timestamp": logs.iso(TS), "model": "gemini-2.5-pro"}
    counts = {"input": "9000", "cached": "8000"}, {"input": None, "cached": 8000}
    fill(tmp_path, {"chat.jsonl": jsonl(*(reply | {"tokens": each} for each in counts))})
    recordings = Recordings([tmp_path])
    assert sizes(recordings.in_time_order(list)) == [(9000, 8000)]
    (recording,) = recordings
    assert "line 2: its reply has no count" in recording.problem

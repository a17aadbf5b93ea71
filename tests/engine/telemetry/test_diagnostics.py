import json
import logging
import re

import pytest

from cacheproof.engine import betas_hash
from tests.engine.helpers import Bench, body_of, chat, post

MODEL = "claude-sonnet-4-6"
BETA = "cache-diagnosis-2026-04-07"
USAGE = {
    "input_tokens": 3,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 50,
    "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 30},
}


def message(number=1, **fields):
    content = [{"type": "text", "text": "A private answer."}]
    return {"id": f"msg_{number}", "model": MODEL, "content": content, "usage": USAGE} | fields


def missed(reason, **more):
    return {"cache_miss_reason": {"type": reason, **more}}


def marked(ttl=None):
    marker = {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})
    return [{"type": "text", "text": "Hi", "cache_control": marker}]


class Desk(Bench):
    def __init__(self, folder, **settings):
        self.log = folder / "diagnostics.log"
        super().__init__(folder, diagnostics={"enabled": True, "logFile": str(self.log)} | settings)

    def ask(self, reply, headers=None, fields=None, **context):
        body = {"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]} | (fields or {})
        request = post("/v1/messages", body, headers)
        return self.send(request, reply, **{"provider": "anthropic"} | context)

    def lines(self, prefix="MC-CACHE-DIAG "):
        self.records()
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [json.loads(line[len(prefix) :]) for line in lines if line.startswith(prefix)]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def previous(request):
    return body_of(request)["diagnostics"]["previous_message_id"]


def test_the_hash_is_xxhash64_of_the_sorted_list():
    assert betas_hash([]) == "ef46db3751d8e999"  # xxHash's own vectors, for "" and "abc"
    assert betas_hash(["abc"]) == "44bc2cf5ad770999"
    assert betas_hash(["y", "Z", "x"]) == betas_hash(["Z,x,y"])


def test_each_session_has_its_chain(desk):
    sent = [desk.ask(message(n), session=session) for n, session in enumerate("aaba")]
    assert [previous(request) for request in sent] == [None, "msg_0", None, "msg_1"]
    assert sent[0].headers == {}


def test_a_record_has_every_field(desk):
    reply = message(
        model=f"{MODEL}-20260101", diagnostics=missed("x", cache_missed_input_tokens=77)
    )
    desk.ask(reply, {"anthropic-beta": "b, a,b"}, {"system": marked("1h")}, parent="s0")
    assert desk.lines() == [
        {
            "v": 2,
            "source": "turn",
            "synthetic": False,
            "account_id": "default",
            "betas_hash": betas_hash(["a", "b"]),
            "requested_model": MODEL,
            "session_id": "s1",
            "ts_ms_received": desk.now * 1000,
            "model": f"{MODEL}-20260101",
            "is_subagent": True,
            "ttl_sent": "1h",
            "cache_read": 900,
            "cache_creation": 50,
            "input_tokens": 3,
            "ephemeral_5m_tokens": 20,
            "ephemeral_1h_tokens": 30,
            "message_id": "msg_1",
            "previous_message_id": None,
            "diag_state": "populated",
            "miss_reason": "x",
            "cache_missed_input_tokens": 77,
        }
    ]


def test_the_four_states(desk):
    for said in (None, {"cache_miss_reason": None}, missed("unavailable")):
        desk.ask(message(diagnostics=said))
    desk.ask(message())
    states = [line["diag_state"] for line in desk.lines()]
    assert states == ["server_null", "pending", "populated", "absent"]
    assert not {"requested_model", "miss_reason"} & set(desk.lines()[0])


@pytest.mark.parametrize(
    "fields",
    [
        {"id": ""},
        {"model": None},
        {"usage": USAGE | {"input_tokens": -1}},
        {"usage": USAGE | {"cache_read_input_tokens": "9"}},
        {"usage": USAGE | {"cache_creation_input_tokens": True}},
        {"usage": USAGE | {"cache_creation": None}},
        {"diagnostics": {}},
        {"diagnostics": "none"},
        {"diagnostics": missed("")},
        {"diagnostics": missed("x", cache_missed_input_tokens="many")},
        {"error": {"type": "overloaded_error"}},
        {"status": 529},
    ],
)
def test_a_malformed_reply_gives_no_record_and_leaves_the_chain(desk, fields):
    desk.ask(message(1))
    desk.ask(message(2, **fields), status=fields.get("status", 200))
    assert previous(desk.ask(None)) == "msg_1"
    assert len(desk.lines()) == 1


@pytest.mark.parametrize(
    ("fields", "ttl"),
    [
        ({}, None),
        ({"tools": marked("1h")}, "1h"),
        ({"system": marked("1h"), "messages": [{"role": "user", "content": marked()}]}, "5m"),
        ({"system": marked("1h"), "messages": [{"role": "user", "content": marked("2h")}]}, "1h"),
        ({"system": marked("1h"), "cache_control": {"type": "ephemeral"}}, "5m"),
    ],
)
def test_ttl_sent_is_that_of_the_last_valid_breakpoint(desk, fields, ttl):
    desk.ask(message(), fields=fields)
    assert desk.lines()[0]["ttl_sent"] == ttl


def test_the_source_decides_synthetic(desk):
    for source in ("turn", "start", "prewarm_cachekeep", "some_day"):
        desk.ask(message(), source=source)
    assert [line["synthetic"] for line in desk.lines()] == [False, True, True, False]


def test_each_list_of_betas_is_announced_once(tmp_path):
    desk = Desk(tmp_path, betaHeader=True)
    given = ({}, {"anthropic-beta": BETA}, {"Anthropic-Beta": "z"})
    sent = [desk.ask(message(), headers).headers for headers in given]
    assert sent == [{"anthropic-beta": betas} for betas in (BETA, BETA, f"z,{BETA}")]
    assert desk.lines("MC-CACHE-DIAG-BETAS ") == [
        {"hash": betas_hash(betas), "betas": betas} for betas in ([BETA], [BETA, "z"])
    ]


def test_records_are_logged_at_debug_level_only(desk, caplog):
    for level in (logging.INFO, logging.DEBUG):
        with caplog.at_level(level, "cacheproof.engine.diagnostics"):
            desk.ask(message())
        assert caplog.text.count("MC-CACHE-DIAG {") == (level == logging.DEBUG)


@pytest.mark.parametrize(("gap", "warned"), [(0, True), (299.999, True), (300, False), (-1, False)])
def test_the_short_gap_canary(desk, caplog, gap, warned):
    desk.ask(message(1))
    desk.now += gap
    desk.ask(message(2, diagnostics=missed("previous_message_not_found")))
    ids = {"message_id": "msg_2", "previous_message_id": "msg_1"}
    assert desk.lines("short-gap previous_message_not_found ") == [ids] * warned
    assert [record.levelname for record in caplog.records] == ["WARNING"] * warned


def test_the_clients_own_question_is_kept(desk):
    sent = desk.ask(message(), fields={"diagnostics": {"previous_message_id": "theirs"}})
    assert previous(sent) == desk.lines()[0]["previous_message_id"] == "theirs"


@pytest.mark.parametrize(
    "context", [{"provider": "bedrock"}, {"provider": None}, {"session": None}, {"off": True}]
)
def test_nothing_is_asked_where_it_cannot_be_answered(desk, context):
    assert "diagnostics" not in body_of(desk.ask(message(), **context))
    assert desk.lines() == []


def test_nothing_is_asked_unless_switched_on(tmp_path):
    assert "diagnostics" not in body_of(Desk(tmp_path, enabled=False).ask(message()))


def test_dumps_are_private_and_hold_no_reply_or_key(tmp_path):
    folder = tmp_path / "dumps"
    desk = Desk(tmp_path, dumpDir=str(folder))
    sent = desk.ask(message(), {"x-api-key": "sk-1"}, session="../a b", source="prewarm_cachekeep")
    body, meta, request, response = sorted(folder.iterdir())
    name = r"2027-01-15T08-00-00-000Z-\d{5}-\.\.-a-b-prewarm-cachekeep-direct\.body\.json"
    assert re.fullmatch(name, body.name)
    assert [path.stat().st_mode & 0o077 for path in (folder, body, meta, response)] == [0] * 4
    assert body.read_bytes() == sent.body
    assert "sk-1" not in meta.read_text()
    assert request.name.endswith("-direct.request.json")
    assert json.loads(request.read_text())["method"] == "POST"
    assert "sk-1" not in request.read_text()
    facts = {"status": 200, "id": "msg_1", "model": MODEL, "usage": USAGE, "diagnostics": None}
    assert json.loads(response.read_text()) == facts


def test_a_request_through_the_proxy_is_dumped_as_relayed(tmp_path):
    folder = tmp_path / "dumps"
    desk = Desk(tmp_path, dumpDir=str(folder))
    sent = desk.ask(message(), {"x-api-key": "sk-1"}, relayed=True)
    endings = [path.name.partition("-http-p1-full_sync")[2] for path in sorted(folder.iterdir())]
    assert endings == [".body.json", ".meta.json", ".relay.json", ".response.json"]
    [relay] = (path.read_text() for path in folder.glob("*.relay.json"))
    assert (json.loads(relay)["url"], "sk-1" in relay) == (sent.url, False)


def test_the_oldest_dumps_give_way_and_other_files_stay(tmp_path):
    folder = tmp_path / "dumps"
    folder.mkdir()
    (folder / "0-notes.json").write_text("x" * 5000)
    desk = Desk(tmp_path, dumpDir=str(folder), dumpMaxBytes=2000)
    for session in "abcdefgh":
        desk.send(chat("kimi-k3"), session=session, source="start")
    notes, *dumps = sorted(folder.iterdir())
    assert notes.name == "0-notes.json"
    assert 1000 < sum(path.stat().st_size for path in dumps) <= 2000
    assert "-h-start-" in dumps[-1].name

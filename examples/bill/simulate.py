"""Write a simulated log to try `cacheproof bill` on. Its usage comes from the fake hosts.

python examples/bill/simulate.py simulated.jsonl
cacheproof bill simulated.jsonl --by team
"""

import argparse
import heapq
import json
import random
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from cacheproof import Host
from cacheproof.fakes.clock import Clock

URL = "https://api.anthropic.com/v1/messages"
START = datetime(2026, 11, 2, tzinfo=UTC).timestamp()
MARK = {"cache_control": {"type": "ephemeral"}}
GOODS = ("Parcels", "Pallets", "Letters", "Returns", "Samples", "Spare parts")
PORTS = ("Antwerp", "Bilbao", "Cork", "Gdansk", "Genoa", "Oslo", "Porto", "Riga")


def paperwork(rng, lines):
    return "\n".join(
        f"{rng.choice(GOODS)} of order {rng.randrange(10**6)} leave {rng.choice(PORTS)} from dock"
        f" {rng.randrange(1, 90)} and reach {rng.choice(PORTS)} within {rng.randrange(2, 9)} days."
        for _ in range(lines)
    )


def request(system, history, question, mark=MARK):
    return {
        "model": "claude-sonnet-4-6",
        "max_tokens": 500,
        "system": [{"type": "text", "text": system, **mark}],
        "messages": [
            *history,
            {"role": "user", "content": [{"type": "text", "text": question, **mark}]},
        ],
    }


def chat(rng, now, system_at, turns, pause_s):
    history = []
    for _ in range(turns):
        question = paperwork(rng, 12)
        yield now, request(system_at(now), history, question)
        history.append({"role": "user", "content": question})
        history.append({"role": "assistant", "content": paperwork(rng, 8)})
        now += pause_s * rng.uniform(0.5, 1.5)


def dispatch(rng, now, handbook):
    """Does everything right."""
    return chat(rng, now, lambda _: handbook, turns=rng.randint(4, 14), pause_s=20)


def helpdesk(rng, now, handbook):
    """Puts the time at the top of its system prompt."""

    def system_at(ts):
        return f"The time is {datetime.fromtimestamp(ts, UTC):%H:%M:%S}.\n{handbook}"

    return chat(rng, now, system_at, turns=rng.randint(3, 7), pause_s=45)


def contracts(rng, now, handbook):
    """Waits for a person who reads for a quarter of an hour."""
    return chat(rng, now, lambda _: handbook, turns=rng.randint(4, 10), pause_s=900)


def triage(rng, now, handbook):
    """Asks one question, and sets no breakpoint."""
    yield now, request(handbook, [], paperwork(rng, 5), mark={})


SESSIONS_A_DAY = {dispatch: 100, helpdesk: 110, contracts: 25, triage: 500}


def day(number):
    """Its requests in time order, each with its time and its team. Noon is the busiest."""
    rng, sessions = random.Random(number), []
    for team, count in SESSIONS_A_DAY.items():
        handbook = f"You work in {team.__name__}.\n{paperwork(random.Random(team.__name__), 280)}"
        for _ in range(count):
            start = START + 3600 * (24 * number + rng.triangular(6, 20, 12))
            sessions.append([(ts, team.__name__, body) for ts, body in team(rng, start, handbook)])
    return heapq.merge(*sessions, key=itemgetter(0))


def write(path, days):
    host = Host(clock=Clock(stopped_at=START))
    with path.open("x") as file:
        for number in range(days):
            for ts, team, body in day(number):
                host.clock.advance(max(ts - host.clock.now(), 0))
                answer = host.handle("POST", URL, {}, json.dumps(body).encode())
                usage = json.loads(b"".join(answer.chunks))["usage"]
                line = {"ts": ts, "url": URL, "labels": {"team": team}, "body": body}
                print(json.dumps(line | {"response": {"usage": usage}}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a simulated log.")
    parser.add_argument("file", type=Path, help="a file that does not exist yet")
    parser.add_argument("--days", type=int, default=1)
    options = parser.parse_args()
    if options.file.exists():
        parser.error(f"{options.file} exists")
    write(options.file, options.days)

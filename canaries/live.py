"""A run against a real host: real time, a journal on disk, and a record that is kept."""

import time
from collections.abc import Sequence
from pathlib import Path

import httpx

from cacheproof.canaries.api_keys import Access
from cacheproof.canaries.budget import Budget
from cacheproof.canaries.caller import Caller, ProgressListener, Time
from cacheproof.canaries.client import ProviderClient
from cacheproof.canaries.journal import Journal
from cacheproof.canaries.records import Record, write_records
from cacheproof.canaries.run import execute
from cacheproof.canaries.target import CanaryTarget, is_local

# In short naps, since a long sleep does not count the time for which a laptop was shut.
_WALL = Time(time.time, lambda seconds: time.sleep(min(seconds, 1)))


def measure(
    records: Sequence[Record],
    target: CanaryTarget,
    access: Access,
    budget: Budget,
    journal: Journal,
    progress: ProgressListener,
) -> Path | None:
    """Fill in the records. Once they are complete they take the journal's place, at this path."""
    # A proxy that the environment names must not be handed a local server's key.
    with httpx.Client(trust_env=not is_local(access.url)) as http:
        caller = Caller(
            target,
            ProviderClient(target, access, http, _WALL.now),
            _WALL,
            budget,
            journal,
            progress,
        )
        finished = execute(records, target, caller, journal.seed)
    if not (finished and journal.path):
        return None
    kept = journal.path.with_suffix(".json")
    kept.write_text(write_records(records), "utf-8")
    journal.path.unlink()
    return kept

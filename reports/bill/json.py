"""The bill's record for programs, with the total's figures at the top."""

import json

import msgspec

from cacheproof.bill.record import Bill

SCHEMA = 1


def render(bill: Bill) -> str:
    record = msgspec.to_builtins(bill)
    total = record.pop("total")
    del total["name"]
    # `json` escapes all but ASCII, so a file name that is no valid Unicode cannot spoil the output.
    return json.dumps({"schema": SCHEMA, "requests": 0} | total | record, indent=2) + "\n"

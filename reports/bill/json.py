"""The bill's record for programs, with the total's figures at the top."""

import json

import msgspec

from cacheproof.bill.record import Bill

SCHEMA = 1


def render(bill: Bill) -> str:
    record = msgspec.to_builtins(bill)
    total = record.pop("total")
    del total["name"]
    # Its escapes keep the output valid where a file's name is no Unicode.
    return json.dumps({"schema": SCHEMA, "requests": 0} | total | record, indent=2) + "\n"

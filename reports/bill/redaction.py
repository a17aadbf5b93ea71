"""A bill without prompt text. It is made once, so no renderer can leak what it never saw."""

from msgspec.structs import replace

from cacheproof.bill.record import Bill, Cause, Group
from cacheproof.reports.result.redaction import redact_path


def redact(bill: Bill) -> Bill:
    groups = [_group(group) for group in bill.groups]
    return replace(bill, total=_group(bill.total), groups=groups, redacted=True)


def _group(group: Group) -> Group:
    return replace(group, causes=[_cause(cause) for cause in group.causes])


def _cause(cause: Cause) -> Cause:
    return replace(cause, path=cause.path and redact_path(cause.path), before=None, after=None)

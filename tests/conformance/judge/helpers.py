"""A main conversation, and the calls that go on beside it."""

from cacheproof.wire.cost import cost
from tests.traffic import PRICE, judged, messages, sent, tool_loop, user

MAIN = [messages(tool_loop(n)) for n in range(4)]


def threads(url, *bodies):
    trace = judged(url, *bodies)
    assert [finding for finding in trace.findings if finding.severity == "error"] == []
    return "".join(request.thread[1:] for request in trace.requests)


def named(conversation, url, *bodies):
    return [sent(url, body, conversation=conversation) for body in bodies]


def loud(trace):
    return [finding for finding in trace.findings if finding.severity != "note"]


def spent(trace):
    """What its prompts cost. The items of a batch, which share an index, cost half."""
    usages = [request.reported or request.predicted for request in trace.requests]
    batched = len({request.index for request in trace.requests}) < len(usages)
    return sum(cost(usage, PRICE.with_long_write(2)) for usage in usages) / (2 if batched else 1)


def side_call(system, history):
    return messages(history, system=system, tools=None, marked=False)


def transcript(steps):
    return [user("\n".join(str(message["content"]) for message in tool_loop(steps)))]

"""A main conversation, and the calls that go on beside it."""

from tests.traffic import judged, messages, tool_loop, user

MAIN = [messages(tool_loop(n)) for n in range(4)]


def threads(url, *bodies):
    trace = judged(url, *bodies)
    assert trace.findings == []
    return "".join(request.thread[1:] for request in trace.requests)


def side_call(system, history):
    return messages(history, system=system, tools=None, marked=False)


def transcript(steps):
    return [user("\n".join(str(message["content"]) for message in tool_loop(steps)))]

"""Where requests and replies begin and end on a Responses WebSocket."""

import re

_REQUEST = re.compile(rb'"type"\s*:\s*"response\.create"')
_END = re.compile(rb'"type"\s*:\s*"(?:response\.(?:completed|incomplete|failed)|error)"')


def asks_for_reply(frame: bytes) -> bool:
    return bool(_REQUEST.search(frame))


def ends_reply(frame: bytes) -> bool:
    return bool(_END.search(frame))

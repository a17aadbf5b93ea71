"""Dumps of whole requests, for the owner's eyes only. A reply's content is never among them."""

import re
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import msgspec

from cacheproof.engine.policy.context import Context, Request
from cacheproof.engine.telemetry.log import owner_only
from cacheproof.wire import credentials
from cacheproof.wire.exchange import Response

_TAGS = {"start": "-start", "prewarm_cachekeep": "-prewarm-cachekeep"}
_LONGEST_LABEL = 80
_RELAY = {"transport": "http", "protocol": 1, "mode": "full_sync"}
"""What the format calls a relay that is sent each request whole, as our proxy is."""
_DIRECT, _RELAYED = "direct", "http-p1-full_sync"
_OURS = re.compile(
    rf"\d{{4}}-\d\d-\d\dT[\d-]+Z-\d{{5,}}-.*-(?:{_DIRECT}|{_RELAYED})"
    r"\.(?:body|meta|request|relay|response)\.json"
)
_numbers = count(1)
_json = msgspec.json.encode


class Dumps:
    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder = Path(folder)
        self._max_bytes = max_bytes
        self._room = 0

    def request(self, request: Request, context: Context, now_ms: int) -> str:
        """Write the request as it is sent, and return the name that its files share."""
        when = datetime.fromtimestamp(now_ms // 1000, UTC)
        tag = _TAGS.get(context.source, "")
        session = re.sub(r"[^\w.-]", "-", context.sid or "no-session", flags=re.ASCII)
        label = session[: _LONGEST_LABEL - len(tag)] + tag
        way = _RELAYED if context.relayed else _DIRECT
        stem = f"{when:%Y-%m-%dT%H-%M-%S}-{now_ms % 1000:03}Z-{next(_numbers):05}-{label}-{way}"
        headers = {name.lower(): value for name, value in request.headers.items()}
        public = {
            "url": credentials.public_url(request.url),
            "headers": credentials.public_headers(headers),
        }
        files = {"body": request.body, "meta": _json(public | {"source": context.source})}
        if context.relayed:
            files["relay"] = _json({"method": request.method} | public | _RELAY)
        else:
            files["request"] = _json({"method": request.method} | public)
        for ending, data in files.items():
            self._write(f"{stem}.{ending}.json", credentials.masked(data, request.url, headers))
        return stem

    def response(self, stem: str, status: int, response: Response) -> None:
        # An error's message is left out, since it may quote the prompt.
        facts = {name: getattr(response, name) for name in ("id", "model", "usage", "diagnostics")}
        self._write(f"{stem}.response.json", _json({"status": status} | facts))

    def _write(self, name: str, data: bytes) -> None:
        if len(data) > self._max_bytes:
            return
        folder = self._folder.expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if len(data) > self._room:
            self._make_room(folder, len(data))
        with open(folder / name, "xb", opener=owner_only) as file:
            self._room -= file.write(data)

    def _make_room(self, folder: Path, needed: int) -> None:
        """Delete the oldest dumps, and nothing else that the folder may hold."""
        dumps = sorted(path for path in folder.iterdir() if _OURS.fullmatch(path.name))
        sizes = {path: path.stat().st_size for path in dumps}
        self._room = self._max_bytes - sum(sizes.values())
        for path, size in sizes.items():
            if self._room >= needed:
                break
            path.unlink(missing_ok=True)
            self._room += size

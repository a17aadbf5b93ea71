"""Where keys come from, and how they are kept out of everything that is shown or stored."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from cacheproof.canaries.target import OWN_KEY, CanaryTarget
from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.requests import auth_headers

_VARIABLE = re.compile(r"\{(\w+)\}")
_WORD = re.compile(r"[\w*.~+/=%-]+")
_PIECE_CHARS = 8
"""So many characters of a key in a row count as the key."""


def read_variables(dotenv: Path) -> dict[str, str]:
    """The environment, over the file. The file's values never enter the environment."""
    try:
        saved = dotenv_values(dotenv, encoding="utf-8-sig", interpolate=False)
    except UnicodeError:
        raise InputError(f"{dotenv} is not UTF-8 text: save it as UTF-8") from None
    return {
        name: value.strip() for each in (saved, os.environ) for name, value in each.items() if value
    }


class Access:
    """An endpoint's URL and headers, with the key. Not a Struct, whose repr would show it."""

    def __init__(self, target: CanaryTarget, variables: Mapping[str, str] | None) -> None:
        """Without `variables` it is for a simulation, which needs neither key nor account."""
        endpoint = target.endpoint
        self._variables = variables
        self._key = variables.get(endpoint.key, "") if variables else ""
        if variables is not None:
            if endpoint.key == OWN_KEY and not target.options.base_url:
                raise InputError(f"{endpoint.provider} needs --base-url")
            # A server of one's own may well take no key.
            if not self._key and endpoint.key != OWN_KEY:
                raise InputError(f"{endpoint.key} is set neither in the environment nor in .env")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{endpoint.key} holds a space or a character that no key has")
        self.url = self._filled(endpoint.url)
        signed = auth_headers("openai-chat" if endpoint.bearer else endpoint.format, self._key)
        self.headers = {name: self._filled(value) for name, value in endpoint.headers.items()} | {
            name: value for name, value in signed.items() if value not in ("", "Bearer ")
        }

    @property
    def has_key(self) -> bool:
        return bool(self._key)

    def scrubbed(self, text: str) -> str:
        """A host's words without the key, which errors quote whole, cut short or starred."""
        key = self._key
        if not key:
            return text
        pieces = {key[start : start + _PIECE_CHARS] for start in range(len(key) - _PIECE_CHARS + 1)}

        def hidden(word: re.Match[str]) -> str:
            return "[key]" if "***" in word[0] or any(p in word[0] for p in pieces) else word[0]

        whole = re.escape(key) if pieces else rf"(?<!\w){re.escape(key)}(?!\w)"
        return _WORD.sub(hidden, re.sub(whole, "[key]", text))

    def _filled(self, template: str) -> str:
        def value(variable: re.Match[str]) -> str:
            found = "simulated" if self._variables is None else self._variables.get(variable[1], "")
            # Anything more could move the URL, and the key with it, to another host.
            if not re.fullmatch(r"[A-Za-z0-9_-]+", found):
                raise InputError(f"set {variable[1]} to a name of letters, digits and hyphens")
            return found

        return _VARIABLE.sub(value, template)

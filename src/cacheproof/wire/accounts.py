"""Whose cache a request uses, as far as its credentials tell."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qs

from cacheproof.wire.credentials import basic_login
from cacheproof.wire.masking import short_hash

_ACCOUNT_HEADERS = ("chatgpt-account-id", "openai-organization")
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
_SIGNATURE = re.compile(r"AWS4-\S+ Credential=(?P<key>[^/]*)/\d+/(?P<region>[^/]+)/")
_TEMPORARY_AWS_KEY = "ASIA"
# JWTs, and the short-lived tokens of Google, Anthropic, Bedrock and GitHub Copilot.
_REFRESHED = re.compile(r"eyJ|ya29\.|sk-ant-oat|bedrock-api-key-|tid=")
_VERTEX_SCOPE = re.compile(r"/projects/[^/]+/locations/[^/]+")


def account_of(url: str, headers: Mapping[str, str]) -> str | None:
    """A short hash of what stays the same when a token is refreshed or a request is signed.

    Two accounts may still share a cache, as two keys of one workspace do.
    """
    owner = _owner(url, headers)
    return short_hash(owner.encode(errors="replace")) if owner else None


def _owner(url: str, headers: Mapping[str, str]) -> str:
    if named := _first(headers, _ACCOUNT_HEADERS):
        return named
    if scope := _VERTEX_SCOPE.search(url):
        return scope[0]
    credential = (
        _first(headers, _KEY_HEADERS) or parse_qs(url.partition("?")[2]).get("key", [""])[0]
    )
    if signed := _SIGNATURE.match(credential):
        is_temporary = signed["key"].startswith(_TEMPORARY_AWS_KEY)
        return signed["region"] if is_temporary else f"{signed['key']} {signed['region']}"
    user, password = basic_login(credential)
    if password:  # Its hash could be guessed from a list of common ones.
        return user
    key = re.sub(r"(?i)^bearer +", "", credential)
    return "" if _REFRESHED.match(key) else key


def _first(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((headers[name] for name in names if headers.get(name)), "")

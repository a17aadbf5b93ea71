"""Cache keys and affinity ids. Each follows from the session alone, so it survives a restart."""

import hashlib

LONGEST_KEY = 64  # OpenAI answers a longer one with a 400.
COMPACT = ":compact"
SUBAGENT = "/subagent"


def short_hash(text: str) -> str:
    return _sha256(text)[:16]


def affinity_id(session: str) -> str:
    """The `x-session-id` as OpenCode's cache plugin derives it. GLM gets the `mimo-` prefix too."""
    return f"mimo-ses-{short_hash(session)}"


def fit_key(key: str) -> str:
    """`key`, hashed if it is too long. An ending that names a namespace stays readable."""
    if len(key) <= LONGEST_KEY:
        return key
    stem = key.removesuffix(COMPACT).removesuffix(SUBAGENT)
    ending = key[len(stem) :]
    return _sha256(stem)[: LONGEST_KEY - len(SUBAGENT + COMPACT)] + ending


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

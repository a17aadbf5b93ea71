"""Reading the settings that people write, so that a mistake is named with its file."""

import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import InputError

MAX_CONFIG_BYTES = 1_000_000


@contextmanager
def reading_toml(path: Path) -> Iterator[Json]:
    """The file's table. What the block finds wrong with it is also an InputError on the file."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
        yield tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8, as TOML must be") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except (InputError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None


def check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Refuse the first of `names` that is not `known`, and say what may have been meant."""
    for name in names:
        if name not in known:
            from difflib import get_close_matches  # Only a mistake needs it.

            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"unknown {kind} {name!r}: {hint}")

"""Find what breaks an agent's prompt cache, before the bill does."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A clone without symlinks has a text file in place of each link to a top-level folder.
if Path(__file__).with_name("engine").is_file():
    __path__.append(str(Path(__file__).parents[2]))

if TYPE_CHECKING:
    from cacheproof.conformance.check import check
    from cacheproof.conformance.result import Result
    from cacheproof.conformance.traces import read_exchanges
    from cacheproof.engine import Transport
    from cacheproof.fakes.host import Host
    from cacheproof.wire.errors import InputError

__all__ = ["Host", "InputError", "Result", "Transport", "check", "read_exchanges"]

_MODULES = {
    "Host": "fakes.host",
    "InputError": "wire.errors",
    "Result": "conformance.result",
    "Transport": "engine",
    "check": "conformance.check",
    "read_exchanges": "conformance.traces",
}


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that the command and the pytest plugin start quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

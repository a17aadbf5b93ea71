"""Finding and reading the gate's settings."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from cacheproof.conformance.gate import DEFAULT_GATE, SEVERITIES, Accepted, Gate
from cacheproof.wire.errors import InputError
from cacheproof.wire.toml import check_names, reading_toml


def load_gate(folder: Path) -> Gate:
    """The gate configured in `folder` or the nearest one above it, within its repository."""
    for place in (folder.resolve(), *folder.resolve().parents):
        files = [place / "cacheproof.toml", place / "pyproject.toml"]
        gates = [gate for file in files if file.is_file() and (gate := read_gate(file))]
        if len(gates) > 1:
            raise InputError(f"both {files[0]} and {files[1]} configure cacheproof: keep one")
        if gates:
            return gates[0]
        if (place / ".git").exists():
            break
    return DEFAULT_GATE


def read_gate(file: Path) -> Gate | None:
    """The gate in a TOML file, or None for a pyproject.toml that has none."""
    with reading_toml(file) as settings:
        if file.name == "pyproject.toml" or list(settings) == ["tool"]:
            tools = msgspec.convert(settings.get("tool", {}), dict[str, Any])
            check_names(get_close_matches("cacheproof", tools, cutoff=0.85), ["cacheproof"], "tool")
            return gate_from(tools["cacheproof"]) if "cacheproof" in tools else None
        return gate_from(settings)


def gate_from(settings: object) -> Gate:
    """The gate that plain data describes: a TOML table, or the arguments of a pytest marker."""
    try:
        table = msgspec.convert(settings, dict[str, Any])
        check_names(table, Gate.__struct_fields__, "key")
        check_names([str(table.get("fail_on", "error"))], SEVERITIES, "severity")
        entries = table.get("accept")
        for entry in entries if isinstance(entries, list | tuple) else ():
            if isinstance(entry, dict):
                check_names(entry, Accepted.__struct_fields__, "key")
        return msgspec.convert(table, Gate)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None

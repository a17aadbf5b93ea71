"""The tool list, which keeps one order, and the search that finds the tools left out of it."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.formats.messages import Conversation, Tool


def _taking(name: str) -> Json:
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


SEARCH = Tool("tool_search", "Find further tools by a word of their name.", _taking("query"))
DELEGATE = Tool("task", "Have a sub-agent look into something, and report.", _taking("task"))
RUN = Tool(
    "tool_run",
    "Run a tool that tool_search has found.",
    {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    },
)
"""Strict mode's way to call a found tool without adding it to the list."""


class Function(Struct, frozen=True):
    """A tool, and the code behind it."""

    tool: Tool
    run: Callable[[Json], str]
    writes: bool = False
    """Refused in plan mode, and withheld from sub-agents."""
    deferred: bool = False
    """Unlisted until a search finds it."""


class Toolbox:
    def __init__(self, functions: Iterable[Function], delegates: bool) -> None:
        self.functions = {function.tool.name: function for function in functions}
        self._deferred = [each.tool for each in self.functions.values() if each.deferred]
        standing = [each.tool for each in self.functions.values() if not each.deferred]
        if delegates:
            standing.append(DELEGATE)
        # Servers list their tools in any order, and not in the same one after a restart.
        self._standing = tuple(sorted(standing, key=lambda tool: tool.name))

    def listed(self, found: Sequence[str], strict: bool) -> tuple[Tool, ...]:
        """The standing tools, the search, and what it has found in the order of finding."""
        if not self._deferred:
            return self._standing
        searching = (RUN, SEARCH) if strict else (SEARCH,)
        later = [self.functions[name].tool for name in found if name in self.functions]
        return (*self._standing, *searching, *later)

    def search(self, query: str) -> tuple[Tool, ...]:
        words = query.lower().split()
        hits = (tool for tool in self._deferred if any(w in tool.name.lower() for w in words))
        return tuple(sorted(hits, key=lambda tool: tool.name))


def definitions(tools: Sequence[Tool]) -> str:
    """What a model must know to call these through `RUN`."""
    lines = (f"{tool.name}: {tool.description} Arguments: {dumps(tool.schema)}" for tool in tools)
    return "\n".join(lines)


def up_to_search(tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    """The part of a list that a find does not change."""
    return tools[: tools.index(SEARCH) + 1] if SEARCH in tools else tools


def searching_in_history(conversation: Conversation) -> Conversation:
    """The conversation with Responses' own tool search, whose results define the tools found.

    The tool list then ends at the search, and a find does not change it.
    """
    if SEARCH not in conversation.tools:
        return conversation
    standing = up_to_search(conversation.tools)[:-1]
    return replace(conversation, tools=(*standing, replace(SEARCH, search=True)))

"""The model's part in a scenario: the replies that the fake host gives at each step."""

from itertools import count

from msgspec.structs import replace

from cacheproof.conformance.reference import project
from cacheproof.conformance.scenarios.steps import Delegate, Say
from cacheproof.engine.session import compaction, tools
from cacheproof.fakes.script import Script, Step
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.formats.messages import ToolCall
from cacheproof.wire.prompt.model import Prompt

_SUMMARY = "The import test fails because two modules import each other, and caller {} is mended. "


class Actor(Script):
    """A script that also answers a call for a summary, whenever one comes, without using a step."""

    def __init__(self) -> None:
        super().__init__()
        self._serial = count(1)

    def next_for(self, prompt: Prompt) -> Step | None:
        if text_of(prompt.history[-1].value).startswith(compaction.ASK):
            return Step(text=_SUMMARY.format(next(self._serial)) * 40)
        return super().next_for(prompt)

    def expect_turn(self, step: Say) -> None:
        replies = [self._reading(step.parallel) for _ in range(step.tool_steps)]
        replies.append(Step(input_tokens=step.input_tokens))
        if step.reasoning:
            replies = [replace(r, reasoning=f"Idea {next(self._serial)}. " * 40) for r in replies]
        self.add(*replies)

    def expect_search(self, in_history: bool, strict: bool) -> None:
        search = ToolCall(tools.SEARCH.name, {"query": project.DEFERRED}, search=in_history)
        call = self._call(project.DEFERRED)
        if strict:
            call = ToolCall(tools.RUN.name, {"name": call.name, "arguments": call.arguments})
        self.add(Step(calls=[search]), Step(calls=[call]), Step())

    def expect_delegation(self, step: Delegate) -> None:
        self.add(Step(calls=[ToolCall(tools.DELEGATE.name, {"task": step.task})]))
        self.add(*(self._reading(1) for _ in range(step.tool_steps)), Step(), Step())

    def _reading(self, files: int) -> Step:
        return Step(calls=[self._call(project.READ) for _ in range(files)])

    def _call(self, tool: str) -> ToolCall:
        return ToolCall(tool, {"path": f"module_{next(self._serial)}", "limit": 500})

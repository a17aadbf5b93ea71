"""One turn as the host sees it: the replies that it gives, and the prompts that it gets."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cacheproof.conformance.judge import likeness
from cacheproof.conformance.scenarios.steps import Say
from cacheproof.fakes.script import Script, Step
from cacheproof.wire.formats.messages import ToolCall
from cacheproof.wire.prompt.model import Prompt

_SUMMARY = "Summary of the conversation so far: the user asked about a test, and notes were read."


class Turn(Script):
    """`calls` holds those of each tool step. `index` gives the position of the current request."""

    def __init__(
        self, say: Say, calls: Sequence[Sequence[ToolCall]], index: Callable[[], int]
    ) -> None:
        reasoning = "The notes should tell." if say.reasoning else None
        steps = [Step(calls=some, reasoning=reasoning) for some in (*calls, ())]
        # The window is full from the last tool step on: some agents forget usage when they exit.
        steps[-2:] = [replace(step, input_tokens=say.input_tokens) for step in steps[-2:]]
        super().__init__(steps)
        self._words, self._index = say.text, index
        self._longest = 0
        self.prompts: dict[int, Prompt] = {}

    def next_for(self, prompt: Prompt) -> Step | None:
        self.prompts[self._index()] = prompt
        shrank = len(prompt.history) <= self._longest
        if self._wants_summary(prompt, shrank):
            return Step(text=None if prompt.reply_options.schema is not None else _SUMMARY)
        if (step := super().next_for(prompt)) is None:
            return None
        self._longest = max(self._longest, len(prompt.history))
        return replace(step, input_tokens=None) if shrank else step

    def _wants_summary(self, prompt: Prompt, shrank: bool) -> bool:
        """Such a call has tools if it shares the prefix, but must not be given a tool call."""
        restarts = shrank and bool(prompt.tools)  # It may end in the summary, and so speak of one.
        is_the_users = self._words in likeness.joined(prompt.history[-1:])
        return likeness.asks_for_summary(prompt) and not restarts and not is_the_users

    def main_requests(self) -> list[int]:
        """All but the side calls, as far as tools tell them apart."""
        with_tools = [index for index, prompt in self.prompts.items() if prompt.tools]
        return with_tools or list(self.prompts)

    def has_sent(self, text: str) -> bool:
        return any(text in likeness.joined(prompt.history) for prompt in self.prompts.values())

    def text(self) -> str:
        """All that the main requests held."""
        return "\n".join(likeness.joined(self.prompts[at].blocks) for at in self.main_requests())

"""The fixes that findings advise, as rules that turn a request into the one a client could send.

Each uses only what a client knows: its own last request, its template, and which part varies.
"""

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent, reply_before, size_of
from cacheproof.fakes.cache.breakpoints import last_markable, marked_at
from cacheproof.fakes.cache.call import Call, ModelRequest
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.blocks import block
from cacheproof.wire.prompt.model import Block, Breakpoint, Prompt, Section
from cacheproof.wire.sequences import shared_length

_PADDING_MARGIN = 1.02
"""Token counts are rounded down, so padding to the exact minimum could fall just short of it."""


class Template(Struct, frozen=True):
    """What a group of requests shares: the first one's tools and settings, and common text."""

    first: ModelRequest
    blocks: list[Block]
    padding: int = 0
    """Bytes that bring it up to the model's minimum."""

    def narrowed(self, sent: Sent) -> "Template":
        """Without the text that `sent` lacks."""
        own = sent.prompt.system + sent.prompt.history
        same = {each.content_hash for each in own} & {each.content_hash for each in self.blocks}
        words = text.joined(each for each in own if each.content_hash not in same)
        blocks = []
        for each in self.blocks:
            if each.content_hash in same or text_of(each.value) in words:
                blocks.append(each)
            elif shared := text.shared_text(words, text_of(each.value)):
                blocks += _message(shared)
        return replace(self, blocks=blocks)


def template_of(source: Sent, sent: Sent, padded: bool) -> Template:
    template = Template(source.call, sent.prompt.system + sent.prompt.history).narrowed(source)
    rules = sent.call.rules
    # Where the provider has counted the prompt, its count sets the size of a token.
    token_bytes = rules.text_chars * Sizes(sent.prompt, rules).total / sent.call.sizes().total
    short = rules.minimum * token_bytes - size_of(source.prompt.tools + template.blocks)
    return replace(template, padding=max(int(short * _PADDING_MARGIN), 0)) if padded else template


def shared_first(sent: Sent, template: Template) -> ModelRequest:
    """The template opens the prompt, and whatever else the request says follows it."""
    prompt, first = sent.prompt, template.first.prompt
    shared = {each.content_hash for each in first.tools + template.blocks}
    own = {each.content_hash for each in prompt.blocks}
    words = text.joined(each for each in template.blocks if each.content_hash not in own)
    history = []
    for each in prompt.blocks:
        if each.content_hash not in shared:
            whole = text_of(each.value)
            rest = text.own_text(words, whole) if words else whole
            history += [each] if len(whole) - len(rest) < text.SHORTEST_RUN else _message(rest)
    system = template.blocks + _message(" " * template.padding)
    prompt = replace(prompt, tools=first.tools, settings=first.settings)
    return replace(sent.call, prompt=replace(prompt, system=system, history=history))


def appended(
    parent: Sent, base: ModelRequest, sent: Sent, tail: int, rebuilt: bool
) -> ModelRequest:
    """`base`, which is the parent as repaired, with what `sent` has that is new behind it.

    The parent's last `tail` blocks are not repeated. A history that was `rebuilt` stays as it is.
    """
    old, new = parent.prompt, sent.prompt
    notice = _message(_own_text(old.tools + old.system, new.tools + new.system))
    kept = base.prompt.history[: max(len(base.prompt.history) - tail, 0)]
    if rebuilt:
        history = notice + new.history
    elif shared_length(parent.history, sent.history) >= len(old.history) - tail:
        history = kept + notice + new.history[len(old.history) - tail :]
    elif steps := _new_steps(parent, sent):
        history = kept + notice + steps
    else:
        history = kept + _message(_own_text(old.blocks, new.blocks))
    return replace(
        base, ts=sent.call.ts, prompt=replace(base.prompt, history=history, resource=None)
    )


def _new_steps(parent: Sent, sent: Sent) -> list[Block]:
    """The history from the first reply that the parent cannot have had."""
    history, start = sent.prompt.history, sent.last_reply.start
    is_repeat = sent.replies <= parent.replies and sent.history[-1:] == parent.history[-1:]
    if not sent.last_reply or (is_repeat and sent.history[start] in parent.history):
        return []
    for _ in range(sent.replies - parent.replies - 1):
        start = reply_before(history, start).start
    return history[start:]


def marked(request: ModelRequest, read_to: int, tail: int | None, ttl: str | None) -> ModelRequest:
    """With breakpoints behind the head, at `read_to`, and before the last `tail` blocks."""
    prompt, rules = request.prompt, request.rules
    if rules.needs_marker_to_write and not prompt.mark:
        return replace(request, prompt=replace(prompt, mark=Breakpoint("", "")))
    if rules.entries == "prefix":
        return request
    head = prompt.start_of(Section.HISTORY)
    positions = {head, min(read_to, len(prompt.blocks))}
    if tail is not None:
        positions.add(max(last_markable(prompt) - tail, head))
    return replace(request, prompt=marked_at(prompt, positions, rules, ttl))


def unmarked(call: Call) -> ModelRequest:
    """Without its last breakpoint. If that was in the history, one takes its place before it."""
    prompt, head = call.prompt, call.prompt.start_of(Section.HISTORY)
    positions = {*prompt.marks(), head} - {call.lookup.kept_to}
    return replace(call, prompt=marked_at(prompt, positions, call.rules, ttl_of(prompt)))


def ttl_of(prompt: Prompt) -> str | None:
    """The lifetime that its last breakpoint asks for."""
    last = prompt.mark or next(reversed(prompt.marks().values()), None)
    return last.ttl if last else None


def _own_text(old: list[Block], new: list[Block]) -> str:
    gone, own = text.unmatched(old, new)
    return text.own_text(text.joined(gone), text.joined(own))


def _message(words: str) -> list[Block]:
    return [block("", "text", "user", words)] if words else []

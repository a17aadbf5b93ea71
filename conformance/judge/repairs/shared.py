"""Repairs that let separate threads share text: it goes first, with a breakpoint behind it."""

from collections import Counter

from msgspec import Struct

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.repairs.draft import Draft, message
from cacheproof.conformance.judge.repairs.head import freeze_system
from cacheproof.conformance.judge.repairs.marks import with_marks
from cacheproof.conformance.judge.sent import size_of
from cacheproof.conformance.judge.step import HABIT, Job, Step
from cacheproof.fakes.cache.breakpoints import last_markable
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.blocks import block as new_block
from cacheproof.wire.prompt.elements import Block
from cacheproof.wire.prompt.model import Section

_STILL_FITS = 0.8
"""A request joins a template if it has at least this share of the template's text."""
_RARE = 0.25
"""A text that more of a job's openings have is there by design, however few they are."""
_MARGIN = 1.02
"""Counts are estimates, so a client would go this little past a model's minimum."""
_SHARED, _OWN = "shared part of ", "rest of "


class Template(Struct, eq=False):
    """The text that a group of openings has in common."""

    blocks: list[Block]


def system_first(step: Step, draft: Draft) -> Call:
    """The request with the shared system text first, and the rest once in each thread."""
    frozen = draft.once("frozen", draft.anew)
    call = frozen.repaired[step] = freeze_system(step, frozen)
    return _shared_first(call, step, draft, with_messages=False)


def shared_first(step: Step, draft: Draft) -> Call:
    return _shared_first(draft.given(step), step, draft, with_messages=True)


def mark_only_shared(step: Step, draft: Draft) -> Call:
    return _shared_first(draft.given(step), step, draft, with_messages=True, only=True)


def reach_minimum(step: Step, draft: Draft) -> Call:
    """The request with examples that bring its head up to the model's minimum."""
    call = draft.given(step)
    if step.sent.head not in draft.once("heads", lambda: {hit.sent.head for hit in draft.hits}):
        return call
    examples = draft.once(step.sent.head, _examples, call)
    return draft.rebuilt(step, system=call.prompt.system + examples)


def _examples(call: Call) -> list[Block]:
    """A block that stands for the examples, of which only the size is known."""
    rules, sizes = call.rules, call.sizes()
    # Where the provider has counted the prompt, its count sets the size of a token.
    token_bytes = rules.text_chars * Sizes(call.prompt, rules).total / sizes.total
    head = Sizes(call.prompt, rules, call.reported).up_to(call.prompt.start_of(Section.HISTORY))
    short = int((_MARGIN * rules.minimum - head) * token_bytes)
    return message("more shared text", " " * short)


def _shared_first(
    call: Call, step: Step, draft: Draft, with_messages: bool, only: bool = False
) -> Call:
    """The request with its template first, and all else as messages. `only` marks no more."""
    templates = draft.once(step.job, _templates, step.job, draft, with_messages)
    if (template := templates.get(step.first)) is None:
        if with_messages and draft.once((step.job, "marks"), _are_documents, templates, step.job):
            opening = draft.given(step.first).prompt
            return with_marks(call, {min(last_markable(opening), len(call.prompt.blocks))})
        return call
    prompt, own = call.prompt, []
    opens = len(draft.given(step.first).prompt.history) if with_messages else 0
    for block in prompt.system + prompt.history[:opens]:
        own += draft.once((template, block.content_hash), _own, block, template)
    system = [block for block in template.blocks if block.role == "system"]
    messages = [block for block in template.blocks if block.role != "system"]
    new = draft.rebuilt(step, call, system=system, history=messages + own + prompt.history[opens:])
    end = len(prompt.tools) + len(template.blocks)
    return with_marks(new, {end}, last=end if only and step.stands_alone else None)


def _are_documents(templates: dict[Step, Template], job: Job) -> bool:
    """Whether some shared messages recur so seldom that it is by chance.

    A client cannot tell which of those will, so it has to mark all its messages.
    """
    uses = Counter(
        each for each in templates.values() if any(b.role != "system" for b in each.blocks)
    )
    return any(count <= min(HABIT, _RARE * len(job.openings)) for count in uses.values())


def _own(block: Block, template: Template) -> list[Block]:
    """What is left of a block without the template's text."""
    if any(block.content_hash == each.content_hash for each in template.blocks):
        return []
    whole = rest = text_of(block.value)
    for each in template.blocks:
        if each.path.startswith(_SHARED) or len(text_of(each.value)) >= text.SHORTEST_RUN:
            rest = rest.replace(text_of(each.value), "", 1)
    return [block] if len(rest) == len(whole) else message(_OWN + block.path, rest)


def _templates(job: Job, draft: Draft, with_messages: bool) -> dict[Step, Template]:
    """The template of each opening that has the cause, or has the text of one that does."""

    def blocks_of(step: Step) -> list[Block]:
        prompt = draft.given(step).prompt
        return prompt.system + prompt.history if with_messages else prompt.system

    templates: dict[Step, Template] = {}
    for step in job.openings:
        if step.source is None:
            continue
        source, own = step.source.first, blocks_of(step)
        template = templates.get(source)
        common = _common(template.blocks, own) if template else []
        fits = template is not None and size_of(common) >= _STILL_FITS * size_of(template.blocks)
        if step in draft.hits and (with_messages or not fits):
            pair = _common(blocks_of(source), own)
            if pair and (not fits or size_of(common) < _STILL_FITS * size_of(pair)):
                templates[step] = Template(pair)
                if template is None or fits:
                    templates[source] = templates[step]
                continue
        if template and fits:
            template.blocks, templates[step] = common, template
    return templates


def _common(blocks: list[Block], others: list[Block]) -> list[Block]:
    """The blocks that `others` has too, and the passages that it has of the rest."""
    hashes = {block.content_hash for block in others}
    whole = {block.content_hash for block in blocks} & hashes
    words = "\n".join(text_of(each.value) for each in others if each.content_hash not in whole)
    common = []
    for block in blocks:
        said = text_of(block.value)
        if block.content_hash in whole or (len(said) >= text.SHORTEST_RUN and said in words):
            common.append(block)
            continue
        path = block.path if block.path.startswith(_SHARED) else _SHARED + block.path
        for run in text.shared_runs(words, said):
            if run.length >= text.SHORTEST_RUN:
                common.append(new_block(path, "text", block.role, said[run.new :][: run.length]))
    return common

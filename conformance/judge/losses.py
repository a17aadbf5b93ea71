"""What a request lost, given its place in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge import changes, likeness
from cacheproof.conformance.judge.changes import Loss, loss_at
from cacheproof.conformance.judge.kinship import same_template
from cacheproof.conformance.judge.shortfall import shortfall, unmarked_opening
from cacheproof.conformance.judge.threads import Node
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.prompt.diff import Difference, first_difference
from cacheproof.wire.prompt.model import Section


def losses_of(node: Node) -> Iterator[Loss]:
    call, parent = node.call, node.parent
    if call.refusal:
        yield Loss("request-refused", call.refusal.param, detail=call.refusal.message, tokens=0)
    if parent is None or node.forks:
        return
    if node.relation == "continues":
        yield from _of_next_step(parent.call, node)
    elif node.relation == "summarises":
        yield _of_summary_call(parent.call, call)
    elif node.relation == "restarts":
        yield from _of_restart(parent.call, call)
    elif not (call.refusal or node.heir or parent.heir):
        # Conversations may differ as they like. Single questions have only their opening to share.
        yield from _of_another_question(parent.call, call)


def _of_next_step(earlier: Call, node: Node) -> Iterator[Loss]:
    call = node.call
    changed = list(changes.changes(earlier, call))
    yield from changed
    if call.refusal:
        return
    intact = all(loss.code == "volatile-tail" for loss in changed)
    if intact and (unread := shortfall(earlier, node)):
        yield unread
    if not changes.scope_change(earlier, call) and (loss := changes.affinity_change(earlier, call)):
        yield loss


def _of_summary_call(earlier: Call, call: Call) -> Loss:
    code, tools = "compaction-unshared", earlier.prompt.tools
    if tools and not call.prompt.tools and not changes.scope_change(earlier, call):
        return Loss(code, tools[0].path.rpartition("[")[0], f"{len(tools)} tools", "none")
    return replace(next(changes.changes(earlier, call), Loss(code)), code=code, severity=None)


def _of_restart(earlier: Call, call: Call) -> Iterator[Loss]:
    """The history is rebuilt, but the tools and the system prompt must still be read."""
    difference = first_difference(earlier.prompt, call.prompt)
    if difference and _is_rebuild(difference, call):
        yield replace(loss_at("compaction", difference), detail="")
    elif difference:
        yield loss_at(changes.code_of(difference, earlier, call), difference)
        yield Loss("compaction")


def _is_rebuild(difference: Difference, call: Call) -> bool:
    """Some agents put the summary in the system prompt, or move context behind a kept message."""
    if difference.section != Section.SYSTEM:
        return difference.section == Section.HISTORY
    if difference.old and difference.old.content_hash in (
        b.content_hash for b in call.prompt.history
    ):
        return True
    was, now = (likeness.without_clocks(text or "") for text in (difference.was, difference.now))
    return bool(likeness.gained_summary(was, now))


def _of_another_question(earlier: Call, call: Call) -> Iterator[Loss]:
    difference = first_difference(earlier.prompt, call.prompt)
    if difference is None or changes.scope_change(earlier, call):
        return
    if difference.section == Section.HISTORY:
        if loss := unmarked_opening(difference, call):
            yield loss
    elif same_template(earlier.prompt, call.prompt):
        code = changes.code_of(difference, earlier, call)
        # Two agents may describe one tool differently, and a clock may follow the breakpoint.
        set_apart = (
            difference.section == Section.SYSTEM and difference.position in call.prompt.marks()
        )
        if code != "tool-edited" and not (set_apart and call.predicted.read):
            yield loss_at(code, difference)
